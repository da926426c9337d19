from apiflask import APIBlueprint
from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import (
    may_administer,
    may_read_batches,
    may_read_studies,
    may_settle_identities,
)
from rimscreen.pathway import mistakes
from rimscreen.pathway.mistakes import AbsentEye, NewMistake
from rimscreen.settling import erasure, strays
from rimscreen.settling.entries import Erasure, UnregisteredErasure
from rimscreen.views.trends import trends_of
from rimscreen.views.visits import view_patient
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("patients", __name__, enable_openapi=False)
blueprint.add_app_template_global(mistakes.absence_facts)


@blueprint.get("/patients/<id:number>")
@requires(may_read_studies)
def show(number: int) -> ResponseReturnValue:
    record = view_patient(current.programme(), current.user(), number)
    if record.patient.id != number:
        return redirect(url_for(".show", number=record.patient.id))
    return render_template("patients/patient.html", **dict(record), trends=trends_of(record.studies))


@blueprint.post("/patients/<id:number>/erase")
@requires(may_administer)
def erase(number: int) -> ResponseReturnValue:
    erasure.erase_patient(current.programme(), current.user(), number, forms.read(Erasure).patient_id)
    return forms.done("The patient is erased.", url_for("studies.index"))


@blueprint.post("/patients/erase")
@requires(may_administer)
def erase_unregistered() -> ResponseReturnValue:
    who = forms.read(UnregisteredErasure)
    erasure.erase_unregistered(current.programme(), current.user(), who.site, who.patient_id)
    return forms.done("The patient is erased.", url_for("studies.index"))


@blueprint.post("/lines/<id:line_id>/delete")
@requires(may_settle_identities)
def delete_file(line_id: int) -> ResponseReturnValue:
    strays.delete_file(current.programme(), current.user(), line_id)
    return forms.done("The file is deleted.")


@blueprint.post("/studies/<id:study_id>/absent-eye")
@requires(may_read_batches)
def report_absent(study_id: int) -> ResponseReturnValue:
    absent = forms.read(AbsentEye)
    with current.transaction() as db:
        mistakes.report_absent_eye(db, current.user(), study_id, absent.eye, forms.seen())
    return forms.done(
        "The eye is recorded as absent, for a grader to confirm."
        if absent.eye
        else "The report is taken back."
    )


@blueprint.post("/photographs/<id:photograph_id>/mistakes")
@requires(may_read_batches)
def report(photograph_id: int) -> ResponseReturnValue:
    new = forms.read(NewMistake)
    with current.transaction() as db:
        mistakes.report_mistake(db, current.user(), photograph_id, new)
    return forms.done("A manager will see your report.")
