"""The pictures of held files, which workers make."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.core.programme import Programme
from rimscreen.records.tables.analyses import PictureJob
from rimscreen.records.tables.intake import Line


def sweep(programme: Programme) -> None:
    """Queues a job for each held file, however it came to be held."""
    has_job = sa.exists().where(PictureJob.line_id == Line.id)
    new = sa.select(Line.id.label("line_id")).where(Line.status == "held", ~has_job)
    with programme.database.read() as db:
        any_new = db.scalar(sa.select(new.exists()))
    if any_new:
        with programme.database.write() as db:
            jobs.add_many(db, PictureJob, new)
    jobs.sweep(programme.database, PictureJob)


def picture_jobs(db: Session, line_ids: Sequence[int]) -> dict[int, PictureJob]:
    return {
        job.line_id: job for job in db.scalars(sa.select(PictureJob).where(PictureJob.line_id.in_(line_ids)))
    }


def claim(db: Session) -> tuple[jobs.Lease, str | None] | None:
    """The next job, and its file's digest if that is still held."""
    for lease in jobs.claim(db, PictureJob, 1):
        line = db.get_one(Line, db.get_one(PictureJob, lease.job_id).line_id)
        return lease, line.sha256 if line.held else None
    return None


def finish(db: Session, lease: jobs.Lease, fault: str | None = None) -> None:
    for job in jobs.hold(db, PictureJob, lease):
        job.state, job.token, job.reason = "failed" if fault else "done", None, fault
