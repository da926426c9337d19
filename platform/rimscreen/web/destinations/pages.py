from apiflask import APIBlueprint
from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.core.problems import Problem
from rimscreen.deliveries import destinations, overview
from rimscreen.deliveries.destinations import DestinationEntry, EarlierResults
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint(
    "destinations", __name__, url_prefix="/connections/destinations", enable_openapi=False
)


@blueprint.get("")
@requires(may_administer)
def index() -> str:
    db = current.reader()
    listed = overview.present_destinations(db).destinations
    return render_template(
        "connections/destinations.html", destinations=listed, sites=sites_of(db, current.user())
    )


@blueprint.post("")
@requires(may_administer)
def add() -> ResponseReturnValue:
    entry = _entry()
    with current.transaction() as db:
        destinations.add(db, current.user(), entry)
    return forms.done(
        f"{entry.name} gets the results that are decided from now on. Test it.", url_for(".index")
    )


@blueprint.get("/<id:number>")
@requires(may_administer)
def show(number: int) -> str:
    db = current.reader()
    view = overview.present(db, destinations.get_destination(db, number))
    facts = destinations.facts_of(view.name, view.url, view.sites)
    return render_template(
        "connections/destination.html", one=view, facts=facts, sites=sites_of(db, current.user())
    )


@blueprint.post("/<id:number>")
@requires(may_administer)
def change(number: int) -> ResponseReturnValue:
    entry = _entry()
    with current.transaction() as db:
        destinations.change(db, current.user(), number, entry, forms.seen())
    return forms.done(f"{entry.name} is saved.", url_for(".index"))


@blueprint.post("/<id:number>/<any(pause, resume):action>")
@requires(may_administer)
def pause(number: int, action: str) -> ResponseReturnValue:
    with current.transaction() as db:
        destinations.set_paused(db, current.user(), number, action == "pause")
    return forms.done(
        "It is paused, and its results wait." if action == "pause" else "It gets its results again."
    )


@blueprint.post("/<id:number>/test")
@requires(may_administer)
def test(number: int) -> ResponseReturnValue:
    tried = overview.try_out(current.programme(), number)
    if not tried.ok:
        raise Problem(tried.message)
    return forms.done(tried.message)


@blueprint.post("/<id:number>/retry")
@requires(may_administer)
def retry(number: int) -> ResponseReturnValue:
    with current.transaction() as db:
        destinations.retry(db, number)
    return forms.done("What waits for it is being tried again.")


@blueprint.post("/<id:number>/earlier")
@requires(may_administer)
def send_earlier(number: int) -> ResponseReturnValue:
    earlier = forms.read(EarlierResults)
    with current.transaction() as db:
        count = destinations.send_earlier(db, current.user(), number, earlier)
    return forms.done(f"Queued {counted(count, 'earlier result')}.", url_for(".index"))


@blueprint.post("/<id:number>/remove")
@requires(may_administer)
def remove(number: int) -> ResponseReturnValue:
    with current.transaction() as db:
        destinations.remove(db, current.user(), number)
    return forms.done("The destination is removed.", url_for(".index"))


def _entry() -> DestinationEntry:
    return forms.read(DestinationEntry, sites=request.form.getlist("sites"))
