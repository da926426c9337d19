"""A login locks when nobody uses it. Only a person's doing counts as use, never a page's own calls."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts import logins, tokens
from rimscreen.accounts.events import record
from rimscreen.accounts.tables import Token
from rimscreen.core.database import Database, now
from rimscreen.core.problems import Problem

SECONDS_BETWEEN_NOTES = 30  # so that a busy user costs two writes a minute


def seconds_left(login: Token) -> float:
    assert login.locks_at
    return (login.locks_at - now()).total_seconds()


def seconds_idle(login: Token) -> float:
    assert login.active_at
    return (now() - login.active_at).total_seconds()


def is_locked(login: Token) -> bool:
    return seconds_left(login) <= 0


def note_activity(database: Database, login: Token) -> Token:
    if seconds_idle(login) < SECONDS_BETWEEN_NOTES:
        return login
    with database.write() as db:
        return _renewed(db, login)


def unlock_by_password(database: Database, login: Token, password: str, address: str) -> Token:
    """The second factor is not asked for again: this browser has shown it within the login's lifetime."""
    assert login.user
    if not logins.is_own_password(database, login.user, password, address):
        raise Problem("The password is wrong.", code="wrong_password")
    with database.write() as db:
        return unlock(db, login)


def unlock(db: Session, login: Token) -> Token:
    assert login.user
    record(db, login.user, "login_unlocked")
    return _renewed(db, login)


def _renewed(db: Session, login: Token) -> Token:
    db.execute(sa.update(Token).filter_by(id=login.id).values(tokens.in_use(db)))
    return db.get_one(Token, login.id)
