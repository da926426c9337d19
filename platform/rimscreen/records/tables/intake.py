from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import Table, now, partial_index
from rimscreen.records.tables.patients import NamesPatient
from rimscreen.records.tables.sources import Source
from rimscreen.records.tables.studies import Photograph, Purpose
from rimscreen_models.results import Eye

DateOrder = Literal["day_first", "month_first"]
LineStatus = Literal["accepted", "duplicate", "refused", "held", "skipped"]
# A file that repeats one that is held; a held file, or its repeat, that a manager discarded.
ReasonCode = Literal["still_held", "discarded"]
LineKind = Literal["file", "archive", "manifest"]


class Batch(NamesPatient, Table):
    __tablename__ = "batches"
    __table_args__ = (Index(None, "source_id", "id"), partial_index("visit_id", where="visit_id IS NOT NULL"))

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), index=True)
    uploader_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # none for the DICOM listener
    source_id: Mapped[int | None] = mapped_column(ForeignKey("sources.id"))
    purpose: Mapped[Purpose] = mapped_column(default="screening", server_default="screening")
    # What the uploader said of every file in it, with the patient's id.
    visit_date: Mapped[date | None]
    pattern: Mapped[str | None]
    manifests: Mapped[int] = mapped_column(default=0)
    # By the uploader, so any among the files is not read.
    manifest_chosen: Mapped[bool] = mapped_column(server_default=false())
    received: Mapped[int] = mapped_column(default=0)
    active_at: Mapped[datetime] = mapped_column(default=now)
    closed_at: Mapped[datetime | None] = mapped_column(index=True)
    cancelled: Mapped[bool] = mapped_column(default=False)
    # Once closed, its studies are released a few at a time. This is the last one's id, until all are.
    released_to: Mapped[int | None] = mapped_column(index=True)
    visit_id: Mapped[int | None]  # the study of the chair-side visit that it belongs to

    site: Mapped[Site] = relationship()
    uploader: Mapped[User | None] = relationship()
    source: Mapped[Source | None] = relationship()


NOT_SCREENING = select(Batch.id).where(Batch.purpose != "screening").correlate(None)


class Line(NamesPatient, Table):
    """One file's line on its batch's receipt."""

    __tablename__ = "receipt_lines"
    __table_args__ = (
        Index(None, "batch_id", "id"),
        Index(None, "status", "id"),
        UniqueConstraint("batch_id", "key"),
    )

    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id"))
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))  # the batch's, unless a manifest names one
    key: Mapped[str | None]  # the sender's own, so that a request made twice makes one line
    file: Mapped[str]
    kind: Mapped[LineKind] = mapped_column(default="file")
    status: Mapped[LineStatus]
    reason: Mapped[str | None]  # for people to read
    reason_code: Mapped[ReasonCode | None]
    photograph_id: Mapped[int | None] = mapped_column(ForeignKey("photographs.id"), index=True)
    sha256: Mapped[str | None] = mapped_column(index=True)  # if it was stored
    fingerprint: Mapped[str | None]  # of its bytes and all that was said of it
    issuer: Mapped[str | None]  # of the patient id; none if the file was not read
    # A held file is stored, but is no photograph until a person settles it. This is its `Arrival`.
    held: Mapped[dict[str, Any] | None]
    erased: Mapped[bool] = mapped_column(default=False, server_default=false())  # or deleted, as a stray

    photograph: Mapped[Photograph | None] = relationship()


class ManifestRow(NamesPatient, Table):
    __tablename__ = "manifest_rows"
    __table_args__ = (Index(None, "batch_id", "base_name", "folder_name"), Index(None, "batch_id", "id"))

    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id"))
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))
    manifest_id: Mapped[int] = mapped_column(ForeignKey("receipt_lines.id"))
    number: Mapped[int]  # as a spreadsheet shows it
    file: Mapped[str]
    # The last two parts of `file`, in lower case, to look it up by.
    base_name: Mapped[str]
    folder_name: Mapped[str]
    patient_name: Mapped[str | None]
    birth_date: Mapped[date | None]
    visit_date: Mapped[date | None]
    eye: Mapped[Eye | None]
    camera: Mapped[str | None]
    extras: Mapped[dict[str, Any] | None]  # clinical data, and the patient's other details
    diagnosis: Mapped[bool | None]  # in a validation set: whether the eye has glaucoma
    fault: Mapped[str | None]  # why its file will be held
    # The file that came for it, and whether that was at the very path that the row gives.
    line_id: Mapped[int | None] = mapped_column(ForeignKey("receipt_lines.id"), index=True)
    exact: Mapped[bool] = mapped_column(default=False)
    erased: Mapped[bool] = mapped_column(default=False, server_default=false())

    line: Mapped[Line | None] = relationship(foreign_keys=line_id)


class ColumnAnswer(Table):
    """What an uploader said that each of a manifest's headings holds."""

    __tablename__ = "column_answers"

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    columns: Mapped[dict[str, Any]]


class DateSetting(Table):
    """How the programme reads 01/02/2024. The latest row holds."""

    __tablename__ = "date_settings"

    date_order: Mapped[DateOrder]
