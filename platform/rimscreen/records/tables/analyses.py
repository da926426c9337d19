from datetime import date
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table
from rimscreen.core.jobs import Job
from rimscreen_models.results import Eye


class AnalysisJob(Job):
    """A photograph's turn with a worker."""

    __mapper_args__ = {"polymorphic_identity": "analyse"}  # noqa: RUF012
    crashed = "The analysis crashed or hung three times on this file."

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True, nullable=True)
    holds_study: Mapped[bool] = mapped_column(default=True)  # not once overdue or retried, nor for a rescore
    rescore_id: Mapped[int | None] = mapped_column(ForeignKey("rescores.id"))


# Partial, or SQLite would use it to find the jobs with no rescore, which is nearly all of them.
Index(None, AnalysisJob.rescore_id, sqlite_where=text("rescore_id IS NOT NULL"))


class PictureJob(Job):
    """A held file is not analysed, so this makes the pictures by which a manager settles it."""

    __mapper_args__ = {"polymorphic_identity": "picture"}  # noqa: RUF012
    crashed = "Decoding it crashed or hung three times."

    line_id: Mapped[int] = mapped_column(ForeignKey("receipt_lines.id"), nullable=True)


_of_a_line = text("line_id IS NOT NULL")
Index(None, PictureJob.line_id, sqlite_where=_of_a_line, postgresql_where=_of_a_line)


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
