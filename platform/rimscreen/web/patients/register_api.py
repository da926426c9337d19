from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.core.paging import Paging
from rimscreen.settling import editing, joining, merging
from rimscreen.settling.entries import Join, Keep
from rimscreen.views.changes import ChangeView, view_change
from rimscreen.views.identities import (
    JoinView,
    PatientDetails,
    TwinsList,
    view_details,
    view_join,
    view_twins,
)
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("register_api", __name__, tag="Registers")


@blueprint.post("/patients/<id:number>")
@blueprint.input(editing.Details, arg_name="details")
@blueprint.output(PatientDetails)
@requires(may_settle_identities)
def edit_patient(number: int, details: editing.Details) -> PatientDetails:
    """Put a patient's id, name or other details right."""
    with current.transaction() as db:
        editing.edit_patient(db, current.user(), number, details, None)
    return view_details(current.programme(), current.user(), number)


@blueprint.get("/twins")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(TwinsList)
@requires(may_settle_identities)
def list_twins(paging: Paging) -> TwinsList:
    """List the pairs of records that may be one person's, oldest first."""
    return view_twins(current.programme(), current.user(), paging)


@blueprint.post("/twins/<id:twins_id>/merge")
@blueprint.input(Keep, arg_name="asked")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def merge_twins(twins_id: int, asked: Keep) -> ChangeView:
    """Say that they are one person."""
    with current.transaction() as db:
        change_id = merging.merge_twins(db, current.user(), twins_id, asked.keep)
    return view_change(current.reader(), current.user(), change_id)


@blueprint.post("/twins/<id:twins_id>/part")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def part_twins(twins_id: int) -> str:
    """Say that they are two people."""
    with current.transaction() as db:
        merging.part_twins(db, current.user(), twins_id)
    return ""


@blueprint.post("/registers/join/preview")
@blueprint.input(Join, arg_name="asked")
@blueprint.output(JoinView)
@requires(may_administer)
def preview_join(asked: Join) -> JoinView:
    """See what moving a site into another's register would merge. It changes nothing."""
    db, user = current.reader(), current.user()
    return view_join(current.programme(), user, joining.overlap_of(db, *joining.sites_in(db, user, asked)))


@blueprint.post("/registers/join")
@blueprint.input(Join, arg_name="asked")
@blueprint.output(JoinView)
@requires(may_administer)
def join(asked: Join) -> JoinView:
    """Move a site into another's register. Each merge can be undone, but the move cannot."""
    overlap = joining.join_register(current.programme().database, current.user(), asked, None)
    return view_join(current.programme(), current.user(), overlap)
