"""Referring for a raised pressure. `decide` adds that reason to any outcome; these act between decisions.

The caller holds the study's lock.
"""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.grading.decisions import decide, in_force
from rimscreen.grading.rules import referring
from rimscreen.records import follow_ups
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import Outcome, Study


def heed_pressure(db: Session, actor: Actor, study: Study, *, raised: bool, photographed: bool) -> None:
    """A study that awaits its first outcome goes first in the queue, so that its patient is told once."""
    if study.purpose != "screening":
        return
    before = in_force(db, study)
    reasons = set(before.reasons if before else ())
    if raised and photographed and before is None:
        db.execute(sa.update(Grading).where(Grading.study_id == study.id, Grading.waits).values(urgent=True))
    elif raised and "pressure" not in reasons:
        decide(db, actor, study, referring("pressure", {"pressure", *reasons}), _grading_of(db, before))
    elif not raised and reasons > {"pressure"}:  # the referral stands for its other reasons
        decide(db, actor, study, referring("pressure", reasons - {"pressure"}), _grading_of(db, before))


def rests_on_pressure(db: Session, study: Study) -> bool:
    decision = in_force(db, study)
    return bool(decision and decision.reasons == ["pressure"])


def withdraw(db: Session, actor: Actor, study: Study) -> None:
    """The outcome is again what the photographs gave, or none if they are still to be graded."""
    before = in_force(db, study)
    assert before
    if (referral := follow_ups.current(db, study.id)) and referral.reason == "pressure":
        follow_ups.end(db, actor, referral, "withdrawn")
    grading = _grading_of(db, before)
    graded: Outcome | None = None
    if grading and _still_stands(db, grading, before):
        graded = before.grade.outcome if before.grade else "no_refer"  # with no grade, the model closed it
    decide(
        db, actor, study, referring("pressure", ["glaucoma"] if graded == "refer" else [], graded), grading
    )


def _still_stands(db: Session, grading: Grading, decision: Decision) -> bool:
    """A round's result outlasts the start of another, but not the leaving of a photograph."""
    its_own = sa.select(Decision.pins).filter_by(study_id=decision.study_id, grading_id=grading.id)
    graded, kept = (
        {pin["photograph_id"] for pin in pins or ()}
        for pins in (db.scalar(its_own.order_by(Decision.id).limit(1)), decision.pins)
    )
    return bool(graded) and graded <= kept


def _grading_of(db: Session, decision: Decision | None) -> Grading | None:
    """The round that gave it, or gave the grade that it rests on."""
    grading_id = decision and (decision.grade.grading_id if decision.grade else decision.grading_id)
    return db.get(Grading, grading_id) if grading_id else None
