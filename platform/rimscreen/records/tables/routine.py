from datetime import date, datetime
from typing import Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table

Circumstance = Literal["did_not_attend", "opted_out", "moved_away", "died", "under_care", "discharged"]


class RecallInterval(Table):
    """The months between routine visits. The latest row holds."""

    __tablename__ = "recall_intervals"

    months: Mapped[int]


class RecallNote(Table):
    """Something that bears on inviting a patient. It stays with the record that it was made on."""

    __tablename__ = "recall_notes"

    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), index=True)
    author_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    circumstance: Mapped[Circumstance]
    day: Mapped[date]
    until: Mapped[date | None]  # when they are to be invited again
    note: Mapped[str | None]
    follow_up_id: Mapped[int | None] = mapped_column(ForeignKey("follow_ups.id"))  # that was closed for it
    undone_at: Mapped[datetime | None]

    author: Mapped[User | None] = relationship(lazy="joined")
