"""Logs hold no patient data. An error's message may quote a file or a row, so only known kinds keep it."""

import logging
import sys
import threading
import traceback
import warnings
from typing import Any

from sqlalchemy.exc import DBAPIError, OperationalError

from rimscreen.core.problems import Unavailable

# Messages and task arguments are empty, so these libraries have nothing to quote.
DISCREET = {"billiard", "kombu", "redis"}

log = logging.getLogger(__name__)


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it tells of each retry, and we of each outage
    logging.setLogRecordFactory(DiscreetRecord)  # which reaches Flask's own handler too
    sys.excepthook = lambda *fault: log.error("The process failed", exc_info=fault)
    threading.excepthook = lambda fault: log.error("A thread failed", exc_info=fault.exc_value)
    warnings.showwarning = lambda _, kind, file, line, *__: log.warning(
        "%s at %s:%d", kind.__name__, file, line
    )


class DiscreetRecord(logging.LogRecord):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if isinstance(self.msg, BaseException):
            self.msg = describe(self.msg)
        if isinstance(self.args, tuple):
            self.args = tuple(describe(one) if isinstance(one, BaseException) else one for one in self.args)
        if self.exc_info and (error := self.exc_info[1]):
            self.exc_text, self.exc_info = _traceback(error), None
            if isinstance(self.args, dict) and "exc" in self.args:  # how Celery tells of a failed task
                self.args = self.args | {"exc": describe(error)}


def describe(error: BaseException) -> str:
    kind = type(error)
    if isinstance(error, Unavailable):
        return str(error)
    if isinstance(error, OperationalError):
        return str(error.orig).partition("\n")[0]  # the lines after it may show a row
    if isinstance(error, DBAPIError) and error.orig:
        return describe(error.orig)
    if isinstance(error, OSError) and error.strerror:
        return f"{kind.__name__}: {error.strerror}"
    if isinstance(error, ImportError) or kind.__module__.partition(".")[0] in DISCREET:
        return f"{kind.__name__}: {error}"
    return kind.__name__


def _traceback(last: BaseException) -> str:
    causes: list[BaseException] = []
    error: BaseException | None = last
    while error and error not in causes:
        causes.insert(0, error)
        error = error.__cause__ or error.__context__
    return "\n".join(
        "".join(
            ["Traceback (most recent call last):\n", *traceback.format_tb(one.__traceback__), describe(one)]
        )
        for one in causes
    )
