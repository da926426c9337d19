"""Whether the services can be used. The answer is quick even when one of them is frozen."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rimscreen.core import schema
from rimscreen.core.objects import Folder
from rimscreen.core.problems import NotFound, Problem
from rimscreen.core.programme import Programme
from rimscreen_models.bundle import Bundle

# Without the broker, uploads are still stored and graders still grade.
VITAL = ("database", "schema", "objects", "model")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    faults: dict[str, str | None]  # for each part, a sentence if it is out

    @property
    def ready(self) -> bool:
        return not any(self.faults[part] for part in VITAL)


class Probe(threading.Thread):
    def __init__(self, check: Callable[[], None], seconds: int) -> None:
        super().__init__(daemon=True)
        self.check, self.deadline = check, time.monotonic() + seconds
        self.fault: str | None = f"No answer within {seconds} seconds."
        self.start()

    def run(self) -> None:
        try:
            self.check()
            self.fault = None
        except Problem as problem:
            self.fault = str(problem)
        except Exception as error:
            log.warning("A readiness check failed: %s", error)
            self.fault = "The check failed. The log says why."

    def answer(self) -> str | None:
        self.join(max(self.deadline - time.monotonic(), 0))
        return self.fault


class Readiness:
    """Callers share a probe that is still out, so a frozen service holds one thread, however often we ask."""

    def __init__(self, programme: Programme) -> None:
        self.checks: dict[str, Callable[[], None]] = {
            "database": lambda: _check_database(programme),
            "schema": lambda: schema.check_current(programme.database),
            "objects": lambda: _check_objects(programme),
            "model": lambda: _check_model(programme.bundle.folder),
            "broker": lambda: programme.broker.prepare(),
        }
        self.probes: dict[str, Probe] = {}
        self.starting = threading.Lock()

    def look(self, seconds: int) -> Findings:
        with self.starting:
            for part, check in self.checks.items():
                if part not in self.probes or not self.probes[part].is_alive():
                    self.probes[part] = Probe(check, seconds)
            probes = dict(self.probes)
        return Findings({part: probe.answer() for part, probe in probes.items()})


def _check_database(programme: Programme) -> None:
    programme.database.check()
    url = programme.database.engine.url
    if url.get_backend_name() == "sqlite":
        file = Path(url.database or "")
        _check_writable(file, file.parent)  # the folder holds its journal


def _check_objects(programme: Programme) -> None:
    with suppress(NotFound):
        programme.objects.get("readiness")
    if isinstance(programme.objects, Folder):
        _check_writable(programme.objects.root)


def _check_writable(*paths: Path) -> None:
    for path in paths:
        if not os.access(path, os.W_OK):
            raise Problem(f"{path} is read-only (RIMSCREEN_DATA).")


def _check_model(folder: Path) -> None:
    stats = {path.name: path.stat() for path in folder.glob("*")}
    _verify(folder, frozenset((name, one.st_size, one.st_ctime_ns) for name, one in stats.items()))


@lru_cache(maxsize=1)
def _verify(folder: Path, _files: object) -> None:
    """A sound model is read again only when one of its files changes."""
    try:
        Bundle.load(folder).verify()
    except ValueError as error:
        raise Problem(str(error)) from error
