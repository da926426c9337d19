"""Erasing the patients whose records are past the retention period.

Nobody is erased until an admin has seen the list and confirmed it. A sweep then takes them one by one, and
looks at each again first.
"""

import hashlib
import time
from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import record
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import Site, User
from rimscreen.core import zone
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import Diagnosis, FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.intake import Line, ManifestRow
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.retention import Expiry, RetentionPeriod
from rimscreen.records.tables.routine import RecallNote
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import erasure
from rimscreen.views.shown import note_view, showing

SECONDS_A_SWEEP = 0.5  # an erasure shuts out every other writer


class NewPeriod(Entry):
    years: int | None = Field(ge=1, le=100, description="Null keeps every record for good.")


class RetentionOrder(Entry):
    count: int = Field(ge=1, description="How many patients are to be erased, as the preview says.")
    digest: str = Field(description="The preview's.")


class ExpiredRow(BaseModel):
    patient_number: int
    patient_id: str
    name: str | None
    site: str
    last_visit: date | None
    refused: bool = Field(description="An earlier try met something that must first be settled.")


class RetentionPreview(BaseModel):
    years: int | None
    before: date | None = Field(None, description="Nothing has happened in these records since this day.")
    count: int = 0
    digest: str = ""
    still_waiting: int = Field(0, description="Past the period, but kept since something is still owed.")
    under_way: int = Field(0, description="Confirmed, and not yet erased.")
    rows: list[ExpiredRow] = []
    next: int | None = None


def period_of(db: Session) -> int | None:
    return db.scalar(sa.select(RetentionPeriod.years).order_by(RetentionPeriod.id.desc()).limit(1))


def period_facts(years: int | None) -> Facts:
    return {"the period in years": str(years or "none")}


def set_period(db: Session, user: User, new: NewPeriod, seen: Facts | None = None) -> None:
    """It also calls off any erasures that still wait."""
    require_unchanged(seen, period_facts(period_of(db)))
    db.execute(sa.delete(Expiry))
    db.add(RetentionPeriod(years=new.years))
    record(db, user, "retention_set", years=new.years)


def view_preview(programme: Programme, user: User, paging: Paging) -> RetentionPreview:
    with showing(programme, user) as db:
        if not (years := period_of(db)):
            return RetentionPreview(years=None)
        before = _years_ago(years)
        ids = _to_confirm(db, before)
        rest = [one for one in ids if one > (paging.after or 0)]
        page = rest[: paging.limit]
        visited = sa.select(sa.func.max(Study.visit_date)).filter_by(patient_id=Patient.id).scalar_subquery()
        tried = sa.exists().where(Expiry.patient_id == Patient.id)
        query = sa.select(Patient.id, Patient.identifier, Patient.name, Site.name, visited, tried).join(Site)
        rows = db.execute(query.where(Patient.id.in_(page)).order_by(Patient.id))
        if page:
            note_view(db, "retention_previewed", patient_ids=page)
        return RetentionPreview(
            years=years,
            before=before,
            count=len(ids),
            digest=_digest(ids),
            still_waiting=db.scalars(
                sa.select(sa.func.count(Patient.id)).where(_past(before), _waits())
            ).one(),
            under_way=db.scalars(sa.select(sa.func.count(Expiry.id)).where(~Expiry.refused)).one(),
            rows=[ExpiredRow(**dict(zip(ExpiredRow.model_fields, row, strict=True))) for row in rows],
            next=page[-1] if len(rest) > len(page) else None,
        )


def confirm(programme: Programme, user: User, order: RetentionOrder) -> None:
    with programme.database.write(alone=True) as db:
        years = period_of(db)
        ids = _to_confirm(db, _years_ago(years)) if years else []
        if order.digest != _digest(ids):
            raise Conflict("The list has changed. Look at it again. Nobody was erased.", code="stale_page")
        if order.count != len(ids):
            raise Conflict("That is not the number of patients on the list. Nobody was erased.")
        db.execute(sa.delete(Expiry).where(Expiry.refused))
        db.execute(sa.insert(Expiry), [{"patient_id": one, "author_id": user.id} for one in ids])
        record(db, user, "retention_applied", years=years, patients=len(ids))


