"""What goes to a senior at once, whatever the grade."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading import leases, referrals
from rimscreen.grading.decisions import decide, standing_reasons
from rimscreen.grading.entries import GradeEntry, Settlement
from rimscreen.grading.rules import referring
from rimscreen.records import follow_ups
from rimscreen.records.tables.grading import Cause, Flag, GradeSighting, Grading, Review
from rimscreen.records.tables.studies import Study


def causes_in(entry: GradeEntry, late: bool = False) -> list[Cause]:
    raised: dict[Cause, bool] = {
        "urgent": entry.urgent,
        "incidental": bool(entry.note),
        "disc_haemorrhage": any("disc_haemorrhage" in eye.findings for eye in entry.eyes.values()),
        "late_referral": late and any(eye.grade == "refer" for eye in entry.eyes.values()),
    }
    return [cause for cause, is_raised in raised.items() if is_raised]


def raise_flag(db: Session, actor: Actor, review: Review, causes: list[Cause], note: str | None) -> bool:
    """Whether there is anything for a senior. The same flag sent twice is raised once."""
    if not causes:
        return False
    earlier = db.scalars(sa.select(Flag).where(Flag.review_id == review.id))
    if all((flag.causes, flag.note) != (causes, note) for flag in earlier):
        urgent = "urgent" in causes
        db.add(Flag(study_id=review.study_id, review_id=review.id, causes=causes, urgent=urgent, note=note))
        record(db, actor, "flag_raised", review.study_id, review_id=review.id, urgent=urgent)
    return True


def open_flag(db: Session, user: User, flag_id: int) -> Flag:
    """Shows the senior the graders' work on the study, so they can no longer grade it blind."""
    flag = _lock_flag(db, user, flag_id)
    record(db, user, "study_viewed", flag.study_id, flag_id=flag.id)
    for grading in lock(db, Grading, Grading.study_id == flag.study_id, Grading.waits == sa.true()):
        db.add(GradeSighting(user_id=user.id, grading_id=grading.id))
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
        referrals.heed_urgency(db, referral)
        if settlement.refer:  # even if it has been sent: the eye clinic has not heard of this
            follow_ups.reopen(db, user, referral)
            referral.priority = "urgent" if settlement.refer == "urgent" else referral.priority
    return flag


def answer_by_amendment(db: Session, user: User, study_id: int, reason: str) -> None:
    """Settles the flags that only asked whether a referral should stand."""
    for flag in db.scalars(sa.select(Flag).filter_by(study_id=study_id, settled_at=None)).all():
        if flag.causes == ["referral_stands"]:
            _mark_settled(db, user, flag, reason)


def _mark_settled(db: Session, user: User, flag: Flag, action: str) -> None:
    flag.settled_at, flag.settled_by_id, flag.action = now(), user.id, action
    record(db, user, "flag_settled", flag.study_id, flag_id=flag.id)


def _lock_flag(db: Session, user: User, flag_id: int) -> Flag:
    its_study = Study.id.in_(sa.select(Flag.study_id).where(Flag.id == flag_id))
    if not lock(db, Study, its_study, at_sites_of(user, Study.site_id)):
        raise NotFound("There is no such flag.")
    return db.get_one(Flag, flag_id)
