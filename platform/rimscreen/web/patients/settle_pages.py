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
from rimscreen.records.examinations import clinical_of
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import actions, merging, queries, undoing
from rimscreen.settling.entries import Merge, Place
from rimscreen.views import identities
from rimscreen.views.changes import view_changes
from rimscreen.views.identities import PatientPreview
from rimscreen.views.settling import whereabouts
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.patients import UNDOABLE

blueprint = APIBlueprint("settle", __name__, enable_openapi=False)

blueprint.add_app_template_global(actions.place_facts)


class PlaceForm(Place):
    patient_id: str | None = None  # a form leaves out what is empty

    @property
    def is_confirmed(self) -> bool:
        return bool(self.patient_number or self.new_patient or self.another_person)


@blueprint.get("/failsafe/changes")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_settle_identities)
def changes(paging: Paging) -> str:
    return render_template(
        "patients/changes.html", page=view_changes(current.programme(), current.user(), paging)
    )


@blueprint.post("/settle/held/<id:line_id>")
@requires(may_settle_identities)
def accept(line_id: int) -> ResponseReturnValue:
    place = forms.read(PlaceForm)
    asked = place.destination()
    if not place.is_confirmed and identities.accept_needs_preview(
        current.reader(), current.user(), line_id, asked
    ):
        return forms.pass_on(".confirm_accept", line_id=line_id)
    with current.transaction() as db:
        actions.accept_held(db, current.user(), [line_id], asked)
    return forms.done(f"The file is accepted. {UNDOABLE}", _list("held") if place.is_confirmed else None)


@blueprint.get("/settle/held/<id:line_id>/confirm")
@requires(may_settle_identities)
def confirm_accept(line_id: int) -> ResponseReturnValue:
    if not forms.fields():
        return redirect(_list("held"))
    place = forms.read(PlaceForm)
    preview = identities.preview_accept(current.programme(), current.user(), line_id, place.destination())
    return _confirm("accept", url_for(".accept", line_id=line_id), _list("held"), preview, place)


@blueprint.post("/settle/held/<id:line_id>/discard")
@requires(may_settle_identities)
def discard(line_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        actions.discard_held(db, current.user(), [line_id])
    return forms.done(f"The file is discarded. {UNDOABLE}")


@blueprint.post("/settle/held/<any(accept, discard):action>")
@requires(may_settle_identities)
def settle_ticked(action: Literal["accept", "discard"]) -> ResponseReturnValue:
    line_ids = sorted({one for one in request.form.getlist("line", int) if 0 < one <= MAX_ID})
    if not line_ids:
        raise Problem("Tick the files first.")
    with current.transaction() as db:
        if action == "accept":
            actions.accept_held(db, current.user(), line_ids, None)
        else:
            actions.discard_held(db, current.user(), line_ids)
    return forms.done(f"{action.capitalize()}ed {counted(len(line_ids), 'file')}. {UNDOABLE}")


@blueprint.post("/settle/mistakes/<id:mistake_id>")
@requires(may_settle_identities)
def dismiss(mistake_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        actions.dismiss_mistake(db, current.user(), mistake_id)
    return forms.done("The report is closed.")


@blueprint.post("/settle/changes/<id:change_id>")
@requires(may_settle_identities)
def undo(change_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        undoing.undo(db, current.user(), change_id)
    return forms.done("The change is undone.")


@blueprint.post("/photographs/<id:photograph_id>/move")
@requires(may_settle_identities)
def move(photograph_id: int) -> ResponseReturnValue:
    place, user = forms.read(PlaceForm), current.user()
    asked = place.destination()
    if not place.is_confirmed and identities.move_needs_preview(current.reader(), user, photograph_id, asked):
        return forms.pass_on(".confirm_move", photograph_id=photograph_id)
    with current.transaction() as db:
        actions.move_photograph(db, user, photograph_id, asked, forms.seen())
    # The study that it came from may now be empty.
    return forms.done(f"The photograph is moved. {UNDOABLE}", _list_or_study(photograph_id))


@blueprint.get("/photographs/<id:photograph_id>/move/confirm")
@requires(may_settle_identities)
def confirm_move(photograph_id: int) -> ResponseReturnValue:
    db = current.reader()
    photograph = get_photograph(db, current.user(), photograph_id)
    back = _list_or_study(photograph.id)
    if not forms.fields():
        return redirect(back)
    place = forms.read(PlaceForm)
    preview = identities.preview_move(current.programme(), current.user(), photograph_id, place.destination())
    action = url_for(".move", photograph_id=photograph_id)
    study = photograph.placement.study if photograph.placement else None
    clinical = clinical_of(db, study.id) if study and actions.leaves_clinical_data(db, study) else None
    return _confirm("move", action, back, preview, place, photograph_id=photograph_id, clinical=clinical)


@blueprint.post("/patients/<id:number>/merge")
@requires(may_settle_identities)
def merge(number: int) -> ResponseReturnValue:
    asked = forms.read(Merge)
    if not asked.patient_number:
        return forms.pass_on(".confirm_merge", number=number)
    with current.transaction() as db:
        merging.merge_patients(db, current.user(), number, asked.destination())
    return forms.done(f"The patients are merged. {UNDOABLE}", url_for("patients.show", number=number))


@blueprint.get("/patients/<id:number>/merge/confirm")
@requires(may_settle_identities)
def confirm_merge(number: int) -> ResponseReturnValue:
    back = url_for("patients.show", number=queries.get(current.reader(), current.user(), Patient, number).id)
    if not forms.fields():
        return redirect(back)
    asked = forms.read(Merge)
    preview = identities.preview_merge(current.programme(), current.user(), number, asked.into_patient_id)
    return _confirm("merge", url_for(".merge", number=number), back, preview, asked)


def _confirm(kind: str, action: str, back: str, preview: PatientPreview, asked: Entry, **more: object) -> str:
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
