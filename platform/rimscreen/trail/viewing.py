"""Reading the audit trail, which is itself recorded there."""

from collections.abc import Iterator

import sqlalchemy as sa
from pydantic import BaseModel, Field

from rimscreen.accounts.queries import get_user
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.core.programme import Programme
from rimscreen.records.register import survivors
from rimscreen.records.tables.patients import Patient
from rimscreen.trail import sweeps
from rimscreen.trail.presenters import EventView, present_events
from rimscreen.trail.search import EventSearch, find_events, patients_sought
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import PatientView


class EventList(BaseModel):
    events: list[EventView]
    patients: list[PatientView] = Field(description="Whose trail it is, in a search by patient.")
    next: int | None


def view_events(programme: Programme, user: User, search: EventSearch) -> EventList:
    return next(_pages(programme, user, search, "trail_searched"))


def export_events(programme: Programme, user: User, search: EventSearch) -> Iterator[list[EventView]]:
    """Every event that fits, a page at a time."""
    whole = search.model_copy(update={"after": None, "limit": 1000})
    return (page.events for page in _pages(programme, user, whole, "trail_exported"))


def _pages(programme: Programme, user: User, search: EventSearch, kind: EventKind) -> Iterator[EventList]:
    sweeps.sweep(programme, seconds=0)  # an event can be found once it is sealed
    with showing(programme, user) as db:
        patient_ids = patients_sought(db, user, search)
        page = find_events(db, user, search, patient_ids)
        asked = search.model_dump(mode="json", include={"first_date", "last_date"}, exclude_none=True)
        if search.user:
            asked["user_id"] = get_user(db, search.user).id
        whose = sa.select(Patient).where(Patient.id.in_(patient_ids or []), Patient.erased_at.is_(None))
        patients = [
            PatientView.model_validate(one)
            for one in survivors(db, db.scalars(whose.order_by(Patient.id)).all())
        ]
        note_view(db, kind, None, patient_ids=patient_ids or [], **asked)
        events = present_events(db, user, page.rows)
    yield EventList(events=events, patients=patients, next=page.next)
    while page.next:
        with showing(programme, user) as db:
            page = find_events(db, user, search.model_copy(update={"after": page.next}), patient_ids)
            events = present_events(db, user, page.rows)
        yield EventList(events=events, patients=patients, next=page.next)
