"""Who is due again, as a list and for one patient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.core import zone
from rimscreen.core.programme import Programme
from rimscreen.follow_up import due, recall_notes
from rimscreen.follow_up.due import Standing
from rimscreen.records import routine
from rimscreen.records.results import Result, results_of
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import Circumstance, RecallNote
from rimscreen.records.tables.studies import Study
from rimscreen.settling import queries
from rimscreen.views.shown import note_view, showing

AHEAD = timedelta(days=60)
ROWS_AT_ONCE = 1000

Why = Literal["routine", "early_review", "after_eye_clinic", "after_referral", "after_ungradable"]
WHYS: dict[Why, str] = {
    "routine": "Routine",
    "early_review": "Early review",
    "after_eye_clinic": "Seen at the eye clinic",
    "after_referral": "Referred, but never seen",
    "after_ungradable": "Ungradable last time",
}
CIRCUMSTANCES: dict[Circumstance, str] = {
    "did_not_attend": "Did not attend",
    "opted_out": "Opted out",
    "moved_away": "Moved away",
    "under_care": "Under the eye clinic",
    "discharged": "Discharged by the eye clinic",
    "died": "Died",
}
_MISSED = routine.notes_in_force("missed", RecallNote.circumstance == "did_not_attend")


class DueFilter(BaseModel):
    site: str | None = Field(None, description="Where the patient was last screened.")
    by: date | None = Field(None, description="Those due by this day; 60 days from today by default.")


class DueWindow(DueFilter):
    after: str | None = Field(
        None, pattern=r"^[1-9]\d{0,5}-\d{1,9}$", description="The page before's `next`."
    )
    limit: int = Field(50, ge=1, le=1000)


class DueRow(BaseModel):
    patient_number: int
    patient_id: str
    name: str | None
    birth_date: date | None
    address: str | None
    language: str | None
    doctor: str | None
    site: str
    study_id: int
    last_visit: date | None
    due_on: date
    overdue: bool
    why: Why
    missed: int = Field(description="Appointments not attended since that visit.")
    last_missed: date | None


class DueList(BaseModel):
    by: date
    count: int
    overdue: int
    rows: list[DueRow] = Field(description="The longest overdue first.")
    next: str | None


class NoteView(BaseModel):
    id: int
    created_at: datetime
    author: str | None
    circumstance: Circumstance
    day: date
    until: date | None
    note: str | None
    undone_at: datetime | None


class RecallView(BaseModel):
    standing: Standing | None = Field(description="None for someone who has not been screened.")
    due_on: date | None = Field(description="Only while the standing is `due`.")
    why: Why | None
    notes: list[NoteView]


def view_due(programme: Programme, user: User, window: DueWindow) -> DueList:
    with showing(programme, user) as db:
        late = sa.func.count().filter(Study.due_on < zone.today())
        counts = sa.select(sa.func.count(Study.id), late).where(_listed(db, user, window))
        count, overdue = db.execute(counts).one()
        rows, following = _page(db, user, window)
        return DueList(by=_horizon(window), count=count, overdue=overdue, rows=rows, next=following)


def export_due(programme: Programme, user: User, asked: DueFilter) -> Iterator[list[DueRow]]:
    """Those who were on the list when it began, a page at a time."""
    with programme.database.read() as db:
        ids = db.scalars(_in_order(db, user, asked)).all()
    for start in range(0, len(ids), ROWS_AT_ONCE):
        with showing(programme, user) as db:
            rows = _present_rows(db, ids[start : start + ROWS_AT_ONCE], "due_exported")
        yield rows


def view_recall(programme: Programme, user: User, number: int) -> RecallView:
    with showing(programme, user) as db:
        patient = queries.get(db, user, Patient, number)
        note_view(db, "patient_viewed", patient_id=patient.id)
        return present_recall(db, patient)


def present_recall(db: Session, patient: Patient) -> RecallView:
    notes = [present_note(one) for one in recall_notes.notes_of(db, patient)]
    view = RecallView(standing=None, due_on=None, why=None, notes=notes)
    latest = sa.select(Study, due.standing(patient.id)).where(
        Study.patient_id == patient.id, due.is_latest_visit()
    )
    if found := db.execute(latest.order_by(Study.id.desc())).first():
        study, view.standing = found
        if view.standing == "due":
            view.due_on, view.why = study.due_on, _why(results_of(db, [study])[study.id])
    return view


def present_note(note: RecallNote) -> NoteView:
    said = {name: getattr(note, name) for name in NoteView.model_fields}
    return NoteView.model_validate(said | {"author": note.author.shown_name if note.author else None})


def _horizon(asked: DueFilter) -> date:
    return asked.by or zone.today() + AHEAD


def _listed(db: Session, user: User, asked: DueFilter) -> sa.ColumnElement[bool]:
    at = (
        Study.site_id == site_for(db, user, asked.site).id if asked.site else at_sites_of(user, Study.site_id)
    )
    return (Study.due_on <= _horizon(asked)) & at & due.is_due()


def _in_order(db: Session, user: User, asked: DueFilter) -> sa.Select[int, date | None]:
    return sa.select(Study.id, Study.due_on).where(_listed(db, user, asked)).order_by(Study.due_on, Study.id)


def _page(db: Session, user: User, window: DueWindow) -> tuple[list[DueRow], str | None]:
    query = _in_order(db, user, window)
    if window.after:
        ordinal, last_id = map(int, window.after.split("-"))
        query = query.where(sa.tuple_(Study.due_on, Study.id) > (date.fromordinal(ordinal), last_id))
    found = db.execute(query.limit(window.limit + 1)).all()
    page = found[: window.limit]
    following = f"{page[-1].due_on.toordinal()}-{page[-1].id}" if len(found) > len(page) else None
    return _present_rows(db, [one.id for one in page], "due_listed"), following


def _present_rows(db: Session, ids: Sequence[int], kind: EventKind) -> list[DueRow]:
    """But for any that has been erased, or has lost its result, since it was chosen."""
    chosen = sa.select(Study).where(Study.id.in_(ids), Study.due_on.is_not(None), Study.state != "erased")
    chosen = chosen.options(joinedload(Study.patient), joinedload(Study.site))
    studies = db.scalars(chosen.order_by(Study.due_on, Study.id)).all()
    if studies:
        note_view(db, kind, None, study_ids=[study.id for study in studies])
    results, missed, today = results_of(db, studies), defaultdict(list), zone.today()
    theirs = _MISSED.c.patient_id.in_([study.patient_id for study in studies])
    for patient_id, day in db.execute(sa.select(_MISSED.c.patient_id, _MISSED.c.day).where(theirs)):
        missed[patient_id].append(day)
    rows = []
    for study in studies:
        patient = study.patient
        assert patient and study.due_on
        days = [day for day in missed[patient.id] if day >= (study.visit_date or day)]
        rows.append(
            DueRow(
                patient_number=patient.id,
                patient_id=patient.identifier,
                name=patient.name,
                birth_date=patient.birth_date,
                address=patient.address,
                language=patient.language,
                doctor=patient.doctor,
                site=study.site.name,
                study_id=study.id,
                last_visit=study.visit_date,
                due_on=study.due_on,
                overdue=study.due_on < today,
                why=_why(results[study.id]),
                missed=len(days),
                last_missed=max(days, default=None),
            )
        )
    return rows


def _why(result: Result) -> Why:
    if result.referral:
        return "after_eye_clinic" if result.referral.state == "attended" else "after_referral"
    if result.outcome == "ungradable":
        return "after_ungradable"
    return "early_review" if result.decision and result.decision.review_months else "routine"
