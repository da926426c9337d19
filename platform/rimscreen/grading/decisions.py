"""The one way that an outcome is set. The caller holds the study's lock."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.grading import referrals
from rimscreen.grading.rules import Ruling, referring
from rimscreen.records import letters, publishing, routine
from rimscreen.records.examinations import has_raised_pressure
from rimscreen.records.results import Measured, decided_on, measured
from rimscreen.records.tables.decisions import Decision, ReferralReason
from rimscreen.records.tables.grading import Correction, Grade, Grading
from rimscreen.records.tables.studies import Photograph, Placement, Study


def decide(
    db: Session,
    actor: Actor,
    study: Study,
    ruling: Ruling,
    grading: Grading | None = None,
    grade: Grade | None = None,
) -> None:
    """Appends the decision, pins what it rests on, and opens the referral or recall that it calls for."""
    if ruling.outcome and has_raised_pressure(db, study.id):
        ruling = referring(ruling.basis, {"pressure", *ruling.reasons})
    if not ruling.may_follow(study.outcome):
        raise ValueError(f"{ruling} cannot follow {study.outcome}.")
    before = in_force(db, study)
    pins = [one.pin() for one in _resting_on(db, study, ruling, before)]
    if before and pins and ruling.basis in ("upheld", "flag", "pressure"):
        grade = before.grade  # these rest on the grade that stood
    decision = Decision(
        study_id=study.id,
        grading_id=grading.id if grading else None,
        grade=grade,
        author_id=actor.id if isinstance(actor, User) else None,
        basis=ruling.basis,
        outcome=ruling.outcome,
        reasons=list(ruling.reasons),
        review_months=_early_review(db, ruling, before, grade),
        pins=pins,
    )
    db.add(decision)
    study.outcome = ruling.outcome
    kind: EventKind = "outcome_amended" if ruling.basis == "amendment" else "outcome_set"
    record(db, actor, kind, study.id, round=study.round_number, outcome=ruling.outcome, basis=ruling.basis)
    referrals.follow(db, actor, study, decision, before)
    routine.set_due(db, study, decision.review_months)
    letters.heed(db, study.id)
    publishing.announce(db, study.id)


def in_force(db: Session, study: Study) -> Decision | None:
    latest = sa.select(Decision).filter_by(study_id=study.id).order_by(Decision.id.desc()).limit(1)
    return db.scalar(latest) if study.outcome else None


def standing_reasons(db: Session, study: Study) -> Sequence[ReferralReason]:
    decision = in_force(db, study) if study.outcome == "refer" else None
    return decision.reasons if decision else ()


def _early_review(db: Session, ruling: Ruling, before: Decision | None, grade: Grade | None) -> int | None:
    """The soonest that any grader asked for. Only an amendment puts it off."""
    if ruling.outcome is None:
        return None
    if grade and grade.stage == "amendment":
        return grade.review_months
    beside = (
        db.scalars(sa.select(Grade.review_months).filter_by(grading_id=grade.grading_id)) if grade else ()
    )
    return min(filter(None, [before.review_months if before else None, *beside]), default=None)


def _resting_on(db: Session, study: Study, ruling: Ruling, before: Decision | None) -> list[Measured]:
    """A round measures afresh. Any other decision keeps the figures that its author had in front of them."""
    if ruling.outcome is None:
        return []
    placed = sa.select(Placement).filter_by(study_id=study.id, replaced_at=None)
    placed = placed.options(joinedload(Placement.photograph).joinedload(Photograph.analyses))
    placements = db.scalars(placed.order_by(Placement.photograph_id)).unique().all()
    corrections = db.scalars(sa.select(Correction).filter_by(study_id=study.id).order_by(Correction.id)).all()
    if before is None or ruling.basis in ("model", "primary", "secondary", "arbitration"):
        return measured(placements, corrections)
    decided = decided_on(before, placements, corrections)
    if decided and ruling.basis in ("upheld", "pressure"):
        return decided
    return measured(placements, corrections, decided)
