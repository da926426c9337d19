"""When a result makes its patient due again, and the notes that bear on inviting them."""

import calendar
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.database import now
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import RecallInterval, RecallNote
from rimscreen.records.tables.studies import Study

DEFAULT_MONTHS = 24
UNRESOLVED_MONTHS = 12  # after a referral or a recall that came to nothing


def interval(db: Session) -> int:
    latest = sa.select(RecallInterval.months).order_by(RecallInterval.id.desc()).limit(1)
    return db.scalar(latest) or DEFAULT_MONTHS


def months_after(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def set_due(db: Session, study: Study, review_months: int | None, referral: FollowUp | None = None) -> None:
    """Every result has a date, so that nobody is lost when their referral or recall ends."""
    day, months = study.visit_date or zone.day_of(study.created_at), interval(db)
    if referral and referral.state == "attended" and referral.attended_on:
        day, review_months = referral.attended_on, None
    elif referral or study.outcome != "no_refer":
        months = min(months, UNRESOLVED_MONTHS)
    study.due_on = months_after(day, min(months, review_months or months)) if study.outcome else None


def add_note(db: Session, user: User, note: RecallNote) -> None:
    note.author_id = user.id
    db.add(note)
    db.flush()
    record(db, user, "recall_noted", patient_id=note.patient_id, note_id=note.id)


def undo_note(db: Session, user: User, note: RecallNote) -> None:
    note.undone_at = now()
    record(db, user, "recall_note_undone", patient_id=note.patient_id, note_id=note.id)


def heed_step(db: Session, user: User, follow_up: FollowUp, step: str, reason: str | None, day: date) -> None:
    """Why a person closed a referral or a recall may be true of the patient too, until they reopen it.

    Call it before the step is added.
    """
    patient_id = db.get_one(Study, follow_up.study_id).patient_id
    if step == "closed" and reason in ("died", "moved_away", "under_care") and patient_id:
        note = RecallNote(patient_id=patient_id, circumstance=reason, day=day, follow_up_id=follow_up.id)
        add_note(db, user, note)
    elif step == "reopened":
        steps = sa.select(FollowUpStep.reason).filter_by(follow_up_id=follow_up.id)
        taken_back = steps.order_by(FollowUpStep.id.desc()).limit(1).scalar_subquery()
        made = sa.select(RecallNote).filter_by(
            follow_up_id=follow_up.id, circumstance=taken_back, undone_at=None
        )
        for note in db.scalars(made):
            undo_note(db, user, note)


def notes_in_force(name: str, *which: sa.ColumnElement[bool]) -> sa.CTE:
    """Each once for every record of its patient, merged or kept, as `patient_id`."""
    said = (RecallNote.id, RecallNote.circumstance, RecallNote.day, RecallNote.until)
    own = sa.select(*said, RecallNote.patient_id).where(RecallNote.undone_at.is_(None), *which)
    notes, merged = own.cte(name, recursive=True), aliased(Patient)
    is_theirs = merged.id == notes.c.patient_id
    touches = (is_theirs & merged.merged_into_id.is_not(None)) | (merged.merged_into_id == notes.c.patient_id)
    other_id = sa.case((is_theirs, merged.merged_into_id), else_=merged.id)
    onward = sa.select(notes.c.id, notes.c.circumstance, notes.c.day, notes.c.until, other_id)
    return notes.union(onward.join_from(notes, merged, touches))


DEATHS = notes_in_force("deaths", RecallNote.circumstance == "died")


def has_died(patient_id: sa.SQLColumnExpression[int | None]) -> sa.ColumnElement[bool]:
    return patient_id.in_(sa.select(DEATHS.c.patient_id))
