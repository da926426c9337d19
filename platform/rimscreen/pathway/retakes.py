"""Eyes that must be photographed again, and the later visit that does it."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.studies import EYES, Placement, Study
from rimscreen_models.results import Eye

RETAKE_WITHIN = timedelta(days=42)


def latest(column: sa.SQLColumnExpression[Any]) -> sa.ScalarSelect[Any]:
    """From the latest analysis of a placement's photograph."""
    its_own = sa.select(column).where(Analysis.photograph_id == Placement.photograph_id)
    return its_own.order_by(Analysis.id.desc()).limit(1).correlate(Placement).scalar_subquery()


def lacks(eye: Eye) -> sa.ColumnElement[bool]:
    """Whether a study has no photograph that is, or may turn out to be, a gradable one of that eye."""
    hopeful = sa.exists().where(
        Placement.study_id == Study.id,
        Placement.replaced_at.is_(None),
        (Placement.eye == eye) | Placement.eye.is_(None),
        latest(Analysis.status).is_distinct_from("ungradable"),
    )
    return ~hopeful.correlate(Study) & Study.absent_eye.is_distinct_from(eye)


def may_be_retake(study: Study, earlier: Study) -> bool:
    """Only before its first round, so that no grade is left behind."""
    return not study.round_number and follows(study, earlier)


def follows(study: Study, earlier: Study) -> bool:
    if study.stands_alone or not (study.visit_date and earlier.visit_date):
        return False
    return study.visit_date - earlier.visit_date <= RETAKE_WITHIN and earlier.outcome != "no_refer"


def completes(db: Session, study: Study, earlier: Study) -> bool:
    lacking = db.execute(sa.select(*map(lacks, EYES)).select_from(Study).where(Study.id == earlier.id)).one()
    wanted = {eye for eye, is_lacking in zip(EYES, lacking, strict=True) if is_lacking}
    if earlier.outcome == "ungradable" and not wanted:  # graders could not read what the model could
        wanted = set(EYES)
    brought = set(db.scalars(sa.select(Placement.eye).filter_by(study_id=study.id, replaced_at=None)))
    return bool(wanted & brought or (wanted and brought == {None}))
