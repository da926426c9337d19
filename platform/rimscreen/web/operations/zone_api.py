from datetime import date

from apiflask import APIBlueprint
from pydantic import BaseModel

from rimscreen.accounts.permissions import any_user, may_administer
from rimscreen.core import zone
from rimscreen.operations import zones
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("time_zone_api", __name__, tag="Operations")


class ZoneView(BaseModel):
    time_zone: str
    today: date


@blueprint.get("/settings/time-zone")
@blueprint.output(ZoneView)
@requires(any_user)
def get_time_zone() -> ZoneView:
    """Get the programme's time zone, in which every day is counted."""
    return ZoneView(time_zone=zone.current().key, today=zone.today())


@blueprint.post("/settings/time-zone")
@blueprint.input(zones.NewZone, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def set_time_zone(new: zones.NewZone) -> str:
    """Set the programme's time zone."""
    with current.transaction() as db:
        zones.set_zone(db, current.user(), new)
    return ""
