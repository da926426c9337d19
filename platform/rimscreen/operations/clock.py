"""The leases and deadlines to bring back after a clock ran fast. Records of what happened stay."""

import time
from collections.abc import Iterator
from datetime import timedelta

import sqlalchemy as sa

from rimscreen.accounts.submissions import Submission
from rimscreen.accounts.tables import LoginAttempt, Token
from rimscreen.accounts.tokens import LIFETIMES
from rimscreen.core import jobs
from rimscreen.core.clock import Horizon, is_passed, pull_back
from rimscreen.core.database import Database, lock, now
from rimscreen.core.jobs import Job
from rimscreen.core.programme import Programme
from rimscreen.grading import leases
from rimscreen.operations.tables import WorkerPool
from rimscreen.records.tables.changes import Disposal
from rimscreen.records.tables.follow_up import ATTEND_WITHIN, FollowUp
from rimscreen.records.tables.grading import Grading, Review
from rimscreen.records.tables.intake import Batch
from rimscreen.settling.disposal import GRACE

SECONDS_BETWEEN_LOOKS = 60
GRADINGS_AT_ONCE = 500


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
    yield Horizon(FollowUp.due_at, ATTEND_WITHIN["routine"] + timedelta(days=3), FollowUp.state == "sent")
    for kind, lifetime in LIFETIMES.items():
        yield Horizon(Token.expires_at, lifetime, Token.kind == kind)
    yield Horizon(LoginAttempt.created_at)
    yield Horizon(Submission.created_at)
    yield Horizon(Batch.active_at, rows=Batch.closed_at.is_(None))
    yield Horizon(Disposal.due_at, GRACE)
    yield Horizon(WorkerPool.seen_at)


class Watch:
    """A step of the sweep. It looks at once, and then seldom, since it reads all that waits."""

    def __init__(self) -> None:
        self.next_look = time.monotonic()

    def __call__(self, programme: Programme) -> None:
        if time.monotonic() >= self.next_look:
            for horizon in _horizons():
                pull_back(programme.database, horizon)
            _shift_gradings(programme.database)
            self.next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS


def _shift_gradings(database: Database) -> None:
    """Each keeps its own allowance and head start."""
    horizon = Horizon(Grading.created_at, rows=Grading.waits == sa.true())
    while is_passed(database, horizon):
        with database.write() as db:
            some = db.scalars(sa.select(Grading.id).where(horizon.beyond()).limit(GRADINGS_AT_ONCE)).all()
            for grading in lock(db, Grading, Grading.id.in_(some), horizon.beyond()):
                fast_by = grading.created_at - now()
                grading.created_at -= fast_by
                grading.due_at -= fast_by
                grading.turn_at -= fast_by
