from typing import get_args

from apiflask import APIBlueprint
from flask import Response, render_template
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_audit
from rimscreen.accounts.queries import colleagues_of, sites_of
from rimscreen.audit.tables import EventKind
from rimscreen.trail import words
from rimscreen.trail.presenters import EventView
from rimscreen.trail.search import EventSearch
from rimscreen.trail.viewing import export_events, view_events
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.downloads import csv_download

blueprint = APIBlueprint("audit", __name__, enable_openapi=False)

KINDS = sorted(((kind, words.action(kind)) for kind in get_args(EventKind)), key=lambda kind: kind[1])


@blueprint.post("/audit")
@requires(may_audit)
def search() -> ResponseReturnValue:
    return forms.pass_on(".index")


@blueprint.post("/audit.csv")
@requires(may_audit)
def download() -> Response:
    pages = export_events(current.programme(), current.user(), forms.read(EventSearch))
    return csv_download("audit", EventView, pages)


@blueprint.get("/audit")
@requires(may_audit)
def index() -> str:
    search = forms.read(EventSearch)
    db, user = current.reader(), current.user()
    return render_template(
        "audit/index.html",
        page=view_events(current.programme(), user, search),
        search=search,
        users=[(one.name, one.name) for one in db.scalars(colleagues_of(user))],
        sites=[(site.name, site.name) for site in sites_of(db, user)],
        kinds=KINDS,
    )
