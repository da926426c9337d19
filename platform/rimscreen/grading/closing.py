"""How a round ends in a decision. The caller holds the study's lock."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.core.database import Database, lock, now
from rimscreen.grading import drafts, flags, rules
from rimscreen.grading.concerns import hand_over
from rimscreen.grading.decisions import decide, standing_reasons
from rimscreen.grading.entries import DraftEntry
from rimscreen.records import follow_ups
from rimscreen.records.tables.follow_up import LookBackStudy
from rimscreen.records.tables.grading import Grade, Grading, Review
from rimscreen.records.tables.studies import Study

STUDIES_A_TURN = 50  # on SQLite, a turn shuts out all other writers
_ONE_GRADE_IS_ENOUGH = (Grading.stage == "secondary") & (Grading.protocol == "single") & ~Grading.supervised


def close_by_model(db: Session, actor: Actor, study: Study, grading: Grading) -> None:
    _close(grading)
    db.flush()
    decide(db, actor, study, rules.Ruling("model", "no_refer"), grading)


def close_by_grade(db: Session, actor: Actor, study: Study, grading: Grading, grade: Grade) -> None:
    """A referral that the grade does not bear out stands, and a senior is asked."""
    _close(grading)
    assert grade.stage != "amendment"
    ruling = rules.after_round(grade.stage, grade.outcome, standing_reasons(db, study))
    decide(db, actor, study, ruling, grading, grade)
    note_for_look_back(db, grading, grade)
    follow_up = follow_ups.current(db, study.id) if study.outcome == "no_refer" else None
    if ruling.basis == "upheld" or (follow_up and follow_up.track == "referral"):
        flags.raise_flag(db, actor, grade, "referral_stands")


def note_for_look_back(db: Session, grading: Grading, grade: Grade) -> None:
    if grading.look_back_id:
        its_own = sa.update(LookBackStudy).filter_by(
            look_back_id=grading.look_back_id, study_id=grade.study_id
        )
        db.execute(its_own.values(after=grade.outcome))


def close_singly_graded(db: Session, actor: Actor) -> None:
    """Some of the rounds that awaited a second reading when single grading came in. Sweeps do the rest."""
    chosen = db.scalars(sa.select(Grading.study_id).where(_ONE_GRADE_IS_ENOUGH).limit(STUDIES_A_TURN)).all()
    studies = {study.id: study for study in lock(db, Study, Study.id.in_(chosen))}
    for grading in lock(db, Grading, Grading.study_id.in_(studies), _ONE_GRADE_IS_ENOUGH):
        primary = primary_of(db, grading)
        _hand_over_unfinished(db, actor, grading, primary)
        held = sa.update(Review).filter_by(grading_id=grading.id, state="open")
        db.execute(held.values(state="released", ended_at=now()))
        grading.second_chance, grading.leased_until = 0, None
        close_by_grade(db, actor, studies[grading.study_id], grading, primary)


def _hand_over_unfinished(db: Session, actor: Actor, grading: Grading, primary: Grade) -> None:
    """What a second reader had found so far goes to a senior, since it will never be a grade."""
    drafts.close(db, Review.grading_id == grading.id)
    if primary.outcome == "refer":
        return
    others = sa.select(Review).filter_by(grading_id=grading.id, stage="secondary")
    for review in db.scalars(others).all():
        eyes = {eye: {"grade": verdict} for eye, verdict in (review.impression or {}).items()}
        hand_over(db, actor, review, DraftEntry.model_validate({"eyes": eyes}))


def sweep(database: Database) -> None:
    with database.read() as db:
        if not db.scalar(sa.select(sa.exists().where(_ONE_GRADE_IS_ENOUGH))):
            return
    with database.write() as db:
        close_singly_graded(db, "sweeper")


def primary_of(db: Session, grading: Grading) -> Grade:
    return db.scalars(sa.select(Grade).filter_by(grading_id=grading.id, stage="primary")).one()


def _close(grading: Grading) -> None:
    grading.stage, grading.waits, grading.closed_at = "closed", False, now()
