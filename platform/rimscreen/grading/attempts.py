"""A grader's way through a test set. It changes no study."""

import random
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading.case_sets import IN_USE, get_set, lock_set
from rimscreen.grading.entries import Impression, both_eyes
from rimscreen.records.tables.training import Attempt, AttemptAnswer, SetCase


def begin(db: Session, grader: User, set_id: int) -> Attempt:
    """Their unfinished attempt, or else a new one, with the cases in a new order."""
    case_set = lock_set(db, grader, set_id)
    earlier = db.scalars(sa.select(Attempt).filter_by(set_id=set_id, grader_id=grader.id)).all()
    if unfinished := next((one for one in earlier if one.finished_at is None), None):
        return unfinished
    case_ids = list(db.scalars(sa.select(SetCase.id).where(SetCase.set_id == set_id, IN_USE)))
    if not (case_set.open and case_ids):
        raise Conflict("This test set is not open, or has no cases.")
    attempt = Attempt(set_id=set_id, grader_id=grader.id, number=len(earlier) + 1)
    db.add(attempt)
    db.flush()
    random.shuffle(case_ids)
    db.add_all(AttemptAnswer(attempt_id=attempt.id, case_id=one) for one in case_ids)
    record(db, grader, "test_begun", attempt_id=attempt.id, set_id=set_id)
    return attempt


def own_attempt(db: Session, grader: User, attempt_id: int) -> Attempt:
    attempt = db.scalar(sa.select(Attempt).filter_by(id=attempt_id, grader_id=grader.id))
    if attempt is None:
        raise NotFound("You have no such attempt.")
    get_set(db, grader, attempt.set_id)  # they may have left its sites
    return attempt


def own_answer(db: Session, grader: User, answer_id: int) -> AttemptAnswer:
    own = sa.select(AttemptAnswer).join(Attempt).where(Attempt.grader_id == grader.id)
    answer = db.scalar(own.where(AttemptAnswer.id == answer_id))
    if answer is None or answer not in answers_in(db, own_attempt(db, grader, answer.attempt_id)):
        raise NotFound("That case is not in your test, or has been taken out of it.")
    return answer


def answers_in(db: Session, attempt: Attempt) -> Sequence[AttemptAnswer]:
    """In order. A case that came back into use after the attempt had finished is none of them."""
    answers = sa.select(AttemptAnswer).join(SetCase).where(AttemptAnswer.attempt_id == attempt.id, IN_USE)
    if attempt.finished_at:
        answers = answers.where(AttemptAnswer.eyes.is_not(None))
    return db.scalars(answers.order_by(AttemptAnswer.id)).all()


def unanswered(db: Session, attempt: Attempt) -> list[AttemptAnswer]:
    return [one for one in answers_in(db, attempt) if one.eyes is None]


def next_answer(db: Session, grader: User, attempt_id: int, after: int | None) -> AttemptAnswer | None:
    left = _finish_if_done(db, grader, _locked(db, grader, attempt_id))
    return next((one for one in left if one.id != after), None)


def give_answer(db: Session, grader: User, answer_id: int, entry: Impression) -> None:
    """The same again changes nothing."""
    attempt = _locked(db, grader, own_answer(db, grader, answer_id).attempt_id)
    db.expire_all()
    answer = own_answer(db, grader, answer_id)
    shown = [one.eye for one in answer.case.eyes]
    entered = both_eyes(entry.eyes, shown, ())
    eyes: dict[str, object] = {eye: entered[eye].model_dump() for eye in shown}
    if answer.eyes not in (None, eyes):
        raise Conflict("You have already answered this case.")
    answer.eyes = eyes
    _finish_if_done(db, grader, attempt)


def _locked(db: Session, grader: User, attempt_id: int) -> Attempt:
    return lock(db, Attempt, Attempt.id == own_attempt(db, grader, attempt_id).id)[0]


def _finish_if_done(db: Session, grader: User, attempt: Attempt) -> list[AttemptAnswer]:
    left = unanswered(db, attempt)
    if not (left or attempt.finished_at):
        attempt.finished_at = now()
        record(db, grader, "test_finished", attempt_id=attempt.id, set_id=attempt.set_id)
    return left
