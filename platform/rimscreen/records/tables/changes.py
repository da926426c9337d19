from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table
from rimscreen.records.tables.studies import Photograph

ChangeKind = Literal["accept", "discard", "move", "merge", "retake"]
MistakeKind = Literal["patient", "eye"]


class Change(Table):
    """A change to whose photograph is whose, with what it takes to undo it."""

    __tablename__ = "changes"

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), index=True)
    author_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # none for a retake
    kind: Mapped[ChangeKind]
    undone_at: Mapped[datetime | None]
    # For a held file: its line, and why it was held.
    line_id: Mapped[int | None] = mapped_column(ForeignKey("receipt_lines.id"), index=True)
    held_for: Mapped[str | None]
    # For a merge: the patient who was merged into another.
    patient_id: Mapped[int | None] = mapped_column(ForeignKey("patients.id"))
    details: Mapped[dict[str, Any]]  # a `moves.Moves`, which holds only ids

    author: Mapped[User | None] = relationship()


class Mistake(Table):
    """A report that a photograph is under the wrong patient or eye."""

    __tablename__ = "mistakes"

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    reporter_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[MistakeKind]
    note: Mapped[str | None]
    settled_at: Mapped[datetime | None] = mapped_column(index=True)
    change_id: Mapped[int | None] = mapped_column(ForeignKey("changes.id"))  # none if it was dismissed

    photograph: Mapped[Photograph] = relationship()
    reporter: Mapped[User] = relationship()


class Disposal(Table):
    """An uploaded file that is to leave the store, unless by then something refers to its bytes."""

    __tablename__ = "disposals"

    sha256: Mapped[str] = mapped_column(index=True)
    due_at: Mapped[datetime] = mapped_column(index=True)
    deleted: Mapped[bool] = mapped_column(default=False)
