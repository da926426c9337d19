"""What goes to a senior at once, whatever the grade."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading import leases, referrals
from rimscreen.grading.concerns import add_flag, concerns_of
from rimscreen.grading.decisions import decide, standing_reasons
from rimscreen.grading.entries import Settlement
from rimscreen.grading.rules import referring
from rimscreen.records import follow_ups
from rimscreen.records.tables.grading import Cause, Flag, Grade, Grading, Review, SeenGrades
from rimscreen.records.tables.studies import Study


def raise_flag(db: Session, actor: Actor, grade: Grade, cause: Cause | None = None) -> None:
    """For what the grade holds, or else for `cause`. Its referral needs no flag: it is on the pathway."""
    held = [one.cause for one in concerns_of(grade) if one.cause != "late_referral"]
    if causes := [cause] if cause else held:
        flag = Flag(study_id=grade.study_id, causes=causes, note=None if cause else grade.note)
        add_flag(db, actor, db.get_one(Review, grade.review_id), flag, grade.eyes)


def open_flag(db: Session, user: User, flag_id: int) -> Flag:
    """Shows the senior the graders' work on the study, so they can no longer grade it blind."""
    flag = _lock_flag(db, user, flag_id)
    record(db, user, "study_viewed", flag.study_id, flag_id=flag.id)
    for grading in lock(db, Grading, Grading.study_id == flag.study_id, Grading.waits == sa.true()):
        db.add(SeenGrades(user_id=user.id, grading_id=grading.id))
        blind = sa.select(Review).filter_by(grading_id=grading.id, grader_id=user.id, state="open")
        if review := db.scalar(blind.where(Review.stage != "arbitration")):
            leases.end(db, user, review, "released")
    return flag


def settle(db: Session, user: User, flag_id: int, settlement: Settlement) -> Flag:
    flag = open_flag(db, user, flag_id)
    if flag.settled_at:
        raise Conflict("This flag has already been settled.")
    _mark_settled(db, user, flag, settlement.action)
    study = db.get_one(Study, flag.study_id)
    if settlement.refer:
        if study.state not in ("analysing", "ready"):
            raise Conflict("The study no longer has any photograph, so nobody can be referred from it.")
        decide(db, user, study, referring("flag", {"other_disease", *standing_reasons(db, study)}))
    if referral := follow_ups.current(db, study.id):
        if settlement.refer:  # even if it has been sent: the eye clinic has not heard of this
            follow_ups.reopen(db, user, referral)
        if settlement.refer == "urgent":
            follow_ups.make_urgent(db, user, referral)
        referrals.heed_urgency(db, user, referral)
    return flag


def answer_by_amendment(db: Session, user: User, study_id: int, reason: str) -> None:
    """Settles the flags that only asked whether a referral should stand."""
    for flag in db.scalars(sa.select(Flag).filter_by(study_id=study_id, settled_at=None)).all():
        if flag.causes == ["referral_stands"]:
            _mark_settled(db, user, flag, reason)


def _mark_settled(db: Session, user: User, flag: Flag, action: str) -> None:
    flag.settled_at, flag.settled_by, flag.action = now(), db.get_one(User, user.id), action
    record(db, user, "flag_settled", flag.study_id, flag_id=flag.id)


def _lock_flag(db: Session, user: User, flag_id: int) -> Flag:
    its_study = Study.id.in_(sa.select(Flag.study_id).where(Flag.id == flag_id))
    if not lock(db, Study, its_study, at_sites_of(user, Study.site_id)):
        raise NotFound("There is no such flag.")
    return db.get_one(Flag, flag_id)
