from contextlib import suppress

from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.core.problems import NotFound
from rimscreen.pathway.pictures import picture_of
from rimscreen.records.studies import get_study
from rimscreen.records.tables.studies import Photograph
from rimscreen.views.studies import present_study
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download
from rimscreen_models.results import Refused
from rimscreen_models.retinas import retina_jpeg

blueprint = APIBlueprint("study_report_api", __name__, tag="Studies")


def print_study(study_id: int) -> Response:
    from rimscreen.reports.study_pdf import study_pdf  # slow to import, and most processes never print

    programme, db = current.programme(), current.reader()
    view = present_study(
        None, current.user(), get_study(db, current.user(), study_id, elsewhere=True), "printed"
    )
    current.record_view("study_report_printed", study_id, final=view.final)

    def jpeg_of(photograph_id: int) -> bytes | None:
        with suppress(NotFound, Refused):
            return retina_jpeg(picture_of(programme, db.get_one(Photograph, photograph_id), "view"))
        return None

    pdf = study_pdf(view, jpeg_of)
    name = f"study-{study_id}{'' if view.final else '-provisional'}.pdf"
    response = download(pdf, name, "application/pdf", "inline")
    # A browser may hold its own PDF viewer to the policy that pages have.
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return response


@blueprint.get("/studies/<id:study_id>/report.pdf")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_read_studies)
def get_study_report(study_id: int) -> Response:
    """Get a study's one-page report. It is marked provisional until the outcome is final."""
    return print_study(study_id)
