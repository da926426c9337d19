"""The job queue. Every change to a running job needs its lease's token, so a late worker changes nothing."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.core.database import Database, lock, now
from rimscreen.pathway.placing import lock_studies, refresh
from rimscreen.records.tables.analyses import UNFINISHED, Analysis, Job
from rimscreen.records.tables.studies import Photograph, Placement, Study

LEASE = timedelta(seconds=30)
MAX_ATTEMPTS_ALONE = 3
CRASHED = "The analysis crashed or hung three times on this file."
CANCELLED = "The analysis was cancelled."
OVERDUE, OVERDUE_IN_BULK = timedelta(hours=2), timedelta(hours=24)
PACE_OVER = timedelta(minutes=2)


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
        sa.select(Job.id, Job.suspect, Photograph.sha256)
        .join(Photograph, Photograph.id == Job.photograph_id)
        .where(Job.state == "waiting")
        .order_by(Job.bulk, Job.id)
        .limit(at_most)
        .with_for_update(skip_locked=True, of=Job)
    ).all()
    if not rows:
        return []
    alone, token = rows[0].suspect, secrets.token_hex(16)
    chosen = rows[:1] if alone else [row for row in rows if not row.suspect]
    lease = {"state": "running", "token": token, "leased_until": now() + LEASE}
    # Counted now, because a worker that crashes can count nothing.
    _update(
        db, Job.id.in_([row.id for row in chosen]), **lease, attempts_alone=Job.attempts_alone + int(alone)
    )
    return [Claimed(row.id, token, row.sha256) for row in chosen]


def renew(db: Session, token: str) -> None:
    for job in lock(db, Job, Job.token == token, Job.state == "running"):
        job.leased_until = now() + LEASE


def hold(db: Session, *claimed: Claimed) -> Sequence[Job]:
    """Those of one claim's jobs whose lease is still the caller's, locked."""
    ours = Job.id.in_([one.job_id for one in claimed]) & (Job.token == claimed[0].token)
    return lock(db, Job, ours, Job.state == "running")


def give_back(db: Session, token: str) -> None:
    """After an outage or when told to stop, which is no fault of the files and uses up no attempt."""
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
    for placement in lock_studies_of(db, [job.photograph_id]).values():
        record(db, actor, "analysis_failed", placement.study_id, photograph_id=job.photograph_id)
        refresh(db, actor, Study.id == placement.study_id)


def free_expired(database: Database) -> None:
    expired = (Job.state == "running") & (Job.leased_until < now())
    with database.read() as db:
        if not db.scalar(sa.select(sa.exists().where(expired))):
            return
    with database.write() as db:
        for job in lock(db, Job, expired):
            count_crash(db, "sweeper", job)


def lock_studies_of(db: Session, photograph_ids: list[int]) -> dict[int, Placement]:
    """Where each photograph is now. It cannot move, since its study is locked."""
    lock_studies(db, _studies_of(photograph_ids))
    return {one.photograph_id: one for one in db.scalars(sa.select(Placement).where(_placed(photograph_ids)))}


def cancel(db: Session, which: sa.ColumnElement[bool]) -> int:
    """A job that is running ends by itself. The caller refreshes any study that these held up."""
    return _update(db, which & (Job.state == "waiting"), state="failed", reason=CANCELLED, token=None)


def retry(db: Session, which: sa.ColumnElement[bool]) -> int:
    """Their studies have gone to graders, and stay with them."""
    again = {"state": "waiting", "reason": None, "token": None, "attempts_alone": 0, "holds_study": False}
    return _update(db, which & (Job.state == "failed"), **again)


def revive(db: Session, which: sa.ColumnElement[bool]) -> None:
    """For a photograph that was in no study when its turn came."""
    analysed = sa.exists().where(Analysis.photograph_id == Job.photograph_id)
    _update(db, which & (Job.state == "done") & ~analysed, state="waiting", token=None)


def hurry(db: Session, photograph_id: int) -> None:
    """Someone wants to see the photograph, and only a worker can make its pictures."""
    its_own = (Job.photograph_id == photograph_id) & Job.rescore_id.is_(None)
    retry(db, its_own & (Job.reason == CANCELLED))
    _update(db, its_own & (Job.state == "waiting"), bulk=False)


def release_overdue(database: Database) -> None:
    """Their studies go to graders without the model. The jobs keep their turn."""
    since = Job.created_at < now() - OVERDUE
    overdue = Job.state.in_(UNFINISHED) & Job.holds_study & since
    overdue &= ~Job.bulk | (Job.created_at < now() - OVERDUE_IN_BULK)
    with database.read() as db:
        job_ids = db.scalars(sa.select(Job.id).where(overdue).limit(200)).all()
    if job_ids:
        with database.write() as db:
            late = lock(db, Job, Job.id.in_(job_ids))
            for job in late:
                job.holds_study = False
            refresh(db, "sweeper", _studies_of([job.photograph_id for job in late]))


def seconds_left(db: Session, which: sa.ColumnElement[bool]) -> int | None:
    """Until the last of these jobs has had its turn. None if the workers have shown no pace lately."""
    latest = db.scalars(sa.select(Analysis.created_at).order_by(Analysis.id.desc()).limit(100))
    recent = [moment for moment in latest if moment > now() - PACE_OVER]
    unfinished = Job.state.in_(UNFINISHED)
    turns = sa.select(Job.bulk, Job.id).where(which, unfinished).order_by(Job.bulk.desc(), Job.id.desc())
    if len(recent) < 2 or (last := db.execute(turns.limit(1)).first()) is None:
        return None
    bulk, job_id = last
    ahead = ~Job.bulk | (Job.id <= job_id) if bulk else ~Job.bulk & (Job.id <= job_id)
    count = db.scalars(sa.select(sa.func.count()).where(unfinished, ahead)).one()
    return round(count * (now() - min(recent)).total_seconds() / len(recent))


def _placed(photograph_ids: list[int]) -> sa.ColumnElement[bool]:
    return Placement.photograph_id.in_(photograph_ids) & Placement.replaced_at.is_(None)


def _studies_of(photograph_ids: list[int]) -> sa.ColumnElement[bool]:
    return Study.id.in_(sa.select(Placement.study_id).where(_placed(photograph_ids)))


def _update(db: Session, which: sa.ColumnElement[bool], **values: object) -> int:
    return db.connection().execute(sa.update(Job).where(which).values(values)).rowcount
