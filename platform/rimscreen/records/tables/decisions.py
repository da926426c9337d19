from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table
from rimscreen.records.tables.grading import Grade
from rimscreen.records.tables.studies import Outcome

Basis = Literal[
    "model",
    "primary",
    "secondary",
    "arbitration",
    "amendment",
    "flag",  # a senior referred for what a grader flagged
    "pressure",  # a pressure was entered, corrected or moved
    "moved",  # a referral came with a photograph
    "upheld",  # a referral stands, though a new round differs or a photograph has left
    "lapsed",  # its photographs have left
]
# In order of precedence. All but the last make the outcome `refer`.
ReferralReason = Literal["glaucoma", "pressure", "other_disease", "ungradable"]


class Decision(Table):
    """An outcome, and what it rested on. Never changed. A study's latest is its result."""

    __tablename__ = "decisions"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    grading_id: Mapped[int | None] = mapped_column(ForeignKey("gradings.id"), index=True)
    grade_id: Mapped[int | None] = mapped_column(ForeignKey("grades.id"))
    author_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # none for the system's own
    basis: Mapped[Basis]
    outcome: Mapped[Outcome | None]  # none if it lapsed
    reasons: Mapped[list[ReferralReason]] = mapped_column(JSON)  # why the outcome is `refer`
    review_months: Mapped[int | None]  # an early review that a grader asked for
    pins: Mapped[list[dict[str, Any]]] = mapped_column(JSON)  # a `results.Pin` for each photograph

    grade: Mapped[Grade | None] = relationship()
    author: Mapped[User | None] = relationship(lazy="joined")
