from collections.abc import Iterator
from itertools import chain

from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_audit
from rimscreen.accounts.queries import get_user
from rimscreen.audit.tables import EventKind
from rimscreen.trail import sweeps
from rimscreen.trail.presenters import EventView, present_events
from rimscreen.trail.search import Filters, Search, find_events, patients_sought
from rimscreen.views import shown
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, csv_download

blueprint = APIBlueprint("audit_api", __name__, tag="Audit")


class EventList(BaseModel):
    events: list[EventView]
    next: int | None


def view_events(search: Search) -> EventList:
    return next(_pages(search, "trail_searched"))


def download(search: Search) -> Response:
    pages = _pages(search.model_copy(update={"after": None, "limit": 1000}), "trail_exported")
    first = next(pages)  # now, so that a fault is an error and not a short file
    return csv_download("audit", EventView, (page.events for page in chain([first], pages)))


def _pages(search: Search, kind: EventKind) -> Iterator[EventList]:
    user = current.user()
    sweeps.sweep(current.programme(), seconds=0)  # an event can be found once it is sealed
    patient_ids = patients_sought(current.reader(), user, search)
    page = find_events(current.reader(), user, search, patient_ids)
    asked = search.model_dump(mode="json", include={"first_date", "last_date"}, exclude_none=True)
    if search.user:
        asked["user_id"] = get_user(current.reader(), search.user).id
    current.record_view(kind, None, patient_ids=patient_ids or [], **asked)
    while True:
        events = present_events(current.reader(), user, page.rows)
        shown.save(current.programme().database, current.reader(), user)  # a download outlasts its request
        yield EventList(events=events, next=page.next)
        if page.next is None:
            return
        page = find_events(
            current.reader(), user, search.model_copy(update={"after": page.next}), patient_ids
        )


@blueprint.get("/audit")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(EventList)
@requires(may_audit)
def list_events(filters: Filters) -> EventList:
    """List the audit trail's events at your sites, newest first."""
    return view_events(Search(**dict(filters)))


@blueprint.post("/audit/search")
@blueprint.input(Search, arg_name="search")
@blueprint.output(EventList)
@requires(may_audit)
def search_events(search: Search) -> EventList:
    """Search events by a patient's id or name too. This is a POST so that neither is in a URL."""
    return view_events(search)


@blueprint.get("/audit.csv")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_audit)
def download_events(filters: Filters) -> Response:
    """Download every event that fits, newest first."""
    return download(Search(**dict(filters)))
