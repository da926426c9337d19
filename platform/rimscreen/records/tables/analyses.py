from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table
from rimscreen_models.results import Eye

JobState = Literal["waiting", "running", "done", "failed"]
UNFINISHED = ("waiting", "running")


class Job(Table):
    """A photograph's turn with a worker. The rules are in `jobs.py`."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "bulk", "id"),
        # Partial, or SQLite would use it to find the jobs with no rescore, which is nearly all of them.
        Index(None, "rescore_id", sqlite_where=text("rescore_id IS NOT NULL")),
    )

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    state: Mapped[JobState] = mapped_column(default="waiting")
    bulk: Mapped[bool]  # goes after all that are not
    suspect: Mapped[bool] = mapped_column(default=False)  # was in a crash, so now runs alone
    attempts_alone: Mapped[int] = mapped_column(default=0)
    token: Mapped[str | None] = mapped_column(index=True)
    leased_until: Mapped[datetime | None]
    reason: Mapped[str | None]  # why it failed
    holds_study: Mapped[bool] = mapped_column(default=True)  # not once overdue or retried, nor for a rescore
    rescore_id: Mapped[int | None] = mapped_column(ForeignKey("rescores.id"))


class Rescore(Table):
    """A request to analyse a batch, or the visits between two dates, with another model version."""

    __tablename__ = "rescores"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    model: Mapped[str]
    batch_id: Mapped[int | None] = mapped_column(ForeignKey("batches.id"))
    first_date: Mapped[date | None]
    last_date: Mapped[date | None]


class Analysis(Table):
    """What one model version made of one photograph. Never changed."""

    __tablename__ = "analyses"
    __table_args__ = (UniqueConstraint("photograph_id", "model"),)

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))
    model: Mapped[str]
    reading: Mapped[dict[str, Any]]
    assessment: Mapped[dict[str, Any] | None]  # none if ungradable

    # Copies from the two records above, for queues and reports to sort and count by.
    status: Mapped[Literal["scored", "ungradable"]]
    quality: Mapped[float]
    eye: Mapped[Eye | None]
    vcdr: Mapped[float | None]
    risk: Mapped[float | None]
    suggestion: Mapped[Literal["refer", "no_refer"] | None]
