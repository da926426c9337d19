"""Finding and opening studies, one at a time or as a patient's visits."""

from datetime import date

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.paging import page_of
from rimscreen.core.programme import Programme
from rimscreen.records.register import surviving
from rimscreen.records.search import StudySearch, conditions
from rimscreen.records.studies import get_study, studies_of
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study, StudyState
from rimscreen.settling import queries
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import PatientView, StudyView, present_study
from rimscreen.views.unphotographed import Unphotographed, search_unphotographed


class StudyList(BaseModel):
    studies: list[StudyView]
    next: int | None
    unphotographed: list[Unphotographed] = Field([], description="Patients who fit, but have no photograph.")


class StudyProgress(BaseModel):
    state: StudyState
    photographs: int
    analysed: int


class PatientRecord(BaseModel):
    patient: PatientView
    site: str
    studies: list[StudyView] = Field(description="Oldest first.")


def view_studies(programme: Programme, user: User, search: StudySearch) -> StudyList:
    patient = (search.patient or "").strip()
    query = studies_of(user, elsewhere=bool(patient)).where(*conditions(search))
    with showing(programme, user) as db:
        page = page_of(db, query, search, newest_first=True)
        others = search_unphotographed(db, user, patient) if patient and not search.after else []
        also = {"patient_ids": ids} if (ids := [one.id for one in others if one.id]) else {}
        note_view(db, "studies_listed", None, study_ids=[study.id for study in page.rows], **also)
        views = [present_study(user, study, "listed") for study in page.rows]
        return StudyList(studies=views, next=page.next, unphotographed=others)


def view_study(programme: Programme, user: User, study_id: int) -> StudyView:
    with showing(programme, user) as db:
        study = get_study(db, user, study_id, elsewhere=True)
        note_view(db, "study_viewed", study.id)
        return present_study(user, study)


def view_progress(db: Session, user: User, study_id: int) -> StudyProgress:
    study = get_study(db, user, study_id, elsewhere=True)
    analysed = sum(bool(placement.photograph.analyses) for placement in study.placements)
    return StudyProgress(state=study.state, photographs=len(study.placements), analysed=analysed)


def view_patient(programme: Programme, user: User, number: int) -> PatientRecord:
    """For one who was merged, the patient who was kept."""
    with showing(programme, user) as db:
        patient = surviving(db, queries.get(db, user, Patient, number))
        visits = db.scalars(studies_of(user, elsewhere=True).where(Study.patient_id == patient.id)).all()
        note_view(db, "patient_viewed", patient_id=patient.id, study_ids=[study.id for study in visits])
        views = [present_study(user, study) for study in visits]
        views.sort(key=lambda view: view.visit_date or date.min)
        return PatientRecord(
            patient=PatientView.model_validate(patient), site=patient.site.name, studies=views
        )
