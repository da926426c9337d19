"""Changing a user, who may be in the middle of a study."""

from sqlalchemy.orm import Session

from rimscreen.accounts import actions
from rimscreen.accounts.tables import User
from rimscreen.core.stale import Facts
from rimscreen.grading.leases import release_barred


def change_user(
    db: Session, admin: User, user_id: int, change: actions.UserChange, seen: Facts | None
) -> User:
    """Any study that they hold and may no longer grade goes back to the queue."""
    user = actions.change_user(db, admin, user_id, change, seen)
    release_barred(db, admin, user)
    return user
