"""A clock that ran fast leaves leases and deadlines in the far future. Once it is right, they come back.

Each is then as if it had been set just now. Records of what happened, and days that people typed, stay.
"""

import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from rimscreen.accounts.submissions import Submission
from rimscreen.accounts.tables import LoginAttempt, Token
from rimscreen.accounts.tokens import LIFETIMES
from rimscreen.core import jobs
from rimscreen.core.database import Database, lock, now
from rimscreen.core.jobs import Job
from rimscreen.core.programme import Programme
from rimscreen.follow_up.steps import ATTEND_WITHIN
from rimscreen.grading import leases
from rimscreen.operations.tables import WorkerPool
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Grading, Review
from rimscreen.records.tables.intake import Batch
from rimscreen.reports import exports
from rimscreen.reports.tables import Export

SECONDS_BETWEEN_LOOKS = 60
SKEW = timedelta(minutes=2)  # that is allowed between two machines' clocks
# A clock that reads less was reset, as by a flat battery. It would find everything in the future.
EARLIEST = datetime(2026, 1, 1, tzinfo=UTC)
GRADINGS_AT_ONCE = 500

log = logging.getLogger(__name__)


class Horizon(NamedTuple):
    column: InstrumentedAttribute[Any]
    ahead: timedelta = timedelta()  # the furthest from now that it is ever set
    rows: sa.ColumnElement[bool] = sa.true()


def _horizons() -> Iterator[Horizon]:
    yield Horizon(Job.leased_until, jobs.LEASE, Job.state == "running")
    yield Horizon(Job.not_before, jobs.LONGEST_BACK_OFF, Job.state == "waiting")
    yield Horizon(Job.created_at, rows=Job.state.in_(jobs.UNFINISHED))  # from which its study is overdue
    yield Horizon(Grading.leased_until, leases.LEASE, Grading.waits == sa.true())
    skipped = (Review.state == "skipped") & Review.grading_id.in_(sa.select(Grading.id).filter_by(waits=True))
    yield Horizon(Review.ended_at, rows=skipped)
    waiting = FollowUp.state.in_(["open", "booked", "sent", "to_tell"])
    yield Horizon(FollowUp.since, rows=waiting)
    # From the end of the day on which it was sent, which may be tomorrow somewhere.
    yield Horizon(FollowUp.due_at, ATTEND_WITHIN + timedelta(days=2), FollowUp.state == "sent")
    for kind, lifetime in LIFETIMES.items():
        yield Horizon(Token.expires_at, lifetime, Token.kind == kind)
    yield Horizon(LoginAttempt.created_at)
    yield Horizon(Submission.created_at)
    yield Horizon(Batch.active_at, rows=Batch.closed_at.is_(None))
    yield Horizon(Export.expires_at, exports.KEPT_FOR)
    yield Horizon(WorkerPool.seen_at)


class Watch:
    """A step of the sweep. It looks at once, and then seldom, since it reads all that waits."""

    def __init__(self) -> None:
        self.next_look = time.monotonic()

    def __call__(self, programme: Programme) -> None:
        if time.monotonic() >= self.next_look and now() > EARLIEST:
            for horizon in _horizons():
                _pull_back(programme.database, horizon)
            _shift_gradings(programme.database)
            self.next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS


def _pull_back(database: Database, horizon: Horizon) -> None:
    column, furthest = horizon.column, now() + horizon.ahead
    beyond = horizon.rows & (column > furthest + SKEW)
    if _any(database, beyond):
        log.warning("A clock ran fast. Bringing %s back from the future.", str(column))
        with database.write() as db:
            db.execute(sa.update(column.class_).where(beyond).values({column: furthest}))


def _shift_gradings(database: Database) -> None:
    """Each keeps its own allowance and head start."""
    beyond = (Grading.waits == sa.true()) & (Grading.created_at > now() + SKEW)
    while _any(database, beyond):
        log.warning("A clock ran fast. Bringing studies' deadlines back from the future.")
        with database.write() as db:
            some = db.scalars(sa.select(Grading.id).where(beyond).limit(GRADINGS_AT_ONCE)).all()
            for grading in lock(db, Grading, Grading.id.in_(some), beyond):
                fast_by = grading.created_at - now()
                grading.created_at -= fast_by
                grading.due_at -= fast_by
                grading.turn_at -= fast_by


def _any(database: Database, which: sa.ColumnElement[bool]) -> bool:
    with database.read() as db:
        return bool(db.scalar(sa.select(sa.exists().where(which))))
