"""A local account's second factor: the codes of an authenticator app (TOTP), or else a recovery code."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import wrap

import pyotp
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts import logins, tokens
from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import Token, User
from rimscreen.core.database import Database, lock, now
from rimscreen.core.problems import Conflict, Problem, Unauthenticated

RECOVERY_CODES = 10
RECOVERY_CODE_LENGTH = 16  # 80 bits, so their digests are as safe to store as a token's
WRONG_CODE = "That code is wrong, or has been used. Try the app's next one."


def new_secret() -> str:
    return pyotp.random_base32()


def link_for_app(user: User, secret: str, host: str) -> str:
    return pyotp.TOTP(secret).provisioning_uri(
        f"{user.name}@{host}".replace(":", " "), issuer_name="Rimscreen"
    )


def codes_left(db: Session, user: User) -> int:
    unused = sa.select(sa.func.count(Token.id)).where(_recovery_codes(user), tokens.in_force())
    return db.scalars(unused).one()


def enrol(database: Database, login: Token, secret: str, code: str) -> list[str]:
    """Gives the recovery codes. The login is whole after it, and the user's others end."""
    assert login.user_id
    with database.write() as db:
        (user,) = lock(db, User, User.id == login.user_id)
        if user.totp_secret or user.subject:
            raise Conflict("This account has a second factor already, or logs in through the provider.")
        user.totp_secret, user.totp_step = secret, None
        if not _spend_app_code(user, _plain(code)):
            raise Problem("That code is wrong. Check that the phone's clock is right, and try the next one.")
        _let_in(db, user, login)
        tokens.revoke(db, tokens.logins_of(user), Token.id != login.id)
        record(db, user, "second_factor_added")
        return _new_recovery_codes(db, user)


def finish_login(database: Database, login: Token, code: str, address: str) -> None:
    assert login.user
    with _proven(database, login.user, code, address) as (db, user):
        _let_in(db, user, login)


def renew_recovery_codes(database: Database, user: User, code: str, address: str) -> list[str]:
    with _proven(database, user, code, address) as (db, user):
        record(db, user, "recovery_codes_made")
        return _new_recovery_codes(db, user)


def give_up(database: Database, user: User, code: str, address: str) -> None:
    with _proven(database, user, code, address) as (db, user):
        remove(db, user, user)


def reset(db: Session, actor: Actor, user_id: int) -> None:
    """For someone who has lost both the phone and the codes. Whoever has the phone may have a login too."""
    if isinstance(actor, User) and actor.id == user_id:
        raise Conflict("Remove your own second factor on your account page, with one of its codes.")
    (user,) = lock(db, User, User.id == user_id)
    if not user.totp_secret:
        raise Conflict(f"The user {user.name} has no second factor.")
    remove(db, actor, user)
    tokens.revoke(db, tokens.logins_of(user))


def remove(db: Session, actor: Actor, user: User) -> None:
    user.totp_secret = user.totp_step = None
    tokens.revoke(db, _recovery_codes(user))
    logins.forget_attempts(db, _guesses_of(user))
    record(db, actor, "second_factor_removed", user_id=user.id)


@contextmanager
def _proven(database: Database, user: User, code: str, address: str) -> Iterator[tuple[Session, User]]:
    """The transaction that spends the code. The lock lets only one of two senders spend it."""
    with database.write() as db:
        logins.count_attempt(db, _guesses_of(user), address)
    with database.write() as db:
        (user,) = lock(db, User, User.id == user.id)
        if _spend_app_code(user, _plain(code)) or _spend_recovery_code(db, user, _plain(code)):
            logins.forget_attempts(db, _guesses_of(user))
            yield db, user
            return
        record(db, "visitor", "login_failed", user_id=user.id, at="second_factor")
    raise Problem(WRONG_CODE)


def _guesses_of(user: User) -> str:
    """Counted apart from passwords, or whoever has the password could wipe the count."""
    return f"codes of {user.id}"


def _plain(code: str) -> str:
    return "".join(filter(str.isalnum, code)).upper()


def _spend_app_code(user: User, code: str) -> bool:
    """A clock may be one step out. A step counts once, and so do none before it."""
    if user.totp_secret is None:
        return False
    app = pyotp.TOTP(user.totp_secret)
    present = app.timecode(now())
    for step in range(max(present - 1, (user.totp_step or 0) + 1), present + 2):
        if hmac.compare_digest(app.generate_otp(step).encode(), code.encode()):
            user.totp_step = step
            return True
    return False


def _spend_recovery_code(db: Session, user: User, code: str) -> bool:
    code = code.translate(str.maketrans("018", "OIB"))  # they have no such digits, but letters like them
    spent = tokens.revoke(db, _recovery_codes(user), Token.digest == tokens.digest(code))
    if spent:
        record(db, user, "recovery_code_used")
    return bool(spent)


def _new_recovery_codes(db: Session, user: User) -> list[str]:
    tokens.revoke(db, _recovery_codes(user))
    codes = [pyotp.random_base32()[:RECOVERY_CODE_LENGTH] for _ in range(RECOVERY_CODES)]
    db.add_all(Token(kind="recovery", digest=tokens.digest(code), user_id=user.id) for code in codes)
    return ["-".join(wrap(code, 4)) for code in codes]


def _recovery_codes(user: User) -> sa.ColumnElement[bool]:
    return (Token.user_id == user.id) & (Token.kind == "recovery")


def _let_in(db: Session, user: User, login: Token) -> None:
    token = db.scalar(sa.select(Token).where(Token.id == login.id, tokens.in_force()))
    if token is None:
        raise Unauthenticated("Log in again.")
    if token.kind == "half_login":
        whole = {"kind": "login", "expires_at": now() + tokens.LIFETIMES["login"]}
        db.execute(sa.update(Token).filter_by(id=token.id).values(whole | tokens.in_use(db)))
        record(db, user, "logged_in", by="second_factor")
