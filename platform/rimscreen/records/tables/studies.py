from datetime import date, datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Table, partial_index
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.patients import Patient
from rimscreen_models.results import Eye

EYES: dict[Eye, str] = {"R": "right", "L": "left"}

EyeSource = Literal["dicom", "manifest", "name", "image", "user"]
Outcome = Literal["refer", "no_refer", "ungradable"]
# ready: its latest round can be graded. empty: it has no photograph, so it is neither listed nor counted.
# One that has none, but is referred for its pressure, is ready and has no round.
# erased: its patient was erased, so it is counted but never shown.
StudyState = Literal["analysing", "ready", "empty", "erased"]
# history: earlier visits, for comparison. validation: diagnosed photographs, to judge models by.
Purpose = Literal["screening", "history", "validation"]


class Photograph(Table):
    """Two sites that send the same bytes share the object, but each has its own row."""

    __tablename__ = "photographs"
    __table_args__ = (
        UniqueConstraint("sha256", "site_id", "validation"),
        partial_index("tags_unread", where="tags_unread"),
    )

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id"), index=True)  # its study waits for it
    sha256: Mapped[str]
    size: Mapped[int]
    validation: Mapped[bool] = mapped_column(default=False, server_default=false())  # so it is in no study
    sop_instance_uid: Mapped[str | None] = mapped_column(index=True)
    series_instance_uid: Mapped[str | None]
    study_instance_uid: Mapped[str | None]
    accession_number: Mapped[str | None]
    # A DICOM file that came before those three were kept, until a sweep has read them from the store.
    tags_unread: Mapped[bool] = mapped_column(default=False, server_default=false())
    camera: Mapped[str | None]
    refusal: Mapped[str | None]  # why a worker could not decode it
    taken_on: Mapped[date | None]  # as it was stated; for a retake, later than its study's date
    erased: Mapped[bool] = mapped_column(default=False)

    analyses: Mapped[list[Analysis]] = relationship(order_by=Analysis.id)
    jobs: Mapped[list[AnalysisJob]] = relationship(order_by=AnalysisJob.id)
    placement: Mapped["Placement | None"] = relationship(
        primaryjoin="and_(Placement.photograph_id == Photograph.id, Placement.replaced_at.is_(None))",
        viewonly=True,
    )


class Placement(Table):
    """Which study and eye a photograph belongs to. A change ends this row and adds another."""

    __tablename__ = "placements"
    __table_args__ = (
        Index(
            "uq_placements_current",
            "photograph_id",
            unique=True,
            sqlite_where=text("replaced_at IS NULL"),
            postgresql_where=text("replaced_at IS NULL"),
        ),
    )

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    eye: Mapped[Eye | None]  # none until someone states it or the picture shows it
    eye_source: Mapped[EyeSource | None]
    author_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # none for a worker
    replaced_at: Mapped[datetime | None]

    photograph: Mapped[Photograph] = relationship()
    study: Mapped["Study"] = relationship()


class Round(Table):
    """One pass through grading, pinned to the photographs and eyes that it saw."""

    __tablename__ = "rounds"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    number: Mapped[int]
    placement_ids: Mapped[list[int]]


class Study(Table):
    __tablename__ = "studies"
    __table_args__ = (
        UniqueConstraint("patient_id", "visit_date", "site_id"),
        Index(None, "outcome"),
        Index(None, "due_on", "id"),
        partial_index("state", where="state = 'analysing'"),
        partial_index("retake_of_id", where="retake_of_id IS NOT NULL"),
    )

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), index=True)
    patient_id: Mapped[int | None] = mapped_column(ForeignKey("patients.id"))  # none if unidentified
    visit_date: Mapped[date | None]
    state: Mapped[StudyState] = mapped_column(default="analysing")
    # `history` while all of its photographs came as that, and then it is never graded.
    purpose: Mapped[Purpose] = mapped_column(default="screening", server_default="screening")
    round_number: Mapped[int] = mapped_column(default=0)  # of the latest round; 0 before the first
    outcome: Mapped[Outcome | None]  # its latest decision's, to search and count by; only `decide` sets it
    due_on: Mapped[date | None]  # when its result makes the patient due again
    absent_eye: Mapped[Eye | None]  # as the clinic reported it; it counts only once a grader confirms it
    # For a visit that was a retake: the study that its photographs went to complete.
    retake_of_id: Mapped[int | None] = mapped_column(ForeignKey("studies.id"))
    stands_alone: Mapped[bool] = mapped_column(default=False)  # a manager said that it is no retake

    site: Mapped[Site] = relationship()
    patient: Mapped[Patient | None] = relationship()
    placements: Mapped[list[Placement]] = relationship(
        primaryjoin="and_(Placement.study_id == Study.id, Placement.replaced_at.is_(None))",
        order_by=Placement.photograph_id,
        viewonly=True,
    )
