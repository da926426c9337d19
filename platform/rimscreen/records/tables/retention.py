from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table


class RetentionPeriod(Table):
    """How long a patient's record is kept after the last thing in it. The latest row holds."""

    __tablename__ = "retention_periods"

    years: Mapped[int | None]  # none to keep it for good


class Expiry(Table):
    """A patient past that period, whose erasure an admin has confirmed. It goes once it is carried out."""

    __tablename__ = "expiries"

    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), unique=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    refused: Mapped[bool] = mapped_column(default=False)  # since a person must first settle a file

    author: Mapped[User] = relationship()
