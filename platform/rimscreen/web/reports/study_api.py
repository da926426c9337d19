from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.reports.study_report import print_study
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, inline_pdf

blueprint = APIBlueprint("study_report_api", __name__, tag="Studies")


@blueprint.get("/studies/<id:study_id>/report.pdf")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_read_studies)
def get_study_report(study_id: int) -> Response:
    """Get a study's one-page report. It is marked provisional until the outcome is final."""
    return inline_pdf(*print_study(current.programme(), current.user(), study_id))
