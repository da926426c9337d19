"""What graders entered that is not, or not yet, a grade."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.core.database import Table
from rimscreen.records.tables.grading import Finding, Flag, Reason, Review, Verdict
from rimscreen_models.results import Eye


class Draft(Table):
    """What is entered so far in an open review. It is deleted when the review ends."""

    __tablename__ = "drafts"

    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), unique=True)
    entry: Mapped[dict[str, Any]]

    review: Mapped[Review] = relationship()


class FlagEye(Table):
    """What the grader had entered for one eye when they raised a flag."""

    __tablename__ = "flag_eyes"
    __table_args__ = (UniqueConstraint("flag_id", "eye"),)

    flag_id: Mapped[int] = mapped_column(ForeignKey("flags.id"))
    eye: Mapped[Eye]
    verdict: Mapped[Verdict | None]
    reason: Mapped[Reason | None]
    findings: Mapped[list[Finding]] = mapped_column(JSON)
    photograph_ids: Mapped[list[int]]  # those that they saw as this eye, which may have changed eye since

    flag: Mapped[Flag] = relationship()
