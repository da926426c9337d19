from datetime import datetime
from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table
from rimscreen.core.jobs import Job
from rimscreen.records.tables.analyses import Analysis

ExportState = Literal["waiting", "running", "done", "failed", "expired"]

# Reports read this, and never the analyses' own rows, which are twenty times as long.
Index(
    "ix_analyses_for_reports",
    *(Analysis.photograph_id, Analysis.id, Analysis.risk, Analysis.quality, Analysis.vcdr),
    *(Analysis.suggestion, Analysis.model),
)


class IssuedReport(Table):
    """Never changed. Its files are in the object store."""

    __tablename__ = "issued_reports"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[Literal["programme", "graders", "model"]]
    site_ids: Mapped[list[int]]
    scope: Mapped[list[str]] = mapped_column(JSON)
    digests: Mapped[dict[str, Any]]  # the SHA-256 of each format's file

    author: Mapped[User] = relationship(lazy="joined")


class ExportJob(Job):
    """It is deleted with its export's file."""

    __mapper_args__ = {"polymorphic_identity": "export"}  # noqa: RUF012
    crashed = "The export crashed or hung three times at the same place."

    export_id: Mapped[int] = mapped_column(ForeignKey("exports.id"), nullable=True)


_some = text("export_id IS NOT NULL")
Index(None, ExportJob.export_id, sqlite_where=_some, postgresql_where=_some)


class Export(Table):
    """A research export. The rules are in `exports.py`."""

    __tablename__ = "exports"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    site_ids: Mapped[list[int]]
    filters: Mapped[dict[str, Any]]
    scope: Mapped[list[str]] = mapped_column(JSON)
    studies: Mapped[int]
    header: Mapped[str | None]  # as its parts were written, since an upgrade may add columns
    plan_key: Mapped[str | None]
    parts: Mapped[int | None]  # known once it has a plan
    parts_done: Mapped[int] = mapped_column(default=0)
    expires_at: Mapped[datetime]

    job: Mapped[ExportJob | None] = relationship()

    @property
    def state(self) -> ExportState:
        return self.job.state if self.job else "expired"
