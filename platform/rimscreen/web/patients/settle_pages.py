from typing import Literal

from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_settle_identities
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.core.problems import Problem
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.settling import queries
from rimscreen.views import identities
from rimscreen.views.identities import PatientPreview
from rimscreen.views.settling import whereabouts
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.patients import settle_api as api

blueprint = APIBlueprint("settle", __name__, enable_openapi=False)

UNDOABLE = "You can undo this under Failsafe, Changes."


class Place(api.Place):
    patient_id: str | None = None  # a form leaves out what is empty

    @property
    def is_confirmed(self) -> bool:
        return bool(self.patient_number or self.new_patient or self.another_person)


@blueprint.get("/failsafe/changes")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_settle_identities)
def changes(paging: Paging) -> str:
    return render_template("patients/changes.html", page=api.view_changes(paging))


@blueprint.post("/settle/held/<id:line_id>")
@requires(may_settle_identities)
def accept(line_id: int) -> ResponseReturnValue:
    place = forms.read(Place)
    if not place.is_confirmed and not _is_on_its_card(line_id, place):
        return forms.pass_on(".confirm_accept", line_id=line_id)
    api.accept([line_id], place)
    return forms.done(f"The file is accepted. {UNDOABLE}", _list("held") if place.is_confirmed else None)


@blueprint.get("/settle/held/<id:line_id>/confirm")
@requires(may_settle_identities)
def confirm_accept(line_id: int) -> ResponseReturnValue:
    if not forms.fields():
        return redirect(_list("held"))
    place = forms.read(Place)
    preview = api.preview_accept(line_id, place)
    return _confirm("accept", url_for(".accept", line_id=line_id), _list("held"), preview, place)


def _is_on_its_card(line_id: int, place: Place) -> bool:
    """The list has already shown whom the file's own id means, unless that is in doubt."""
    line = queries.get(current.reader(), current.user(), Line, line_id)
    if key_of(place.patient_id) not in (None, line.patient_key):
        return False
    found = identities.preview_accept(current.reader(), line, place.destination()).candidates
    return len(found) < 2 and not any(one.disagrees for one in found)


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
    place, db, user = forms.read(Place), current.reader(), current.user()
    if not place.is_confirmed:
        preview = identities.preview_move(
            db, user, get_photograph(db, user, photograph_id), place.destination()
        )
        if preview.new_patient or any(one != preview.patient for one in preview.candidates):
            return forms.pass_on(".confirm_move", photograph_id=photograph_id)
    api.move(photograph_id, place)
    # The study that it came from may now be empty.
    return forms.done(f"The photograph is moved. {UNDOABLE}", _list_or_study(photograph_id))


@blueprint.get("/photographs/<id:photograph_id>/move/confirm")
@requires(may_settle_identities)
def confirm_move(photograph_id: int) -> ResponseReturnValue:
    back = _list_or_study(get_photograph(current.reader(), current.user(), photograph_id).id)
    if not forms.fields():
        return redirect(back)
    place = forms.read(Place)
    preview = api.preview_move(photograph_id, place)
    action = url_for(".move", photograph_id=photograph_id)
    return _confirm("move", action, back, preview, place, photograph_id=photograph_id)


@blueprint.post("/patients/<id:number>/merge")
@requires(may_settle_identities)
def merge(number: int) -> ResponseReturnValue:
    asked = forms.read(api.Merge)
    if not asked.patient_number:
        return forms.pass_on(".confirm_merge", number=number)
    api.merge(number, asked)
    return forms.done(f"The patients are merged. {UNDOABLE}", url_for("patients.show", number=number))


@blueprint.get("/patients/<id:number>/merge/confirm")
@requires(may_settle_identities)
def confirm_merge(number: int) -> ResponseReturnValue:
    back = url_for("patients.show", number=queries.get(current.reader(), current.user(), Patient, number).id)
    if not forms.fields():
        return redirect(back)
    asked = forms.read(api.Merge)
    return _confirm("merge", url_for(".merge", number=number), back, api.preview_merge(number, asked), asked)


def _confirm(kind: str, action: str, back: str, preview: PatientPreview, asked: Entry, **more: int) -> str:
    kept = asked.model_dump(mode="json", include={"patient_id", "into_patient_id", "visit_date", "eye"})
    kept["list"] = forms.fields().get("list")
    return render_template(
        "patients/confirm.html",
        kind=kind,
        action=action,
        back=back,
        preview=preview,
        asked=asked,
        kept=kept,
        **more,
    )


def _list_or_study(photograph_id: int) -> str:
    if (name := forms.fields().get("list")) in ("mistakes", "unidentified"):
        return _list(name)
    place = whereabouts(current.reader(), [photograph_id]).get(photograph_id)
    return url_for("studies.show", study_id=place.study_id) if place else url_for("studies.index")


def _list(name: str) -> str:
    return url_for("failsafe.show", name=name)
