from typing import Literal

from apiflask import APIBlueprint
from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_settle_identities
from rimscreen.core.database import MAX_ID
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.core.problems import Problem
from rimscreen.views.settling import whereabouts
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.patients import settle_api as api

blueprint = forms.answering(APIBlueprint("settle", __name__, enable_openapi=False))

UNDOABLE = "You can undo this under Failsafe, Changes."


class Place(api.Place):
    patient_id: str | None = None  # a form leaves out what is empty


@blueprint.get("/failsafe/changes")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_settle_identities)
def changes(paging: Paging) -> str:
    return render_template("patients/changes.html", page=api.view_changes(paging))


@blueprint.post("/settle/held/<id:line_id>")
@requires(may_settle_identities)
def accept(line_id: int) -> ResponseReturnValue:
    api.accept([line_id], forms.read(Place))
    return forms.done(f"The file is accepted. {UNDOABLE}")


@blueprint.post("/settle/held/<id:line_id>/discard")
@requires(may_settle_identities)
def discard(line_id: int) -> ResponseReturnValue:
    api.discard([line_id])
    return forms.done(f"The file is discarded. {UNDOABLE}")


@blueprint.post("/settle/held/<any(accept, discard):action>")
@requires(may_settle_identities)
def settle_ticked(action: Literal["accept", "discard"]) -> ResponseReturnValue:
    line_ids = sorted({one for one in request.form.getlist("line", int) if 0 < one <= MAX_ID})
    if not line_ids:
        raise Problem("Tick the files first.")
    changes = api.accept(line_ids, None) if action == "accept" else api.discard(line_ids)
    return forms.done(f"{action.capitalize()}ed {counted(len(changes), 'file')}. {UNDOABLE}")


@blueprint.post("/settle/mistakes/<id:mistake_id>")
@requires(may_settle_identities)
def dismiss(mistake_id: int) -> ResponseReturnValue:
    api.dismiss(mistake_id)
    return forms.done("The report is closed.")


@blueprint.post("/settle/changes/<id:change_id>")
@requires(may_settle_identities)
def undo(change_id: int) -> ResponseReturnValue:
    api.undo(change_id)
    return forms.done("The change is undone.")


@blueprint.post("/photographs/<id:photograph_id>/move")
@requires(may_settle_identities)
def move(photograph_id: int) -> ResponseReturnValue:
    api.move(photograph_id, forms.read(Place))
    page = None
    if "follow" in request.form:  # the study that it came from may now be empty
        page = url_for(
            "studies.show", study_id=whereabouts(current.reader(), [photograph_id])[photograph_id].study_id
        )
    return forms.done(f"The photograph is moved. {UNDOABLE}", page)


@blueprint.post("/patients/<id:number>/merge")
@requires(may_settle_identities)
def merge(number: int) -> ResponseReturnValue:
    api.merge(number, forms.read(api.Merge))
    return forms.done(f"The patients are merged. {UNDOABLE}", url_for("patients.show", number=number))
