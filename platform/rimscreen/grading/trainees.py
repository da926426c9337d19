"""A trainee gives only first grades, and each is read again, until a senior signs them off."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.actions import make_trainee
from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import may_arbitrate, may_grade
from rimscreen.accounts.queries import colleagues_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading.leases import release_barred
from rimscreen.records.tables.training import Attempt


def graders_under(db: Session, user: User) -> list[User]:
    """Those whose work this user may look at: for a senior, all who grade at their sites."""
    if not may_arbitrate(user):
        return [user]
    return [one for one in db.scalars(colleagues_of(user)) if one.active and may_grade(one)]


def get_grader(db: Session, user: User, grader_id: int) -> User:
    if found := next((one for one in graders_under(db, user) if one.id == grader_id), None):
        return found
    raise NotFound("There is no such grader.")


def begin_training(db: Session, senior: User, grader_id: int) -> User:
    grader = _locked(db, senior, grader_id)
    make_trainee(db, senior, grader)
    release_barred(db, senior, grader)
    return grader


def sign_off(db: Session, senior: User, grader_id: int) -> User:
    """What they graded as a trainee is still read again."""
    grader = _locked(db, senior, grader_id)
    if not grader.trainee:
        raise Conflict(f"{grader.shown_name} is not a trainee.")
    grader.trainee, grader.signed_off_at = False, now()
    taken = sa.select(Attempt.id).where(Attempt.grader_id == grader.id, Attempt.finished_at.is_not(None))
    record(db, senior, "trainee_signed_off", user_id=grader.id, attempt_ids=db.scalars(taken).all())
    return grader


def _locked(db: Session, senior: User, grader_id: int) -> User:
    return lock(db, User, User.id == get_grader(db, senior, grader_id).id)[0]
