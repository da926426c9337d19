from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_settle_identities
from rimscreen.core.paging import Paging
from rimscreen.settling import actions, merging, undoing
from rimscreen.settling.entries import Merge, Place
from rimscreen.views import identities, settling
from rimscreen.views.changes import ChangeList, ChangeView, view_change, view_changes
from rimscreen.views.identities import PatientPreview
from rimscreen.views.settling import HeldList, MistakeList, UnidentifiedList
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("settle_api", __name__, tag="Settling")


@blueprint.get("/held")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(HeldList)
@requires(may_settle_identities)
def list_held(paging: Paging) -> HeldList:
    """List the files that are held, oldest first."""
    return settling.view_held(current.programme(), current.user(), paging)


@blueprint.post("/held/<id:line_id>/accept")
@blueprint.input(Place, arg_name="place")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def accept_held(line_id: int, place: Place) -> ChangeView:
    """File a held file under a patient. If the same photograph is already here, it is moved there."""
    with current.transaction() as db:
        (change_id,) = actions.accept_held(db, current.user(), [line_id], place.destination())
    return view_change(current.reader(), current.user(), change_id)


@blueprint.post("/held/<id:line_id>/accept/preview")
@blueprint.input(Place, arg_name="place")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_accept_held(line_id: int, place: Place) -> PatientPreview:
    """See whom a held file would go to. It changes nothing."""
    return identities.preview_accept(current.programme(), current.user(), line_id, place.destination())


@blueprint.post("/held/<id:line_id>/discard")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def discard_held(line_id: int) -> ChangeView:
    """Refuse a held file. It stays stored, so that this can be undone."""
    with current.transaction() as db:
        (change_id,) = actions.discard_held(db, current.user(), [line_id])
    return view_change(current.reader(), current.user(), change_id)


@blueprint.get("/mistakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(MistakeList)
@requires(may_settle_identities)
def list_mistakes(paging: Paging) -> MistakeList:
    """List the open reports of a wrong patient or eye. Moving the photograph settles one."""
    return settling.view_mistakes(current.programme(), current.user(), paging)


@blueprint.post("/mistakes/<id:mistake_id>/dismiss")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def dismiss_mistake(mistake_id: int) -> str:
    """Close a report, and leave the photograph where it is."""
    with current.transaction() as db:
        actions.dismiss_mistake(db, current.user(), mistake_id)
    return ""


@blueprint.get("/unidentified")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(UnidentifiedList)
@requires(may_settle_identities)
def list_unidentified(paging: Paging) -> UnidentifiedList:
    """List the photographs that have no patient, newest first."""
    return settling.view_unidentified(current.programme(), current.user(), paging)


@blueprint.post("/photographs/<id:photograph_id>/move")
@blueprint.input(Place, arg_name="place")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def move_photograph(photograph_id: int, place: Place) -> ChangeView:
    """Give a photograph another patient, visit or eye. A patient id that is new here adds a patient."""
    with current.transaction() as db:
        change_id = actions.move_photograph(db, current.user(), photograph_id, place.destination())
    return view_change(current.reader(), current.user(), change_id)


@blueprint.post("/photographs/<id:photograph_id>/move/preview")
@blueprint.input(Place, arg_name="place")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_move_photograph(photograph_id: int, place: Place) -> PatientPreview:
    """See whom a photograph would go to, or that it would add a patient. It changes nothing."""
    return identities.preview_move(current.programme(), current.user(), photograph_id, place.destination())


@blueprint.post("/patients/<id:number>/merge/preview")
@blueprint.input(Merge, arg_name="asked")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_merge_patients(number: int, asked: Merge) -> PatientPreview:
    """See whom this patient would be merged into. It changes nothing."""
    return identities.preview_merge(current.programme(), current.user(), number, asked.into_patient_id)


@blueprint.post("/patients/<id:number>/merge")
@blueprint.input(Merge, arg_name="asked")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def merge_patients(number: int, asked: Merge) -> ChangeView:
    """Merge this patient into another of the same register."""
    with current.transaction() as db:
        change_id = merging.merge_patients(db, current.user(), number, asked.destination())
    return view_change(current.reader(), current.user(), change_id)


@blueprint.get("/changes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(ChangeList)
@requires(may_settle_identities)
def list_changes(paging: Paging) -> ChangeList:
    """List what has been settled, moved, merged or joined as a retake, newest first."""
    return view_changes(current.programme(), current.user(), paging)


@blueprint.post("/changes/<id:change_id>/undo")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def undo_change(change_id: int) -> ChangeView:
    """Undo a change. Every study that this affects starts a new round."""
    with current.transaction() as db:
        undoing.undo(db, current.user(), change_id)
    return view_change(current.reader(), current.user(), change_id)
