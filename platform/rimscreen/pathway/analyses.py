"""How a job ends. Each function does nothing if the lease has passed to another worker."""

from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.core import jobs
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.pathway import analysis_jobs
from rimscreen.pathway.placing import refresh, remove
from rimscreen.records.models import fitted_called, keep_version
from rimscreen.records.tables.analyses import Analysis, AnalysisJob, Rescore
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.models import ValidationCase
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen_models.assessment import assess
from rimscreen_models.results import Assessment, Reading


def save_readings(programme: Programme, readings: Mapping[analysis_jobs.Claimed, Reading]) -> None:
    """Those of one claim, in one transaction and a fixed number of queries."""
    by_job = {claimed.job_id: (claimed, reading) for claimed, reading in readings.items()}
    keep_version(programme)
    with programme.database.write(bulk=True) as db:
        held = jobs.hold(db, AnalysisJob, *readings)
        photograph_ids = [job.photograph_id for job in held]
        placements = analysis_jobs.lock_studies_of(db, photograph_ids)
        versions = sa.select(Analysis.photograph_id, Analysis.model)
        analysed: set[tuple[int, str]] = set(
            db.execute(versions.where(Analysis.photograph_id.in_(photograph_ids)))
        )
        rescores = {job.rescore_id: db.get_one(Rescore, job.rescore_id) for job in held if job.rescore_id}
        apart = sa.select(ValidationCase).where(ValidationCase.photograph_id.in_(photograph_ids))
        cases = {one.photograph_id: one for one in db.scalars(apart)} if len(placements) < len(held) else {}
        study_ids = []
        for job in held:
            claimed, reading = by_job[job.id]
            if job.rescore_id and not claimed.model and rescores[job.rescore_id].model != reading.model:
                job.state, job.reason = "failed", f"The worker runs another model, {reading.model}."
                continue
            job.state = "done"
            placement = placements.get(job.photograph_id)
            if (home := placement or cases.get(job.photograph_id)) is None:
                continue
            if (job.photograph_id, reading.model) not in analysed:
                analysed.add((job.photograph_id, reading.model))
                _add_analysis(programme, db, job, home, reading)
            if placement and job.rescore_id is None:
                study_ids.append(placement.study_id)
        if study_ids:
            refresh(db, "worker", Study.id.in_(study_ids))


def _add_analysis(
    programme: Programme, db: Session, job: AnalysisJob, home: Placement | ValidationCase, reading: Reading
) -> None:
    assessment, placement = None, home if isinstance(home, Placement) else None
    if reading.disc:
        eye = home.eye or reading.disc.seen_eye
        if placement and placement.eye is None and job.rescore_id is None:  # a rescore starts no round
            placement.replaced_at = now()
            same = {"photograph_id": job.photograph_id, "study_id": placement.study_id}
            db.add(Placement(**same, eye=eye, eye_source="image"))
        fitted = fitted_called(db, reading.model)
        assert fitted, "A version is kept before it is run."
        assessment = assess(fitted, reading, eye, programme.settings.prevalence)
    db.add(_analysis(job.photograph_id, reading, assessment))
    details = {"photograph_id": job.photograph_id, "model": reading.model}
    record(db, "worker", "photograph_analysed", placement.study_id if placement else None, **details)


def save_refusal(db: Session, claimed: analysis_jobs.Claimed, reason: str) -> None:
    if not (held := jobs.hold(db, AnalysisJob, claimed)):
        return
    (job,) = held
    placement = analysis_jobs.lock_studies_of(db, [job.photograph_id]).get(job.photograph_id)
    referred = placement and db.get_one(Study, placement.study_id).outcome == "refer"
    if _is_analysed(db, job.photograph_id) or (referred and not job.holds_study):
        # It was read or referred before, so it stays in its study.
        job.state, job.reason = "failed", reason
        return
    job.state = "done"
    db.get_one(Photograph, job.photograph_id).refusal = reason
    accepted = (Line.photograph_id == job.photograph_id) & (Line.status == "accepted")
    db.execute(sa.update(Line).where(accepted).values(status="refused", reason=reason))
    if placement:
        remove(db, job.photograph_id)
        record(db, "worker", "photograph_refused", placement.study_id, photograph_id=job.photograph_id)
        refresh(db, "worker", Study.id == placement.study_id)


def save_crash(db: Session, claimed: analysis_jobs.Claimed, reason: str | None) -> None:
    for job in jobs.hold(db, AnalysisJob, claimed):
        if jobs.count_crash(db, job, reason):
            analysis_jobs.set_aside(db, "worker", job)


def _is_analysed(db: Session, photograph_id: int) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(Analysis.photograph_id == photograph_id))))


def _analysis(photograph_id: int, reading: Reading, assessment: Assessment | None) -> Analysis:
    analysis = Analysis(
        photograph_id=photograph_id,
        model=reading.model,
        reading=reading.model_dump(mode="json"),
        status="scored" if assessment else "ungradable",
        quality=reading.quality,
    )
    if assessment:
        analysis.assessment = assessment.model_dump(mode="json")
        analysis.eye, analysis.vcdr = assessment.profile.eye, assessment.profile.vcdr
        analysis.risk, analysis.suggestion = assessment.risk, assessment.suggestion
    return analysis
