from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import Site, User
from rimscreen.database import Table, now
from rimscreen.studies.tables import Photograph

LineStatus = Literal["accepted", "duplicate", "refused", "held", "skipped"]


class Batch(Table):
    __tablename__ = "batches"

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), index=True)
    uploader_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    # What the uploader said of every file in it.
    patient_identifier: Mapped[str | None]
    visit_date: Mapped[date | None]
    received: Mapped[int] = mapped_column(default=0)
    active_at: Mapped[datetime] = mapped_column(default=now)
    closed_at: Mapped[datetime | None] = mapped_column(index=True)

    site: Mapped[Site] = relationship()
    uploader: Mapped[User] = relationship()


class Line(Table):
    """One file's line on its batch's receipt."""

    __tablename__ = "receipt_lines"
    __table_args__ = (Index(None, "batch_id", "id"),)

    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id"))
    file: Mapped[str]
    status: Mapped[LineStatus]
    reason: Mapped[str | None]
    photograph_id: Mapped[int | None] = mapped_column(ForeignKey("photographs.id"), index=True)
    # A held file is stored, but is no photograph until a person settles it. This is its `Arrival`.
    held: Mapped[dict[str, Any] | None]

    photograph: Mapped[Photograph | None] = relationship()
