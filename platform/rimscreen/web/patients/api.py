from datetime import date

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_read_batches, may_read_studies
from rimscreen.core.entry import Entry
from rimscreen.pathway import mistakes
from rimscreen.records import register, studies
from rimscreen.records.tables.changes import MistakeKind
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from rimscreen.settling import queries
from rimscreen.views.studies import PatientView, StudyView, present_study
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.results import Eye

blueprint = APIBlueprint("patients_api", __name__, tag="Patients")


class PatientRecord(BaseModel):
    patient: PatientView
    site: str
    studies: list[StudyView] = Field(description="Oldest first.")


class AbsentEye(Entry):
    eye: Eye | None = Field(None, description="None takes the report back.")


class NewMistake(Entry):
    kind: MistakeKind = Field(description="What is wrong.")
    note: str | None = Field(None, max_length=1000)


def view_patient(number: int) -> PatientRecord:
    """For one who was merged, the patient who was kept."""
    db, user = current.reader(), current.user()
    patient = register.surviving(db, queries.get(db, user, Patient, number))
    visits = db.scalars(studies.studies_of(user, elsewhere=True).where(Study.patient_id == patient.id)).all()
    current.record_view("patient_viewed", patient_id=patient.id, study_ids=[study.id for study in visits])
    views = [present_study(current.programme(), user, study) for study in visits]
    views.sort(key=lambda view: view.visit_date or date.min)
    return PatientRecord(patient=PatientView.model_validate(patient), site=patient.site.name, studies=views)


def report(photograph_id: int, new: NewMistake) -> None:
    with current.transaction() as db:
        photograph = studies.get_photograph(db, current.user(), photograph_id)
        mistakes.report_mistake(db, current.user(), photograph.id, new.kind, new.note)


@blueprint.get("/patients/<id:number>")
@blueprint.output(PatientRecord)
@requires(may_read_studies)
def get_patient(number: int) -> PatientRecord:
    """Get a patient with all their visits. The number is a study's `patient.id`."""
    return view_patient(number)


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
    report(photograph_id, new)
    return ""
