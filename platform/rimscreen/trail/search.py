"""Finding events by patient, user and date. Every way in has an index that is in order of time."""

from datetime import date, datetime

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.queries import get_user, site_for, sites_of
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event, EventKind
from rimscreen.core.database import MAX_ID
from rimscreen.core.days import between
from rimscreen.core.paging import Page, Paging
from rimscreen.core.problems import Problem
from rimscreen.records.register import seen_by
from rimscreen.records.search import named_like
from rimscreen.records.tables.intake import Line, ManifestRow
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Placement, Study
from rimscreen.trail.tables import Mention

MOST_PATIENTS = 20

MomentColumn = sa.SQLColumnExpression[datetime]


class EventFilters(Paging):
    patient_number: int | None = Field(None, ge=1, le=MAX_ID, description="A study's `patient.id`.")
    study_id: int | None = Field(None, ge=1, le=MAX_ID)
    user: str | None = Field(None, max_length=200, description="What they did, and changes to their account.")
    kind: EventKind | None = None
    site: str | None = None
    first_date: date | None = Field(None, description="In the programme's time zone.")
    last_date: date | None = None


class EventSearch(EventFilters):
    patient: str | None = Field(None, max_length=200, description="A whole id, or words of a name.")


def patients_sought(db: Session, user: User, search: EventSearch) -> list[int] | None:
    """None if the search is not by patient. An id must be whole, or `106` would show the trail of `1060`."""
    here = sa.select(Patient.id).where(seen_by(user))
    if search.patient_number:
        return list(db.scalars(here.where(Patient.id == search.patient_number)))
    if not (text := (search.patient or "").strip()):
        return None
    found = db.scalars(here.where(Patient.key == key_of(text))).all()
    found = found or db.scalars(here.where(named_like(text)).limit(MOST_PATIENTS + 1)).all()
    if len(found) > MOST_PATIENTS:
        raise Problem(f"More than {MOST_PATIENTS} patients fit that. Give their id, or more of their name.")
    return list(found)


def find_events(db: Session, user: User, search: EventSearch, patient_ids: list[int] | None) -> Page[Event]:
    """Newest first."""
    site_ids = None if may_administer(user) else [site.id for site in sites_of(db, user)]
    if search.site:
        site_ids = [site_for(db, user, search.site).id]
    here = sa.true() if site_ids is None else Mention.site_id.in_(site_ids)
    last_seen = db.scalar(sa.select(Event.created_at).filter_by(id=search.after)) if search.after else None

    def newest(at: MomentColumn, event_id: sa.SQLColumnExpression[int]) -> sa.Select[datetime, int]:
        query = sa.select(at, event_id).where(between(at, search.first_date, search.last_date))
        if last_seen:
            query = query.where(at <= last_seen, (at < last_seen) | (event_id < search.after))
        return query.order_by(at.desc(), event_id.desc()).limit(search.limit + 1)

    def about(subjects: list[str]) -> sa.ColumnElement[bool]:
        return Event.id.in_(sa.select(Mention.event_id).where(Mention.subject.in_(subjects), here))

    events = newest(Event.created_at, Event.id)
    if search.kind:
        events = events.where(Event.kind == search.kind)
    if search.study_id:
        events = events.where(about([f"study {search.study_id}"]))
    if patient_ids is not None:
        events = events.where(about(_subjects_of(db, patient_ids)))
    by_subject = search.study_id or patient_ids is not None
    if site_ids is not None and not by_subject:
        events = events.where(sa.exists().where(Mention.event_id == Event.id, here))

    queries = [events]
    if search.user:
        user_id = get_user(db, search.user).id
        queries = [events.where(Event.actor_id == user_id), events.where(about([f"user {user_id}"]))]
    elif site_ids is not None and not (by_subject or search.kind):
        mentions = newest(Mention.created_at, Mention.event_id).distinct()
        queries = [mentions.where(Mention.site_id == site_id) for site_id in site_ids]
    keys = sorted({(at, event_id) for query in queries for at, event_id in db.execute(query)}, reverse=True)
    ids = [event_id for _, event_id in keys[: search.limit]]
    theirs = sa.select(Event).where(Event.id.in_(ids)).order_by(Event.created_at.desc(), Event.id.desc())
    return Page(db.scalars(theirs).all(), ids[-1] if len(keys) > len(ids) else None)


def _subjects_of(db: Session, patient_ids: list[int]) -> list[str]:
    """With the patients merged with them, their files, and every study that has held their photographs."""
    patients = {one.id: one for one in db.scalars(sa.select(Patient).where(Patient.id.in_(patient_ids)))}
    while kin := db.scalars(
        sa.select(Patient)
        .where(
            Patient.merged_into_id.in_(patients)
            | Patient.id.in_([p.merged_into_id for p in patients.values()])
        )
        .where(Patient.id.not_in(patients))
    ).all():
        patients |= {one.id: one for one in kin}
    studies = db.scalars(sa.select(Study.id).where(Study.patient_id.in_(patients))).all()
    photographs = db.scalars(sa.select(Placement.photograph_id).where(Placement.study_id.in_(studies))).all()
    homes = db.scalars(sa.select(Placement.study_id).where(Placement.photograph_id.in_(photographs))).all()

    def name_them(said: type[Line | ManifestRow]) -> sa.ColumnElement[bool]:
        each = (
            (said.patient_key == p.key) & said.site_id.in_(sites_sharing(p.site_id))
            for p in patients.values()
        )
        return sa.or_(sa.false(), *each)

    files = [
        sa.select(Line.id, Line.batch_id).where(name_them(Line) | Line.photograph_id.in_(photographs)),
        sa.select(ManifestRow.id, ManifestRow.batch_id).where(name_them(ManifestRow)),
    ]
    lines, rows = (db.execute(query).all() for query in files)
    ids = {
        "patient": list(patients),
        "study": [*studies, *homes],
        "photograph": photographs,
        "line": [line.id for line in lines],
        "row": [row.id for row in rows],
        "batch": [one.batch_id for one in (*lines, *rows)],
    }
    return [f"{kind} {number}" for kind, numbers in ids.items() for number in set(numbers)]
