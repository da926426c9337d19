"""The job queue. The database owns every job, and the broker only wakes workers.

Each kind of job is a subclass of `Job`, which adds the columns that say what to work on. To queue one, add
it to the transaction that calls for it: the workers are woken once that commits. Every change to a running
job needs its lease's token, so a late worker changes nothing.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Mapped, Session, mapped_column

from rimscreen.core.database import Database, Table, lock, now, wake_after_commit
from rimscreen.core.problems import Unavailable

JobState = Literal["waiting", "running", "done", "failed"]
UNFINISHED = ("waiting", "running")
OUTAGES = Unavailable, OperationalError

LEASE = timedelta(seconds=30)
MAX_ATTEMPTS_ALONE = 3
FIRST_BACK_OFF, LONGEST_BACK_OFF = timedelta(seconds=2), timedelta(hours=1)
SECONDS_PER_TURN = 5  # with a worker, after which the other kinds have theirs
SECONDS_TO_GIVE_BACK = 120

log = logging.getLogger(__name__)


class Job(Table):
    __tablename__ = "jobs"
    __table_args__ = (sa.Index(None, "state", "kind", "bulk", "id"),)
    __mapper_args__: Any = {"polymorphic_on": "kind"}  # noqa: RUF012

    crashed: ClassVar[str]  # the reason that a job of this kind is set aside with
    in_spare_time: ClassVar[bool] = False  # such a kind is claimed only while no ordinary job is due

    kind: Mapped[str]  # it names the task that does it
    state: Mapped[JobState] = mapped_column(default="waiting")
    bulk: Mapped[bool] = mapped_column(default=False)  # goes after all of its kind that are not
    suspect: Mapped[bool] = mapped_column(default=False)  # was in a crash, so now runs alone
    attempts_alone: Mapped[int] = mapped_column(default=0)
    token: Mapped[str | None] = mapped_column(index=True)
    leased_until: Mapped[datetime | None]
    back_offs: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[datetime | None]
    cancelled: Mapped[bool] = mapped_column(default=False)  # it is `failed` because a person said so
    reason: Mapped[str | None]  # why it failed or backed off, for people to read

    @classmethod
    def can_start(cls) -> "Where":
        """For a kind whose jobs may have something else to wait for. Until then they are not due."""
        return sa.true()


AnyJob = TypeVar("AnyJob", bound=Job)
Where = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Lease:
    job_id: int
    token: str


@sa.event.listens_for(Session, "transient_to_pending")
def _wake_for_new_job(db: Session, row: object) -> None:
    if isinstance(row, Job):
        wake_after_commit(db, row.kind)


def name_of(kind: type[Job]) -> str:
    return str(kind.__mapper__.polymorphic_identity)


def add_many(db: Session, kind: type[Job], rows: sa.Select[*tuple[Any, ...]]) -> None:
    """A job for each row of a query, whose columns are named as the job's."""
    rows = rows.add_columns(sa.literal(name_of(kind)).label("kind"))
    db.execute(sa.insert(Job.metadata.tables["jobs"]).from_select(rows.selected_columns.keys(), rows))
    wake_after_commit(db, name_of(kind))


def any_due(db: Session, *kinds: type[Job]) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(_due(*kinds)))))


def is_spare_time(db: Session) -> bool:
    return not any_due(db, *(one for one in _kinds() if not one.in_spare_time))


def claim(db: Session, kind: type[Job], at_most: int, *which: Where) -> list[Lease]:
    """Leases the next few jobs under one token. A suspect is leased alone."""
    if kind.in_spare_time and not is_spare_time(db):
        return []
    turns = sa.select(Job.id, Job.suspect).where(_due(kind), *which).order_by(Job.bulk, Job.id)
    rows = db.execute(turns.limit(at_most).with_for_update(skip_locked=True)).all()
    if not rows:
        return []
    alone, token = rows[0].suspect, secrets.token_hex(16)
    job_ids = [rows[0].id] if alone else [row.id for row in rows if not row.suspect]
    lease = {"state": "running", "token": token, "leased_until": now() + LEASE}
    # Counted now, because a worker that crashes can count nothing.
    change(db, Job.id.in_(job_ids), **lease, attempts_alone=Job.attempts_alone + int(alone))
    if any_due(db, kind):  # for another worker, or for this one's next turn
        wake_after_commit(db, name_of(kind))
    return [Lease(job_id, token) for job_id in job_ids]


def hold(db: Session, kind: type[AnyJob], *leases: Lease) -> Sequence[AnyJob]:
    """Those of one claim's jobs that are still the caller's, locked. Commit the work in this transaction."""
    return lock(db, kind, Job.id.in_([one.job_id for one in leases]), _running(leases[0].token))


def renew(db: Session, token: str) -> None:
    for job in lock(db, Job, _running(token)):
        job.leased_until = now() + LEASE


