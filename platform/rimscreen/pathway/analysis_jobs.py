"""What the job queue means for a photograph and its study."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.core import jobs
from rimscreen.core.database import Database, lock, now
from rimscreen.core.jobs import UNFINISHED, Where
from rimscreen.pathway.placing import lock_studies, refresh
from rimscreen.records.cameras import CAMERA
from rimscreen.records.models import choices
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.studies import Photograph, Placement, Study

OVERDUE, OVERDUE_IN_BULK = timedelta(hours=2), timedelta(hours=24)
PACE_OVER = timedelta(minutes=2)


@dataclass(frozen=True)
class Claimed(jobs.Lease):
    sha256: str
    model: str | None = None  # in force for its camera; none for the worker's installed one


def claim(db: Session, at_most: int) -> list[Claimed]:
    if not (leases := jobs.claim(db, AnalysisJob, at_most)):
        return []
    its_photograph = sa.select(AnalysisJob.id, Photograph.sha256, CAMERA).join(Photograph)
    rows, chosen = db.execute(its_photograph.where(AnalysisJob.token == leases[0].token)), choices(db)
    wanted = {job_id: (sha256, chosen.of(camera)) for job_id, sha256, camera in rows}
    return [Claimed(one.job_id, one.token, *wanted[one.job_id]) for one in leases]


def set_aside(db: Session, actor: Actor, job: AnalysisJob) -> None:
    """Its study goes to graders without the model."""
    for placement in lock_studies_of(db, [job.photograph_id]).values():
        record(db, actor, "analysis_failed", placement.study_id, photograph_id=job.photograph_id)
        refresh(db, actor, Study.id == placement.study_id)


def sweep(database: Database) -> None:
    jobs.sweep(database, AnalysisJob, lambda db, job: set_aside(db, "sweeper", job))


def lock_studies_of(db: Session, photograph_ids: list[int]) -> dict[int, Placement]:
    """Where each photograph is now. It cannot move, since its study is locked."""
    lock_studies(db, _studies_of(photograph_ids))
    return {one.photograph_id: one for one in db.scalars(sa.select(Placement).where(_placed(photograph_ids)))}


def first_of(photograph_id: int) -> Where:
    """The job that a photograph came with, and none of a rescore's."""
    return (AnalysisJob.photograph_id == photograph_id) & AnalysisJob.rescore_id.is_(None)


def cancel(db: Session, which: Where) -> int:
    """The caller refreshes any study that these held up."""
    return jobs.cancel(db, which, "The analysis was cancelled.")


def retry(db: Session, actor: Actor, which: Where, **about: int | None) -> int:
    """At a person's request, which is recorded with `about`."""
    if count := resume(db, which):
        record(db, actor, "jobs_retried", None, **about, jobs=count)
    return count


def resume(db: Session, which: Where) -> int:
    """Queues failed and cancelled jobs again. Their studies have gone to graders, and stay with them."""
    return jobs.requeue(db, AnalysisJob, which & (AnalysisJob.state == "failed"), holds_study=False)


def revive(db: Session, which: Where) -> None:
    """For a photograph that was in no study when its turn came."""
    analysed = sa.exists().where(Analysis.photograph_id == AnalysisJob.photograph_id)
    jobs.requeue(db, AnalysisJob, which & (AnalysisJob.state == "done") & ~analysed)


def hurry(db: Session, photograph_id: int) -> None:
    """Someone wants to see the photograph, and only a worker can make its pictures."""
    resume(db, first_of(photograph_id) & AnalysisJob.cancelled)
    jobs.change(db, first_of(photograph_id) & (AnalysisJob.state == "waiting"), bulk=False)


def release_overdue(database: Database) -> None:
    """Their studies go to graders without the model. The jobs keep their turn."""
    since = AnalysisJob.created_at < now() - OVERDUE
    overdue = AnalysisJob.state.in_(UNFINISHED) & AnalysisJob.holds_study & since
    overdue &= ~AnalysisJob.bulk | (AnalysisJob.created_at < now() - OVERDUE_IN_BULK)
    with database.read() as db:
        job_ids = db.scalars(sa.select(AnalysisJob.id).where(overdue).limit(200)).all()
    if job_ids:
        with database.write() as db:
            late = lock(db, AnalysisJob, AnalysisJob.id.in_(job_ids))
            for job in late:
                job.holds_study = False
            refresh(db, "sweeper", _studies_of([job.photograph_id for job in late]))


def seconds_left(db: Session, which: Where) -> int | None:
    """Until the last of these jobs has had its turn. None if the workers have shown no pace lately."""
    latest = db.scalars(sa.select(Analysis.created_at).order_by(Analysis.id.desc()).limit(100))
    recent = [moment for moment in latest if now() - PACE_OVER < moment <= now()]
    bulk, job_id = AnalysisJob.bulk, AnalysisJob.id
    unfinished = sa.select(bulk, job_id).where(AnalysisJob.state.in_(UNFINISHED))
    turns = unfinished.where(which).order_by(bulk.desc(), job_id.desc())
    if len(recent) < 2 or (last := db.execute(turns.limit(1)).first()) is None:
        return None
    ahead = ~bulk | (job_id <= last.id) if last.bulk else ~bulk & (job_id <= last.id)
    count = db.scalars(unfinished.where(ahead).with_only_columns(sa.func.count(job_id))).one()
    return round(count * (now() - min(recent)).total_seconds() / len(recent))


def _placed(photograph_ids: list[int]) -> Where:
    return Placement.photograph_id.in_(photograph_ids) & Placement.replaced_at.is_(None)


def _studies_of(photograph_ids: list[int]) -> Where:
    return Study.id.in_(sa.select(Placement.study_id).where(_placed(photograph_ids)))
