from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.core import zone
from rimscreen.core.database import now
from rimscreen.operations import zones
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("time_zone", __name__, enable_openapi=False)
blueprint.add_app_template_global(zones.names, "zone_names")


@blueprint.get("/time-zone")
@requires(may_administer)
def show() -> str:
    db = current.reader()
    return render_template("operations/zone.html", chosen=zone.chosen(db), seen=zones.facts(db), now=now())


@blueprint.post("/time-zone")
@requires(may_administer)
def choose() -> ResponseReturnValue:
    new = forms.read(zones.NewZone)
    with current.transaction() as db:
        zones.set_zone(db, current.user(), new, forms.seen())
    return forms.done("The time zone is saved.", url_for(".show"))
