from datetime import date

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_settle_identities as may_rescore
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging, page_of
from rimscreen.operations import rescores
from rimscreen.operations.rescores import RescoreView
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("rescores_api", __name__, tag="Rescores")


class NewRescore(Entry):
    batch_id: int | None = Field(None, ge=1, le=MAX_ID)
    first_date: date | None = Field(None, description="Of the visits.")
    last_date: date | None = None


class RescoreList(BaseModel):
    rescores: list[RescoreView]
    next: int | None


def view_rescores(paging: Paging) -> RescoreList:
    page = page_of(current.reader(), rescores.rescores_of(current.user()), paging, newest_first=True)
    return RescoreList(rescores=rescores.present(current.reader(), page.rows), next=page.next)


def view_rescore(rescore_id: int) -> RescoreView:
    db = current.reader()
    return rescores.present(db, [rescores.get_rescore(db, current.user(), rescore_id)])[0]


def start(new: NewRescore) -> RescoreView:
    programme = current.programme()
    with current.transaction() as db:
        rescore = rescores.start(db, current.user(), programme.bundle.version, **dict(new))
    return view_rescore(rescore.id)


def cancel(rescore_id: int) -> None:
    with current.transaction() as db:
        rescores.cancel(db, current.user(), rescore_id)


def retry(rescore_id: int) -> None:
    with current.transaction() as db:
        rescores.retry(db, current.user(), rescore_id)


@blueprint.post("/rescores")
@blueprint.input(NewRescore, arg_name="new")
@blueprint.output(RescoreView, status_code=201)
@requires(may_rescore)
def start_rescore(new: NewRescore) -> RescoreView:
    """Analyse a batch, or the visits between two dates, with the model that the server now runs."""
    return start(new)


@blueprint.get("/rescores")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(RescoreList)
@requires(may_rescore)
def list_rescores(paging: Paging) -> RescoreList:
    """List your rescores, newest first."""
    return view_rescores(paging)


@blueprint.get("/rescores/<id:rescore_id>")
@blueprint.output(RescoreView)
@requires(may_rescore)
def get_rescore(rescore_id: int) -> RescoreView:
    """Get a rescore's progress."""
    return view_rescore(rescore_id)


@blueprint.post("/rescores/<id:rescore_id>/cancel")
@blueprint.output(RescoreView)
@requires(may_rescore)
def cancel_rescore(rescore_id: int) -> RescoreView:
    """Stop a rescore. The analyses that it has made stay."""
    cancel(rescore_id)
    return view_rescore(rescore_id)


@blueprint.post("/rescores/<id:rescore_id>/retry")
@blueprint.output(RescoreView)
@requires(may_rescore)
def retry_rescore(rescore_id: int) -> RescoreView:
    """Queue a rescore's failed and cancelled photographs again."""
    retry(rescore_id)
    return view_rescore(rescore_id)
