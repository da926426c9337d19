from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_settle_identities as may_rescore
from rimscreen.core.paging import Paging
from rimscreen.operations import rescores
from rimscreen.operations.rescores import NewRescore, RescoreList, RescoreView
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("rescores_api", __name__, tag="Rescores")


@blueprint.post("/rescores")
@blueprint.input(NewRescore, arg_name="new")
@blueprint.output(RescoreView, status_code=201)
@requires(may_rescore)
def start_rescore(new: NewRescore) -> RescoreView:
    """Analyse a batch, or the visits between two dates, with the version now in force for each camera."""
    model = current.programme().bundle.version
    with current.transaction() as db:
        return rescores.start(db, current.user(), model, new)


@blueprint.get("/rescores")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(RescoreList)
@requires(may_rescore)
def list_rescores(paging: Paging) -> RescoreList:
    """List your rescores, newest first."""
    return rescores.view_rescores(current.reader(), current.user(), paging)


@blueprint.get("/rescores/<id:rescore_id>")
@blueprint.output(RescoreView)
@requires(may_rescore)
def get_rescore(rescore_id: int) -> RescoreView:
    """Get a rescore's progress."""
    return rescores.view_rescore(current.reader(), current.user(), rescore_id)


@blueprint.post("/rescores/<id:rescore_id>/cancel")
@blueprint.output(RescoreView)
@requires(may_rescore)
def cancel_rescore(rescore_id: int) -> RescoreView:
    """Stop a rescore. The analyses that it has made stay."""
    with current.transaction() as db:
        rescores.cancel(db, current.user(), rescore_id)
    return rescores.view_rescore(current.reader(), current.user(), rescore_id)


@blueprint.post("/rescores/<id:rescore_id>/retry")
@blueprint.output(RescoreView)
@requires(may_rescore)
def retry_rescore(rescore_id: int) -> RescoreView:
    """Queue a rescore's failed and cancelled photographs again."""
    with current.transaction() as db:
        rescores.retry(db, current.user(), rescore_id)
    return rescores.view_rescore(current.reader(), current.user(), rescore_id)