def sweep(programme: Programme) -> None:
    database, deadline = programme.database, time.monotonic() + SECONDS_A_SWEEP
    waiting = sa.select(Expiry.id).where(~Expiry.refused).order_by(Expiry.id).limit(100)
    with database.read() as db:
        ids = db.scalars(waiting).all()
    for expiry_id in ids:
        try:
            with database.write(alone=True) as db:
                _carry_out(db, expiry_id)
        except Conflict:
            with database.write() as db:
                db.execute(sa.update(Expiry).filter_by(id=expiry_id).values(refused=True))
        if time.monotonic() > deadline:
            return


def _carry_out(db: Session, expiry_id: int) -> None:
    if not (expiry := db.get(Expiry, expiry_id)):  # another sweeper was first
        return
    db.delete(expiry)
    if years := period_of(db):
        still = sa.select(Patient).filter_by(id=expiry.patient_id).where(_past(_years_ago(years)), ~_waits())
        if patient := db.scalar(still):
            erasure.erase(db, expiry.author, patient)


def _years_ago(years: int) -> date:
    today = zone.today()
    return date(today.year - years, today.month, 28 if (today.month, today.day) == (2, 29) else today.day)


def _to_confirm(db: Session, before: date) -> Sequence[int]:
    confirmed = sa.exists().where(Expiry.patient_id == Patient.id, ~Expiry.refused)
    return db.scalars(
        sa.select(Patient.id).where(_past(before), ~_waits(), ~confirmed).order_by(Patient.id)
    ).all()


def _digest(ids: Sequence[int]) -> str:
    return hashlib.sha256(repr(list(ids)).encode()).hexdigest()


def _studies() -> sa.Select[int]:
    return sa.select(Study.id).where(Study.patient_id == Patient.id).correlate(Patient)


def _naming(said: type[Line | ManifestRow]) -> sa.Select[int]:
    """By their id, or that of a record which was merged into theirs."""
    record = aliased(Patient)
    named = sa.select(said.id).join(record, record.key == said.patient_key)
    theirs = (record.id == Patient.id) | (record.merged_into_id == Patient.id)
    return named.where(theirs, said.site_id.in_(sites_sharing(record.site_id))).correlate(Patient)


def _past(before: date) -> sa.ColumnElement[bool]:
    """Nothing has happened since that day, nor was due to. An upload counts, whatever date it was given."""
    since, merged = zone.start_of(before), aliased(Patient)
    recent = [
        _studies().where(
            (Study.visit_date >= before) | (Study.due_on >= before) | (Study.created_at >= since)
        ),
        _studies().join(Placement).join(Photograph).where(Photograph.created_at >= since),
        _studies().join(Decision).where(Decision.created_at >= since),
        _studies().join(FollowUp).join(FollowUpStep).where(FollowUpStep.created_at >= since),
        _studies().join(FollowUp).join(Diagnosis).where(Diagnosis.created_at >= since),
        _studies().join(Examination).where(Examination.created_at >= since),
        _studies().join(Letter).where(Letter.sent_at >= since),
        # They came back, though no photograph of it was accepted.
        *(_naming(said).where(said.created_at >= since) for said in (Line, ManifestRow)),
        sa.select(RecallNote.id)
        .where(RecallNote.patient_id == Patient.id)
        .where((RecallNote.created_at >= since) | (RecallNote.until >= before)),
        sa.select(merged.id).where(merged.merged_into_id == Patient.id, merged.created_at >= since),
    ]
    whole = Patient.erased_at.is_(None) & Patient.merged_into_id.is_(None)
    return sa.and_(whole, Patient.created_at < since, *(~one.exists() for one in recent))


def _waits() -> sa.ColumnElement[bool]:
    """For a referral, a recall, a result or a senior."""
    awaited, merged = FollowUp.state.in_(["open", "booked", "sent", "to_tell"]), aliased(Patient)
    left_behind = sa.select(Study.id).join(merged, merged.id == Study.patient_id)
    owed = [
        _studies().join(FollowUp).where(awaited),
        left_behind.join(FollowUp, FollowUp.study_id == Study.id).where(
            merged.merged_into_id == Patient.id, awaited
        ),
        _studies().where(Study.state == "analysing"),
        _studies().join(Grading).where(Grading.waits),
        _studies().join(Flag).where(Flag.settled_at.is_(None)),
    ]
    return sa.or_(*(one.exists() for one in owed))
