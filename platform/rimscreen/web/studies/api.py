from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.core.paging import page_of
from rimscreen.records import studies as queries
from rimscreen.records.search import Filters, Search, conditions
from rimscreen.records.tables.studies import StudyState
from rimscreen.views.studies import StudyView, present_study
from rimscreen.views.unphotographed import Unphotographed, search_unphotographed
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("studies_api", __name__, tag="Studies")


class StudyList(BaseModel):
    studies: list[StudyView]
    next: int | None
    unphotographed: list[Unphotographed] = Field([], description="Patients who fit, but have no photograph.")


class StudyProgress(BaseModel):
    state: StudyState
    photographs: int
    analysed: int


def view_studies(search: Search) -> StudyList:
    patient = (search.patient or "").strip()
    query = queries.studies_of(current.user(), elsewhere=bool(patient)).where(*conditions(search))
    page = page_of(current.reader(), query, search, newest_first=True)
    others = (
        search_unphotographed(current.reader(), current.user(), patient)
        if patient and not search.after
        else []
    )
    also = {"patient_ids": ids} if (ids := [one.id for one in others if one.id]) else {}
    current.record_view("studies_listed", None, study_ids=[study.id for study in page.rows], **also)
    views = [present_study(None, current.user(), study, "listed") for study in page.rows]
    return StudyList(studies=views, next=page.next, unphotographed=others)


def view_study(study_id: int) -> StudyView:
    study = queries.get_study(current.reader(), current.user(), study_id, elsewhere=True)
    current.record_view("study_viewed", study.id)
    return present_study(None, current.user(), study)


@blueprint.get("/studies")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(StudyList)
@requires(may_read_studies)
def list_studies(filters: Filters) -> StudyList:
    """List studies, newest first."""
    return view_studies(Search(**dict(filters)))


@blueprint.post("/studies/search")
@blueprint.input(Search, arg_name="search")
@blueprint.output(StudyList)
@requires(may_read_studies)
def search_studies(search: Search) -> StudyList:
    """Search studies by patient too. This is a POST so that no name or id is in a URL."""
    return view_studies(search)


@blueprint.get("/studies/<id:study_id>")
@blueprint.output(StudyView)
@requires(may_read_studies)
def get_study(study_id: int) -> StudyView:
    """Get a study, with the photographs of each eye."""
    return view_study(study_id)


@blueprint.get("/studies/<id:study_id>/progress")
@blueprint.output(StudyProgress)
@requires(may_read_studies)
def get_progress(study_id: int) -> StudyProgress:
    """Get how far a study's analysis is. It tells nothing of the patient, so polling it is not audited."""
    study = queries.get_study(current.reader(), current.user(), study_id, elsewhere=True)
    analysed = sum(bool(placement.photograph.analyses) for placement in study.placements)
    return StudyProgress(state=study.state, photographs=len(study.placements), analysed=analysed)
