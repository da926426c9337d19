from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table, partial_index
from rimscreen.core.jobs import Job


class ComparisonJob(Job):
    """Brings the comparisons of one patient's visits up to date. It is deleted once they are."""

    __mapper_args__ = {"polymorphic_identity": "compare"}  # noqa: RUF012
    crashed = "Comparing the visits crashed or hung three times."
    in_spare_time = True

    compared_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), nullable=True)


_of_a_patient = text("compared_id IS NOT NULL")
Index(None, ComparisonJob.compared_id, sqlite_where=_of_a_patient, postgresql_where=_of_a_patient)


class Alignment(Table):
    """How one photograph lies over another. That is a fact of their bytes, wherever they are moved."""

    __tablename__ = "alignments"
    __table_args__ = (UniqueConstraint("photograph_id", "earlier_id"),)

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))
    earlier_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    overlay: Mapped[dict[str, Any] | None]  # none if it failed
    tried: Mapped[bool]  # not if a file could not be read, which says nothing of whose eye it is


class Retracing(Table):
    """A photograph's outlines by a model that never analysed it, so that like is compared with like."""

    __tablename__ = "retracings"
    __table_args__ = (UniqueConstraint("photograph_id", "model"),)

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))
    model: Mapped[str]
    outlines: Mapped[dict[str, Any] | None]  # none if that model finds no disc


class Mismatch(Table):
    """A visit whose good photographs match none of the patient's earlier ones."""

    __tablename__ = "mismatches"
    __table_args__ = (partial_index("patient_id", where="ended_at IS NULL"),)

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"))
    # Other photographs make another row, so that a dismissal covers only what was looked at.
    photograph_ids: Mapped[list[int]]
    ended_at: Mapped[datetime | None]
