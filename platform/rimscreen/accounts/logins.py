"""Passwords, one-time links and logging in. Each way in returns the secret of a login, or half a one."""

from datetime import timedelta
from functools import cache

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy.orm import Session

from rimscreen.accounts import tokens
from rimscreen.accounts.actions import add_user
from rimscreen.accounts.events import record
from rimscreen.accounts.login_rules import login_rules
from rimscreen.accounts.queries import is_first_run, user_named
from rimscreen.accounts.tables import LoginAttempt, SigningKey, Token, TokenKind, User
from rimscreen.core.database import Database, lock, now
from rimscreen.core.problems import NotFound, Problem, Throttled, Unauthenticated

MIN_PASSWORD_LENGTH = 10
THROTTLE_MINUTES = 15
ATTEMPTS_PER_NAME = 5
ATTEMPTS_PER_ADDRESS = 50  # a whole clinic may share one

_hasher = PasswordHasher()


def log_in(database: Database, name: str, password: str, address: str) -> str:
    name_digest = tokens.digest(name.strip().lower())
    with database.write() as db:
        count_attempt(db, name_digest, address)
        user = user_named(db, name)
    right = _is_password_of(user, password)  # slow by design, so outside any transaction
    with database.write() as db:
        if user and user.active and right:
            forget_attempts(db, name_digest)
            return start_login(db, user)
        record(db, "visitor", "login_failed", user_id=user and user.id)
    raise Unauthenticated("The name or the password is wrong.")


def change_password(database: Database, user: User, old: str, new: str, login: str, address: str) -> None:
    """Every login of the user's ends, but this one."""
    password_hash = hashed(new)
    if not is_own_password(database, user, old, address):
        raise Problem("Your current password is wrong. Nothing was changed.")
    with database.write() as db:
        db.execute(sa.update(User).filter_by(id=user.id).values(password_hash=password_hash))
        others = Token.kind.in_(["login", "half_login", "invitation"]) & (
            Token.digest != tokens.digest(login)
        )
        tokens.revoke(db, Token.user_id == user.id, others)
        record(db, user, "password_set")


def is_own_password(database: Database, user: User, password: str, address: str) -> bool:
    """For someone who is logged in already. A wrong one counts as a failed login."""
    with database.write() as db:
        count_attempt(db, tokens.digest(user.name), address)
    right = _is_password_of(user, password)
    with database.write() as db:
        if right:
            forget_attempts(db, tokens.digest(user.name))
        else:
            record(db, "visitor", "login_failed", user_id=user.id)
    return right


def log_out(db: Session, user: User, secret: str) -> None:
    tokens.revoke(db, Token.digest == tokens.digest(secret))
    record(db, user, "logged_out")


def first_run_link(db: Session) -> str | None:
    """The path of a one-time link that makes the administrator, if none can log in yet."""
    return f"/first-run/{tokens.issue(db, 'first_run', None)}" if is_first_run(db) else None


def open_link(db: Session, kind: TokenKind, secret: str) -> Token:
    token = tokens.find(db, kind, secret)
    if token is None or (kind == "first_run" and not is_first_run(db)):
        raise NotFound("This link has been used or has expired. An administrator can make a new one.")
    return token


def hashed(password: str) -> str:
    """Slow by design, so call it outside any transaction."""
    if len(password) < MIN_PASSWORD_LENGTH:
        raise Problem(f"The password needs at least {MIN_PASSWORD_LENGTH} characters.")
    return _hasher.hash(password)


def accept_invitation(database: Database, secret: str, password: str) -> str:
    password_hash = hashed(password)
    with database.write() as db:
        return start_login(db, use_link(db, "invitation", secret, password_hash))


def use_link(db: Session, kind: TokenKind, secret: str, password_hash: str, name: str = "") -> User:
    """Sets the password of the invited user, or on the first run, of a new administrator `name`."""
    lock(db, Token, Token.digest == tokens.digest(secret))
    token = open_link(db, kind, secret)
    user = token.user or add_user(db, "visitor", name, ["admin"])
    user.password_hash, user.issuer, user.subject = password_hash, None, None  # no longer the provider's
    tokens.revoke(db, Token.kind == kind, Token.user_id == token.user_id)
    tokens.revoke(db, tokens.logins_of(user))
    forget_attempts(db, tokens.digest(user.name))
    record(db, user, "password_set")
    return user


def start_login(db: Session, user: User) -> str:
    if user.totp_secret or (user.subject is None and login_rules(db).second_factor):
        return tokens.issue(db, "half_login", user)
    record(db, user, "logged_in", by="provider" if user.subject else "password")
    return tokens.issue(db, "login", user)


def count_attempt(db: Session, name_digest: str, address: str) -> None:
    """Counted before the password is checked, and in turn, so that parallel guesses gain nothing."""
    lock(db, SigningKey)
    cutoff = now() - timedelta(minutes=THROTTLE_MINUTES)
    db.execute(sa.delete(LoginAttempt).where(LoginAttempt.created_at < cutoff))
    by_name, by_address = db.execute(
        sa.select(
            sa.func.count().filter(LoginAttempt.name_digest == name_digest),
            sa.func.count().filter(LoginAttempt.address == address),
        ).select_from(LoginAttempt)
    ).one()
    if by_name >= ATTEMPTS_PER_NAME or by_address >= ATTEMPTS_PER_ADDRESS:
        raise Throttled(f"Too many failed logins. Try again in {THROTTLE_MINUTES} minutes.")
    db.add(LoginAttempt(name_digest=name_digest, address=address))


def forget_attempts(db: Session, name_digest: str) -> None:
    db.execute(sa.delete(LoginAttempt).where(LoginAttempt.name_digest == name_digest))


def _is_password_of(user: User | None, password: str) -> bool:
    stored = user.password_hash if user else None
    try:
        # An unknown name takes as long as a known one.
        return _hasher.verify(stored or _decoy_hash(), password) and stored is not None
    except VerificationError:
        return False


@cache
def _decoy_hash() -> str:
    return _hasher.hash("")
