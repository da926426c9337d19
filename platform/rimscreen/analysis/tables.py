from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.database import Table
from rimscreen_models.results import Eye

JobState = Literal["waiting", "running", "done", "failed"]


class Job(Table):
    """A photograph's turn with a worker. The rules are in `jobs.py`."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "bulk", "id"),)

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    state: Mapped[JobState] = mapped_column(default="waiting")
    bulk: Mapped[bool]  # goes after all that are not
    suspect: Mapped[bool] = mapped_column(default=False)  # was in a crash, so now runs alone
    attempts_alone: Mapped[int] = mapped_column(default=0)
    token: Mapped[str | None] = mapped_column(index=True)
    leased_until: Mapped[datetime | None]
    reason: Mapped[str | None]  # why it failed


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
