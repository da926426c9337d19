"""What a request works with."""

from contextlib import AbstractContextManager
from typing import cast

from flask import current_app, g
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.operations.readiness import Findings, Readiness

SECONDS_FOR_A_PROBE = 2


def programme() -> Programme:
    return cast(Programme, current_app.extensions["programme"])


def reader() -> Session:
    """For queries. Changes go through `transaction`."""
    if "reader" not in g:
        g.reader = programme().database.read()
    return cast(Session, g.reader)


def transaction() -> AbstractContextManager[Session]:
    return programme().database.write()


def findings() -> Findings:
    return cast(Readiness, current_app.extensions["readiness"]).look(SECONDS_FOR_A_PROBE)


def user() -> User:
    return cast(User, g.user)
