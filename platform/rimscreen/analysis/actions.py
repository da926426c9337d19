"""How a job ends. Each function does nothing if the lease has passed to another worker."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.analysis import jobs
from rimscreen.analysis.tables import Analysis, Rescore
from rimscreen.audit.actions import record
from rimscreen.intake.tables import Line
from rimscreen.programme import Programme
from rimscreen.studies.actions import place, refresh, remove
from rimscreen.studies.tables import Photograph, Study
from rimscreen_models.assessment import assess
from rimscreen_models.results import Assessment, Reading


def save_reading(programme: Programme, claimed: jobs.Claimed, reading: Reading) -> None:
    with programme.database.write() as db:
        job = jobs.hold(db, claimed)
        if job is None:
            return
        if job.rescore_id and db.get_one(Rescore, job.rescore_id).model != reading.model:
            job.state, job.reason = "failed", f"The worker runs another model, {reading.model}."
            return
        job.state = "done"
        placement = jobs.lock_study_of(db, job)
        if placement is None:
            return
        if not _is_analysed(db, job.photograph_id, reading.model):
            assessment = None
            if reading.disc:
                eye = placement.eye or reading.disc.seen_eye
                if placement.eye is None and job.rescore_id is None:  # a rescore starts no round
                    place(db, "worker", job.photograph_id, placement.study_id, eye, "image")
                assessment = assess(programme.bundle, reading, eye, programme.settings.prevalence)
            db.add(_analysis(job.photograph_id, reading, assessment))
            details = {"photograph_id": job.photograph_id, "model": reading.model}
            record(db, "worker", "photograph_analysed", placement.study_id, **details)
        if job.rescore_id is None:
            refresh(db, "worker", Study.id == placement.study_id)


def save_refusal(db: Session, claimed: jobs.Claimed, reason: str) -> None:
    job = jobs.hold(db, claimed)
    if job is None:
        return
    placement = jobs.lock_study_of(db, job)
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


def save_crash(db: Session, claimed: jobs.Claimed, reason: str) -> None:
    if job := jobs.hold(db, claimed):
        jobs.count_crash(db, "worker", job, reason)


def _is_analysed(db: Session, photograph_id: int, model: str | None = None) -> bool:
    by_model = Analysis.model == model if model else sa.true()
    return bool(db.scalar(sa.select(sa.exists().where(Analysis.photograph_id == photograph_id, by_model))))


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
