"""What people record about routine recall: the programme's interval, and a patient's circumstances."""

from datetime import date, timedelta

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core import formats, zone
from rimscreen.core.database import Database
from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.follow_up import due
from rimscreen.records import register, routine
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import Circumstance, RecallInterval, RecallNote
from rimscreen.records.tables.studies import Study
from rimscreen.settling import queries

FURTHEST = timedelta(days=3660)
STUDIES_A_TURN = 2000  # on SQLite, a turn shuts out all other writers


class NewNote(Entry):
    circumstance: Circumstance
    day: date | None = Field(None, description="When it happened; today by default.")
    until: date | None = Field(None, description="The patient is not invited before this day.")
    note: str | None = Field(None, max_length=MAX_TEXT)


class Interval(Entry):
    months: int = Field(ge=3, le=120, description="From one routine visit to the next.")


class NewInterval(Interval):
    for_all: bool = Field(False, description="Also move the dates of the passes that were already given.")


def notes_of(db: Session, patient: Patient) -> list[RecallNote]:
    """With those of the records that were merged into theirs."""
    theirs = RecallNote.patient_id.in_([one.id for one in register.with_merged(db, patient)])
    return list(db.scalars(sa.select(RecallNote).where(theirs).order_by(RecallNote.id)))


def add_note(db: Session, user: User, number: int, new: NewNote) -> RecallNote:
    """A repeat gives the first."""
    patient = queries.get(db, user, Patient, number)
    register.lock_patient(db, patient)
    said = {"circumstance": new.circumstance, "day": new.day or zone.today(), "until": new.until}
    note = RecallNote(patient_id=patient.id, note=new.note or None, **said)
    standing = [one for one in notes_of(db, patient) if one.undone_at is None]
    for one in standing:
        if all(getattr(one, name) == getattr(note, name) for name in (*said, "note")):
            return one
    if any(one.circumstance == "died" for one in standing):
        raise Conflict("The patient is recorded as having died. Undo that first, if it is wrong.")
    _check(db, note)
    routine.add_note(db, user, note)
    return note


def _check(db: Session, note: RecallNote) -> None:
    if note.day > zone.today():
        raise Problem("The day is in the future. Record it once it has happened.")
    visit = db.scalar(
        sa.select(Study.visit_date).filter_by(patient_id=note.patient_id).where(due.is_latest_visit())
    )
    if visit and note.day < visit:
        raise Problem(f"The patient came on {formats.day(visit)}, after that day.")
    if note.until and note.circumstance == "died":
        raise Problem("Someone who has died is never invited again. Leave that day empty.")
    if note.until and not note.day < note.until <= zone.today() + FURTHEST:
        raise Problem("The day to invite them again must be a later one, within ten years.")


def undo_note(db: Session, user: User, number: int, note_id: int) -> None:
    patient = queries.get(db, user, Patient, number)
    register.lock_patient(db, patient)
    note = next((one for one in notes_of(db, patient) if one.id == note_id), None)
    if note is None:
        raise NotFound("There is no such note.")
    if note.undone_at is None:
        routine.undo_note(db, user, note)


def interval_facts(months: int) -> Facts:
    return {"the interval": formats.counted(months, "month")}


def set_interval(database: Database, user: User, new: NewInterval, seen: Facts | None = None) -> None:
    with database.write() as db:
        lock_settings(db)
        require_unchanged(seen, interval_facts(routine.interval(db)))
        db.add(RecallInterval(months=new.months))
        record(db, user, "recall_interval_changed", None, **new.model_dump())
    after = 0 if new.for_all else None
    while after is not None:
        with database.write(bulk=True) as db:
            after = _move_dates(db, new.months, after)


def _move_dates(db: Session, months: int, after: int) -> int | None:
    """Of the next passes. Returns the last one's id, or none at the end."""
    referred = sa.exists().where(
        FollowUp.study_id == Study.id, FollowUp.ended_at.is_(None), FollowUp.track == "referral"
    )
    early = sa.select(Decision.review_months).filter_by(study_id=Study.id).order_by(Decision.id.desc())
    passes = (
        sa.select(Study.id, Study.visit_date, early.limit(1).scalar_subquery())
        .where(Study.id > after, Study.outcome == "no_refer", Study.visit_date.is_not(None), ~referred)
        .order_by(Study.id)
        .limit(STUDIES_A_TURN)
    )
    moved = [
        {"id": study_id, "due_on": routine.months_after(day, min(months, review_months or months))}
        for study_id, day, review_months in db.execute(passes.with_for_update(key_share=True, of=Study))
        if day
    ]
    if not moved:
        return None
    db.execute(sa.update(Study), moved)
    return moved[-1]["id"]  # type: ignore[return-value]
