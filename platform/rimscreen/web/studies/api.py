from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.records.search import StudyFilters, StudySearch
from rimscreen.views.comparisons import Comparisons, view_comparisons
from rimscreen.views.studies import StudyView
from rimscreen.views.visits import StudyList, StudyProgress, view_progress, view_studies, view_study
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("studies_api", __name__, tag="Studies")


@blueprint.get("/studies")
@blueprint.input(StudyFilters, location="query", arg_name="filters")
@blueprint.output(StudyList)
@requires(may_read_studies)
def list_studies(filters: StudyFilters) -> StudyList:
    """List studies, newest first."""
    return view_studies(current.programme(), current.user(), StudySearch(**dict(filters)))


@blueprint.post("/studies/search")
@blueprint.input(StudySearch, arg_name="search")
@blueprint.output(StudyList)
@requires(may_read_studies)
def search_studies(search: StudySearch) -> StudyList:
    """Search studies by patient too. This is a POST so that no name or id is in a URL."""
    return view_studies(current.programme(), current.user(), search)


@blueprint.get("/studies/<id:study_id>")
@blueprint.output(StudyView)
@requires(may_read_studies)
def get_study(study_id: int) -> StudyView:
    """Get a study, with the photographs of each eye."""
    return view_study(current.programme(), current.user(), study_id)


@blueprint.get("/studies/<id:study_id>/comparisons")
@blueprint.output(Comparisons)
@requires(may_read_studies)
def get_comparisons(study_id: int) -> Comparisons:
    """Get how each photograph lies over the patient's earlier ones, and how its disc has changed."""
    return view_comparisons(current.programme(), current.user(), study_id)


@blueprint.get("/studies/<id:study_id>/progress")
@blueprint.output(StudyProgress)
@requires(may_read_studies)
def get_progress(study_id: int) -> StudyProgress:
    """Get how far a study's analysis is. It tells nothing of the patient, so polling it is not audited."""
    return view_progress(current.reader(), current.user(), study_id)