@contextmanager
def kept(database: Database, token: str) -> Iterator[None]:
    """Slow work keeps its lease. Work that hangs is ended by the task's time limit."""
    finished = threading.Event()

    def keep_renewing() -> None:
        while not finished.wait(LEASE.total_seconds() / 4):
            try:
                with database.write() as db:
                    renew(db, token)
            except OperationalError as outage:
                log.warning("Cannot renew a lease: %s", outage)

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def attempt(
    database: Database,
    kind: type[AnyJob],
    lease: Lease,
    work: Callable[[], None],
    set_aside: Callable[[Session, AnyJob], None] | None = None,
) -> bool:
    """One job's work, under its lease. False after an outage; any other fault counts as a crash."""
    try:
        with kept(database, lease.token):
            work()
    except OUTAGES as outage:
        log.warning("Job %d must wait: %s", lease.job_id, outage)
        give_back(database, lease.token, back_off_up_to=LEASE)
        return False
    except Exception:
        log.exception("Job %d failed", lease.job_id)
        with database.write() as db:
            for job in hold(db, kind, lease):
                if count_crash(db, job) and set_aside:
                    set_aside(db, job)
    return True


def give_back(database: Database, token: str, *, back_off_up_to: timedelta | None = None) -> None:
    """What is left of a claim, through no fault of its own. It waits for the database, if that is out."""
    deadline = time.monotonic() + SECONDS_TO_GIVE_BACK
    while True:
        try:
            with database.write() as db:
                # Waiting ones too: if the database was out for long, the sweeper may have got here first.
                for job in lock(db, Job, Job.token == token, Job.state.in_(UNFINISHED)):
                    if back_off_up_to:
                        back_off(job, None, back_off_up_to)
                    else:
                        _release(job)
                        wake_after_commit(db, job.kind)
            return
        except OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def back_off(job: Job, reason: str | None, longest: timedelta = LONGEST_BACK_OFF) -> None:
    """What it needs is out, so it waits twice as long as it did the last time. The sweeper wakes it."""
    _release(job)
    job.not_before = now() + min(FIRST_BACK_OFF * 2 ** min(job.back_offs, 20), longest)
    job.back_offs, job.reason = job.back_offs + 1, reason


def count_crash(db: Session, job: Job, reason: str | None = None) -> bool:
    """Whether that sets the job aside."""
    job.suspect = True
    if job.attempts_alone < MAX_ATTEMPTS_ALONE:
        job.state = "waiting"
        wake_after_commit(db, job.kind)
        return False
    job.state, job.reason = "failed", reason or job.crashed
    return True


def cancel(db: Session, which: Where, reason: str) -> int:
    """A job that is running ends by itself."""
    cancelled = {"state": "failed", "cancelled": True, "reason": reason, "token": None}
    return change(db, which & (Job.state == "waiting"), **cancelled)


def requeue(db: Session, kind: type[Job], which: Where, **values: object) -> int:
    """Jobs that have ended wait again, with a clean record."""
    clean = {"attempts_alone": 0, "back_offs": 0, "not_before": None, "cancelled": False, "reason": None}
    ended = (Job.kind == name_of(kind)) & Job.state.not_in(UNFINISHED)
    count = change(db, which & ended, state="waiting", token=None, **clean, **values)
    if count:
        wake_after_commit(db, name_of(kind))
    return count


def sweep(
    database: Database, kind: type[AnyJob], set_aside: Callable[[Session, AnyJob], None] | None = None
) -> None:
    """Frees the leases of workers that have died, and makes up for lost messages."""
    expired = (Job.state == "running") & (Job.kind == name_of(kind)) & (Job.leased_until < now())
    with database.read() as db:
        if any_due(db, kind):
            database.wake(name_of(kind))
        if not db.scalar(sa.select(sa.exists().where(expired))):
            return
    with database.write() as db:
        for job in lock(db, kind, expired):
            if count_crash(db, job) and set_aside:
                set_aside(db, job)


def change(db: Session, which: Where, **values: object) -> int:
    """Many jobs at once, without loading them."""
    jobs = Job.metadata.tables["jobs"]
    return db.connection().execute(sa.update(jobs).where(which).values(values)).rowcount


def _release(job: Job) -> None:
    job.state, job.token = "waiting", None
    job.attempts_alone = max(job.attempts_alone - 1, 0)


def _kinds() -> list[type[Job]]:
    return [mapper.class_ for mapper in Job.__mapper__.polymorphic_map.values()]


def _due(*kinds: type[Job]) -> Where:
    its_time = Job.not_before.is_(None) | (Job.not_before <= now())
    of_a_kind = sa.or_(*((Job.kind == name_of(kind)) & kind.can_start() for kind in kinds))
    return (Job.state == "waiting") & of_a_kind & its_time


def _running(token: str) -> Where:
    return (Job.token == token) & (Job.state == "running")
