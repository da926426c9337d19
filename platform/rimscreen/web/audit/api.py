from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_audit
from rimscreen.trail.presenters import EventView
from rimscreen.trail.search import EventFilters, EventSearch
from rimscreen.trail.viewing import EventList, export_events, view_events
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, csv_download

blueprint = APIBlueprint("audit_api", __name__, tag="Audit")


@blueprint.get("/audit")
@blueprint.input(EventFilters, location="query", arg_name="filters")
@blueprint.output(EventList)
@requires(may_audit)
def list_events(filters: EventFilters) -> EventList:
    """List the audit trail's events at your sites, newest first."""
    return view_events(current.programme(), current.user(), EventSearch(**dict(filters)))


@blueprint.post("/audit/search")
@blueprint.input(EventSearch, arg_name="search")
@blueprint.output(EventList)
@requires(may_audit)
def search_events(search: EventSearch) -> EventList:
    """Search events by a patient's id or name too. This is a POST so that neither is in a URL."""
    return view_events(current.programme(), current.user(), search)


@blueprint.get("/audit.csv")
@blueprint.input(EventFilters, location="query", arg_name="filters")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_audit)
def download_events(filters: EventFilters) -> Response:
    """Download every event that fits, newest first."""
    pages = export_events(current.programme(), current.user(), EventSearch(**dict(filters)))
    return csv_download("audit", EventView, pages)
