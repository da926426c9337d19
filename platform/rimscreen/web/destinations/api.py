from apiflask import APIBlueprint
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_administer
from rimscreen.deliveries import destinations, overview
from rimscreen.deliveries.destinations import DestinationEntry, EarlierResults
from rimscreen.deliveries.overview import DestinationList, DestinationTest, DestinationView
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("destinations_api", __name__, tag="Destinations")


class QueuedResults(BaseModel):
    studies: int


@blueprint.get("/destinations")
@blueprint.output(DestinationList)
@requires(may_administer)
def list_destinations() -> DestinationList:
    """List where results go, with what waits for each."""
    return overview.present_destinations(current.reader())


@blueprint.post("/destinations")
@blueprint.input(DestinationEntry, arg_name="entry")
@blueprint.output(DestinationView, status_code=201)
@requires(may_administer)
def add_destination(entry: DestinationEntry) -> DestinationView:
    """Add an archive or a FHIR server. It gets the results that are decided from now on."""
    with current.transaction() as db:
        number = destinations.add(db, current.user(), entry).id
    return _view(number)


@blueprint.put("/destinations/<id:number>")
@blueprint.input(DestinationEntry, arg_name="entry")
@blueprint.output(DestinationView)
@requires(may_administer)
def change_destination(number: int, entry: DestinationEntry) -> DestinationView:
    """Replace a destination's settings. Its sites and password stay unless they are given."""
    with current.transaction() as db:
        destinations.change(db, current.user(), number, entry, None)
    return _view(number)


@blueprint.post("/destinations/<id:number>/<any(pause, resume):action>")
@blueprint.output(DestinationView)
@requires(may_administer)
def pause_destination(number: int, action: str) -> DestinationView:
    """Pause a destination, whose results then wait, or resume it."""
    with current.transaction() as db:
        destinations.set_paused(db, current.user(), number, action == "pause")
    return _view(number)


@blueprint.post("/destinations/<id:number>/test")
@blueprint.output(DestinationTest)
@requires(may_administer)
def test_destination(number: int) -> DestinationTest:
    """Call a destination, and send it nothing about a patient."""
    return overview.try_out(current.programme(), number)


@blueprint.post("/destinations/<id:number>/retry")
@blueprint.output(DestinationView)
@requires(may_administer)
def retry_destination(number: int) -> DestinationView:
    """Try everything that waits for a destination now."""
    with current.transaction() as db:
        destinations.retry(db, number)
    return _view(number)


@blueprint.post("/destinations/<id:number>/earlier")
@blueprint.input(EarlierResults, arg_name="earlier")
@blueprint.output(QueuedResults)
@requires(may_administer)
def send_earlier_results(number: int, earlier: EarlierResults) -> QueuedResults:
    """Queue the results that were decided before the destination was added, from a day on."""
    with current.transaction() as db:
        return QueuedResults(studies=destinations.send_earlier(db, current.user(), number, earlier))


@blueprint.post("/destinations/<id:number>/remove")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def remove_destination(number: int) -> str:
    """Remove a destination. What has yet to reach it never will."""
    with current.transaction() as db:
        destinations.remove(db, current.user(), number)
    return ""


def _view(number: int) -> DestinationView:
    return overview.present(current.reader(), destinations.get_destination(current.reader(), number))
