from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_read_batches, may_read_studies
from rimscreen.pathway import mistakes
from rimscreen.pathway.mistakes import AbsentEye, NewMistake
from rimscreen.views.visits import PatientRecord, view_patient
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("patients_api", __name__, tag="Patients")


@blueprint.get("/patients/<id:number>")
@blueprint.output(PatientRecord)
@requires(may_read_studies)
def get_patient(number: int) -> PatientRecord:
    """Get a patient with all their visits. The number is a study's `patient.id`."""
    return view_patient(current.programme(), current.user(), number)


@blueprint.post("/studies/<id:study_id>/absent-eye")
@blueprint.input(AbsentEye, arg_name="absent")
@blueprint.output({}, status_code=204)
@requires(may_read_batches)
def report_absent_eye(study_id: int, absent: AbsentEye) -> str:
    """Report an eye as lost or prosthetic. It counts once a grader confirms it."""
    with current.transaction() as db:
        mistakes.report_absent_eye(db, current.user(), study_id, absent.eye)
    return ""


@blueprint.post("/photographs/<id:photograph_id>/mistakes")
@blueprint.input(NewMistake, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_read_batches)
def report_mistake(photograph_id: int, new: NewMistake) -> str:
    """Tell the managers that a photograph is under the wrong patient or eye."""
    with current.transaction() as db:
        mistakes.report_mistake(db, current.user(), photograph_id, new)
    return ""
