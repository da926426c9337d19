"""Analyses that no grader sees: a candidate's, and those that the version in force lacks to be judged."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.proving import references
from rimscreen.records.cameras import CAMERA
from rimscreen.records.models import choices, fitted_called
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.models import ModelVersion, ShadowAnalysis, ShadowJob, ValidationCase
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Fitted
from rimscreen_models.results import Reading

LATEST_PHOTOGRAPHS = 5000  # that a candidate starts with, beside all that have a diagnosis


def queue_missing(db: Session, installed: str) -> None:
    chosen = choices(db)
    in_force = {chosen.programme or installed, *chosen.by_camera.values()}
    running = db.scalars(
        sa.select(ModelVersion).where(ModelVersion.in_shadow | ModelVersion.name.in_(in_force))
    )
    versions = running.all()
    unwanted = (ShadowJob.state == "waiting") & ShadowJob.version_id.not_in([one.id for one in versions])
    db.execute(sa.delete(ShadowJob).where(unwanted | (ShadowJob.state == "done")))
    last = db.scalar(sa.select(sa.func.max(Photograph.id))) or 0
    for version in versions:
        its_own = chosen.of_photograph(installed) == version.name
        if version.in_shadow:
            its_own |= sa.true() if version.camera is None else version.camera == CAMERA
        for rows in (references.known("validation"), references.known("hospital")):
            _queue(db, version, its_own & Photograph.id.in_(sa.select(rows.subquery().c[0])), bulk=False)
        if version.in_shadow:
            _queue(db, version, its_own & (Photograph.id > last - LATEST_PHOTOGRAPHS), bulk=True)


def _queue(db: Session, version: ModelVersion, which: sa.ColumnElement[bool], *, bulk: bool) -> None:
    queued = sa.exists().where(ShadowJob.shadowed_id == Photograph.id, ShadowJob.version_id == version.id)
    rows = sa.select(
        Photograph.id.label("shadowed_id"),
        sa.literal(version.id).label("version_id"),
        sa.literal(bulk).label("bulk"),
    )
    jobs.add_many(db, ShadowJob, rows.where(which, _lacks(version.name), ~queued))


def _lacks(model: str) -> sa.ColumnElement[bool]:
    has = [
        sa.exists().where(table.photograph_id == Photograph.id, table.model == model)
        for table in (Analysis, ShadowAnalysis)
    ]
    return ~Photograph.erased & Photograph.refusal.is_(None) & ~sa.or_(*has)


def still_wanted(db: Session, photograph_id: int, model: str) -> Photograph | None:
    return db.scalar(sa.select(Photograph).where(Photograph.id == photograph_id, _lacks(model)))


def reading_at_hand(db: Session, photograph: Photograph, fitted: Fitted) -> Reading | None:
    """An adapted version has its parent's networks, so it need not decode what that has read."""
    for analysis in photograph.analyses:
        other = fitted_called(db, analysis.model)
        if other and (other.digests, other.ssgl) == (fitted.digests, fitted.ssgl):
            return Reading.model_validate(analysis.reading | {"model": fitted.version})
    return None


def save(db: Session, photograph_id: int, fitted: Fitted, reading: Reading, prevalence: float | None) -> None:
    if (photograph := still_wanted(db, photograph_id, reading.model)) is None:
        return
    row = ShadowAnalysis(
        photograph_id=photograph_id, model=reading.model, reading=reading.model_dump(mode="json")
    )
    if reading.disc:
        home = photograph.placement or db.scalar(
            sa.select(ValidationCase).filter_by(photograph_id=photograph_id)
        )
        eye = (home.eye if home else None) or reading.disc.seen_eye
        assessment = assess(fitted, reading, eye, prevalence)
        row.risk, row.suggestion = assessment.risk, assessment.suggestion
    db.add(row)
