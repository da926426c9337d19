"""The state of the queue and the workers. Each query reads an index, never the jobs that are done."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.audit.tables import Event
from rimscreen.core.paging import Paging
from rimscreen.operations.heartbeats import is_live
from rimscreen.operations.readiness import Findings
from rimscreen.operations.tables import WorkerPool
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.studies import Photograph

FAILED = (AnalysisJob.state == "failed") & ~AnalysisJob.cancelled


class Lane(BaseModel):
    waiting: int
    oldest_at: datetime | None = Field(description="When the next job to run was first queued.")


class QueueView(BaseModel):
    clinic: Lane = Field(description="A batch's first files, which go ahead.")
    bulk: Lane
    running: int
    failed: int = Field(description="Not counting jobs that a user cancelled.")


class WorkerView(BaseModel):
    host: str
    device: str
    model: str
    processes: int
    started_at: datetime
    seen_at: datetime
    live: bool
    stalled: bool = Field(description="Its device, its model or its object store has failed.")
    fault: str | None = Field(description="Why it last stalled, even if it has recovered.")
    fault_at: datetime | None


class FailedJob(BaseModel, from_attributes=True):
    id: int
    created_at: datetime
    photograph_id: int
    batch_id: int
    rescore_id: int | None
    reason: str | None


class Status(BaseModel):
    workers: list[WorkerView]
    queue: QueueView
    faults: dict[str, str | None] = Field(description="For each part, why it cannot be used.")
    model: str = Field(description="The web process's. Workers should have the same.")
    last_analysis_at: datetime | None
    last_backup_at: datetime | None


class FailedJobs(BaseModel):
    jobs: list[FailedJob]
    next: int | None


def status(db: Session, findings: Findings, model: str) -> Status:
    return Status(
        workers=workers(db),
        queue=queue(db),
        faults=findings.faults,
        model=model,
        last_analysis_at=last_analysis_at(db),
        last_backup_at=last_backup_at(db),
    )


def queue(db: Session) -> QueueView:
    def count(which: sa.ColumnElement[bool]) -> int:
        return db.scalars(sa.select(sa.func.count()).select_from(AnalysisJob).where(which)).one()

    def lane(bulk: bool) -> Lane:
        waiting = (AnalysisJob.state == "waiting") & (AnalysisJob.bulk == bulk)
        oldest_at = db.scalar(
            sa.select(AnalysisJob.created_at).where(waiting).order_by(AnalysisJob.id).limit(1)
        )
        return Lane(waiting=count(waiting), oldest_at=oldest_at)

    return QueueView(
        clinic=lane(False),
        bulk=lane(True),
        running=count(AnalysisJob.state == "running"),
        failed=count(FAILED),
    )


def workers(db: Session) -> list[WorkerView]:
    rows = db.execute(
        sa.select(WorkerPool, is_live()).order_by(is_live().desc(), WorkerPool.host, WorkerPool.id.desc())
    )
    return [WorkerView(**vars(worker), started_at=worker.created_at, live=live) for worker, live in rows]


def failed_jobs(db: Session, paging: Paging) -> FailedJobs:
    """Newest first. The sum in the order keeps a database from walking back through every job."""
    found = db.execute(
        sa.select(
            AnalysisJob.id,
            AnalysisJob.created_at,
            AnalysisJob.photograph_id,
            Photograph.batch_id,
            AnalysisJob.rescore_id,
            AnalysisJob.reason,
        )
        .join(Photograph, Photograph.id == AnalysisJob.photograph_id)
        .where(FAILED, sa.true() if paging.after is None else AnalysisJob.id + 0 < paging.after)
        .order_by((AnalysisJob.id + 0).desc())
        .limit(paging.limit + 1)
    ).all()
    jobs = [FailedJob.model_validate(row) for row in found[: paging.limit]]
    return FailedJobs(jobs=jobs, next=jobs[-1].id if len(found) > len(jobs) else None)


def analyses_made(db: Session) -> int:
    """The highest id, since counting would read them all. On PostgreSQL a rollback skips a number."""
    return db.scalar(sa.select(sa.func.max(Analysis.id))) or 0


def last_analysis_at(db: Session) -> datetime | None:
    return db.scalar(sa.select(Analysis.created_at).order_by(Analysis.id.desc()).limit(1))


def last_backup_at(db: Session) -> datetime | None:
    return db.scalar(sa.select(sa.func.max(Event.created_at)).where(Event.kind == "backup_made"))
