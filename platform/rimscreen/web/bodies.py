"""A request's body while it arrives. A large one is kept only if its sender may make that call."""

import io
import time
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NoReturn, cast

from flask import Flask, g, request
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import RequestEntityTooLarge

from rimscreen.core.problems import Unavailable
from rimscreen.web.access import check_access
from rimscreen.web.intake.uploads import expect_body

SMALL_BODY = 1 << 16  # bytes; anyone may send this much
IN_MEMORY = 1 << 20
# A client that is cut off while it sends may never see the answer, so up to this much is read and dropped.
WORTH_WAITING_FOR = 64_000_000
SECONDS_BETWEEN_QUESTIONS = 60


class RequestBody:
    """Takes the place of waitress's buffer. If it is dropped, the app meets the cause on reading it."""

    def __init__(self, stated: int) -> None:
        self.stated, self.size = stated, 0  # none is stated if it comes in chunks
        self.room = 0  # the most that the app has said it will take
        self.asked_at: float | None = None
        self.file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self.fault: Exception | None = None

    def __len__(self) -> int:
        return self.size

    @property
    def is_due_to_ask(self) -> bool:
        if self.fault or max(self.stated, self.size) <= SMALL_BODY:
            return False
        return self.asked_at is None or time.monotonic() - self.asked_at >= SECONDS_BETWEEN_QUESTIONS

    @property
    def is_not_worth_waiting_for(self) -> bool:
        return bool(self.fault) and max(self.stated, self.size) > WORTH_WAITING_FOR

    def ask(self, app: Flask, environ: dict[str, Any]) -> None:
        self.asked_at = time.monotonic()
        try:
            with app.request_context(environ | {"wsgi.input": io.BytesIO(), "CONTENT_LENGTH": "0"}):
                self.room = _room(app)
            self._check_size()
        except Exception as fault:
            self._drop(fault)

    def append(self, data: bytes) -> None:
        self.size += len(data)
        if self.fault:
            return
        try:
            if self.room:
                self._check_size()
            self.file.seek(0, io.SEEK_END)  # `getfile` may have rewound it
            self.file.write(data)
            self.file.flush()
        except OSError as error:
            self._drop(Unavailable(f"Cannot keep an upload in TMPDIR: {error.strerror}."))
        except RequestEntityTooLarge as fault:
            self._drop(fault)

    def getfile(self) -> IO[bytes]:
        return cast(IO[bytes], Dropped(self.fault)) if self.fault else self._rewound()

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing tries the last write again
            self.file.close()

    def _rewound(self) -> IO[bytes]:
        self.file.seek(0)
        return self.file

    def _check_size(self) -> None:
        if max(self.stated, self.size) > self.room:
            raise RequestEntityTooLarge

    def _drop(self, fault: Exception) -> None:
        self.fault = fault
        self.close()


class Dropped(io.RawIOBase):
    def __init__(self, fault: Exception) -> None:
        self.fault = fault

    def readinto(self, *_: object) -> NoReturn:
        raise self.fault

    def seek(self, *_: object) -> NoReturn:
        raise self.fault


def _room(app: Flask) -> int:
    """The most bytes that this request may bring, judged by its headers."""
    for blueprint in (None, *request.blueprints):
        for set_limit in app.url_value_preprocessors.get(blueprint, ()):
            set_limit(request.endpoint, request.view_args)
    with suppress(CSRFError):  # a form's token is in its body, and is checked when that has come
        check_access()
    if request.endpoint is None or g.get("user") is None:
        raise RequestEntityTooLarge
    return expect_body() or request.max_content_length or 0
