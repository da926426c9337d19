"""Changing a user, who may be in the middle of a study."""

from sqlalchemy.orm import Session

from rimscreen.accounts import actions, idle, logins, vouched_users
from rimscreen.accounts.events import record
from rimscreen.accounts.openid import Vouched
from rimscreen.accounts.tables import Token, User
from rimscreen.core.database import Database
from rimscreen.core.problems import Forbidden, Problem
from rimscreen.core.stale import Facts
from rimscreen.grading.leases import release_barred


def change_user(
    db: Session, admin: User, user_id: int, change: actions.UserChange, seen: Facts | None
) -> User:
    """Any study that they hold and may no longer grade goes back to the queue."""
    user = actions.change_user(db, admin, user_id, change, seen)
    release_barred(db, admin, user)
    return user


def log_in_vouched(database: Database, person: Vouched, login: Token | None) -> str | None:
    """The secret of a new login, or None if the browser's `login` was theirs, and is now unlocked."""
    user = None
    try:
        with database.write() as db:
            user = vouched_users.renew(db, person)
            release_barred(db, "provider", user)
            if user.active and user.roles:
                if login is None or login.user_id != user.id:
                    return logins.start_login(db, user)
                idle.unlock(db, login)
                return None
        raise Forbidden(vouched_users.NO_GROUP if user.active else "Your account in Rimscreen is disabled.")
    except Problem:
        with database.write() as db:
            record(db, "visitor", "login_failed", user_id=user and user.id, at="provider")
        raise


def link_to_provider(database: Database, login: Token, person: Vouched) -> None:
    with database.write() as db:
        release_barred(db, "provider", vouched_users.link(db, login, person))
