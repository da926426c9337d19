"""The job queue. Every change to a running job needs its lease's token, so a late worker changes nothing."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.analysis.tables import Job
from rimscreen.audit.actions import Actor, record
from rimscreen.database import lock, now
from rimscreen.studies.actions import refresh
from rimscreen.studies.tables import Photograph, Placement, Study

LEASE = timedelta(seconds=30)
MAX_ATTEMPTS_ALONE = 3
CRASHED = "The analysis crashed or hung three times on this file."


@dataclass(frozen=True)
class Claimed:
    job_id: int
    token: str
    sha256: str


def any_waiting(db: Session) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(Job.state == "waiting"))))


def claim(db: Session, at_most: int) -> list[Claimed]:
    """Leases the next few jobs under one token. A suspect is leased alone."""
    rows = db.execute(
        sa.select(Job, Photograph.sha256)
        .join(Photograph, Photograph.id == Job.photograph_id)
        .where(Job.state == "waiting")
        .order_by(Job.bulk, Job.id)
        .limit(at_most)
        .with_for_update(skip_locked=True, of=Job)
    ).all()
    chosen = rows[:1] if rows and rows[0][0].suspect else [row for row in rows if not row[0].suspect]
    token = secrets.token_hex(16)
    for job, _ in chosen:
        job.state, job.token, job.leased_until = "running", token, now() + LEASE
        # Counted now, because a worker that crashes can count nothing.
        job.attempts_alone += job.suspect
    return [Claimed(job.id, token, sha256) for job, sha256 in chosen]


def renew(db: Session, token: str) -> None:
    for job in lock(db, Job, Job.token == token, Job.state == "running"):
        job.leased_until = now() + LEASE


def hold(db: Session, claimed: Claimed) -> Job | None:
    """The job, locked, if the lease is still the caller's."""
    jobs = lock(db, Job, Job.id == claimed.job_id, Job.token == claimed.token, Job.state == "running")
    return jobs[0] if jobs else None


def give_back(db: Session, token: str) -> None:
    """After an outage, which is no fault of the files and uses up no attempt."""
    # Waiting ones too: if the database was out for long, the sweeper may have got here first.
    for job in lock(db, Job, Job.token == token, Job.state.in_(["running", "waiting"])):
        job.state, job.token = "waiting", None
        job.attempts_alone = max(job.attempts_alone - 1, 0)


def count_crash(db: Session, actor: Actor, job: Job, reason: str = CRASHED) -> None:
    job.suspect = True
    if job.attempts_alone < MAX_ATTEMPTS_ALONE:
        job.state = "waiting"
        return
    job.state, job.reason = "failed", reason
    placement = lock_study_of(db, job)
    if placement:
        record(db, actor, "analysis_failed", placement.study_id, photograph_id=job.photograph_id)
        refresh(db, actor, Study.id == placement.study_id)


def free_expired(db: Session) -> None:
    for job in lock(db, Job, Job.state == "running", Job.leased_until < now()):
        count_crash(db, "sweeper", job)


def lock_study_of(db: Session, job: Job) -> Placement | None:
    """Where the job's photograph is now. It cannot move, since its study is locked."""
    current = (Placement.photograph_id == job.photograph_id) & Placement.replaced_at.is_(None)
    lock(db, Study, Study.id.in_(sa.select(Placement.study_id).where(current)))
    return db.scalar(sa.select(Placement).where(current))
