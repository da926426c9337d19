from collections.abc import Sequence
from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_see_scores
from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging, page_of
from rimscreen.intake import limits, queries
from rimscreen.pathway import analysis_jobs
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Batch, Line, LineKind, LineStatus
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EYES, Placement, Purpose, Study
from rimscreen.views.photographs import PhotographView, present_photograph
from rimscreen_models.limits import MAX_BYTES
from rimscreen_models.results import Eye


class BatchView(BaseModel):
    id: int
    site: str
    uploader: str = Field(description="A user's name, or a source's.")
    source_id: int | None
    purpose: Purpose
    created_at: datetime
    closed: bool
    cancelled: bool
    finished: bool = Field(description="It is closed, nothing is pending, and its studies can be graded.")
    max_bytes: int = Field(MAX_BYTES, description="The largest file that it takes.")
    max_archive_bytes: int = limits.MAX_ARCHIVE_BYTES
    received: int = Field(0, description="The sum of the next five.")
    accepted: int = 0
    duplicate: int = 0
    refused: int = 0
    held: int = 0
    skipped: int = 0
    pending: int = Field(0, description="Accepted and duplicate files that await an analysis.")
    failed: int = Field(0, description="Those whose analysis failed or was cancelled.")
    seconds_left: int | None = Field(None, description="At the workers' present pace. Not given in lists.")


class LineView(BaseModel):
    id: int
    key: str | None = Field(description="Its Idempotency-Key; in a ZIP, the ZIP's, a slash and a number.")
    file: str
    kind: LineKind
    status: LineStatus
    reason: str | None
    waits: bool = Field(description="It is held, or repeats a file that is.")
    erased: bool = Field(description="Its patient was erased, or it was deleted. Its name is not kept.")
    patient_id: str | None = Field(None, description="Whose study it is in; else whom it was said to show.")
    visit_date: date | None = None
    photograph: PhotographView | None = Field(None, description="For a duplicate, the original.")


class LinePaging(Paging):
    status: LineStatus | None = None


class Receipt(BaseModel):
    lines: list[LineView]
    next: int | None


class Retake(BaseModel):
    study_id: int
    patient_id: str | None
    visit_date: date | None
    eye: Eye | None
    file: str | None = Field(description="None if the eye has no photograph.")
    reason: str
    export_again: bool = Field(description="The fault is the export's, so no new photograph is needed.")


class Absence(BaseModel):
    study_id: int
    patient_id: str
    visit_date: date | None
    eye: Eye


class Retakes(BaseModel):
    retakes: list[Retake]
    absent: list[Absence] = Field(description="The eyes that were reported lost or prosthetic instead.")
    next: int | None


class MissingFile(BaseModel):
    row: int
    file: str
    patient_id: str | None
    visit_date: date | None
    eye: Eye | None


class MissingFiles(BaseModel):
    missing: list[MissingFile]
    next: int | None


def present_batches(db: Session, batches: Sequence[Batch]) -> list[BatchView]:
    counts = queries.count_lines(db, batches)
    return [
        BatchView(
            id=batch.id,
            site=batch.site.name,
            uploader=sender.name if (sender := batch.source or batch.uploader) else "",
            source_id=batch.source_id,
            purpose=batch.purpose,
            created_at=batch.created_at,
            closed=batch.closed_at is not None,
            cancelled=batch.cancelled,
            finished=bool(batch.closed_at) and batch.released_to is None and not counts[batch.id]["pending"],
            **counts[batch.id],
        )
        for batch in batches
    ]


def present_batch(db: Session, user: User, batch: Batch) -> BatchView:
    (view,) = present_batches(db, [batch])
    if view.pending:
        view.seconds_left = analysis_jobs.seconds_left(
            db, AnalysisJob.photograph_id.in_(queries.photographs_of(user, batch))
        )
    return view


def present_line(line: Line) -> LineView:
    return LineView(
        id=line.id,
        key=line.key,
        file=line.file,
        kind=line.kind,
        status=line.status,
        reason=line.reason,
        waits=line.status == "held" or line.reason_code == "still_held",
        erased=line.erased,
        patient_id=line.patient_identifier,
    )


def present_receipt(
    db: Session, user: User, batch: Batch, paging: LinePaging, *, scores: bool = True
) -> Receipt:
    query = queries.lines_of(user, batch).where(Line.status == paging.status if paging.status else sa.true())
    page = page_of(db, query, paging, newest_first=False)
    visits = {
        photograph_id: (identifier, visit_date)
        for photograph_id, identifier, visit_date in db.execute(
            sa.select(Placement.photograph_id, Patient.identifier, Study.visit_date)
            .join(Study, Study.id == Placement.study_id)
            .outerjoin(Study.patient)
            .where(Placement.photograph_id.in_([line.photograph_id for line in page.rows]))
            .where(Placement.replaced_at.is_(None))
        )
    }
    views = [present_line(line) for line in page.rows]
    for line, view in zip(page.rows, views, strict=True):
        if line.photograph and not line.photograph.erased:
            shown = scores and may_see_scores(user)
            view.photograph = present_photograph(line.photograph, scores=shown)
            view.patient_id, view.visit_date = visits.get(line.photograph.id, (view.patient_id, None))
    return Receipt(lines=views, next=page.next)


def present_retakes(db: Session, user: User, batch: Batch, paging: Paging) -> Retakes:
    page = page_of(db, queries.studies_to_retake(user, batch), paging, newest_first=False)
    tries = queries.tries_in(db, [study.id for study in page.rows])
    names = queries.file_names(db, [one.photograph_id for each in tries.values() for one in each])
    retakes = [
        retake
        for study in page.rows
        if study.outcome != "no_refer"
        for retake in _retakes_in(study, tries[study.id], names)
        if retake.file or batch.closed_at  # while files are still coming, a missing eye may be the next one
    ]
    absent = [
        Absence(
            study_id=one.id, patient_id=one.patient.identifier, visit_date=one.visit_date, eye=one.absent_eye
        )
        for one in page.rows
        if one.patient and one.absent_eye
    ]
    return Retakes(retakes=retakes, absent=absent, next=page.next)


def present_missing(db: Session, user: User, batch: Batch, paging: Paging) -> MissingFiles:
    page = page_of(db, queries.rows_without_files(user, batch), paging, newest_first=False)
    missing = [
        MissingFile(
            row=row.number,
            file=row.file,
            patient_id=row.patient_identifier,
            visit_date=row.visit_date,
            eye=row.eye,
        )
        for row in page.rows
    ]
    return MissingFiles(missing=missing, next=page.next)


def _retakes_in(study: Study, tries: list[queries.Try], names: dict[int | None, str]) -> list[Retake]:
    by_eye: dict[Eye | None, list[queries.Try]] = {one.eye: [one] for one in tries}
    if study.patient:
        by_eye = {
            eye: [one for one in tries if one.eye in (eye, None)] for eye in EYES if eye != study.absent_eye
        }
    return [
        Retake(
            study_id=study.id,
            patient_id=study.patient.identifier if study.patient else None,
            visit_date=study.visit_date,
            eye=eye,
            file=names.get(its_own[-1].photograph_id) if its_own else None,
            reason=(its_own[-1].reason if its_own else None) or "There is no photograph of this eye.",
            # A picture of both eyes is filed under one, and holds the other too.
            export_again=any(one.export_fault for one in its_own)
            or any(one.export_fault == "several" for one in tries),
        )
        for eye, its_own in by_eye.items()
        if all(one.status == "ungradable" for one in its_own)
    ]
