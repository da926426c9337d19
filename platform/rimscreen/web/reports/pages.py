from apiflask import APIBlueprint
from flask import Response, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_read_reports, may_read_studies
from rimscreen.accounts.queries import sites_of
from rimscreen.reports import document, exports, issuing
from rimscreen.reports.document import Kind, Report
from rimscreen.reports.making import TITLES
from rimscreen.reports.plotting import plot
from rimscreen.reports.selection import Filters, cameras_at
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.reports.api import KINDS, issue_report, view_issued, view_report
from rimscreen.web.reports.export_api import begin_export
from rimscreen.web.reports.study_api import print_study

blueprint = forms.answering(APIBlueprint("reports", __name__, enable_openapi=False))
blueprint.add_app_template_global(plot)
blueprint.add_app_template_global(document.shown, "cell_value")
blueprint.add_app_template_global(document.interval, "cell_interval")


def _page(name: str, tab: str, filters: Filters | None = None, **values: object) -> str:
    """With no filters, it has no form to choose them."""
    if filters:
        sites = sites_of(current.reader(), current.user())
        cameras = cameras_at(current.reader(), [site.id for site in sites])
        values |= {"sites": [site.name for site in sites], "cameras": cameras}
    chosen = filters.given() if filters else {}
    return render_template(
        f"reports/{name}.html", tab=tab, filters=filters, chosen=chosen, key=document.KEY, **values
    )


@blueprint.get("/reports")
@blueprint.get(f"/reports/{KINDS}")
@blueprint.input(Filters, location="query", arg_name="filters")
@requires(may_read_reports)
def show(filters: Filters, kind: Kind = "programme") -> str:
    return _page("report", kind, filters, report=view_report(kind, filters), issued=None)


@blueprint.post(f"/reports/{KINDS}/issue")
@requires(may_read_reports)
def issue(kind: Kind) -> ResponseReturnValue:
    page = url_for(".show_issued", report_id=issue_report(kind, forms.read(Filters)))
    return forms.done("The report is issued, and will be kept as it is.", page)


@blueprint.get("/reports/issued")
@requires(may_read_reports)
def list_issued() -> str:
    return _page(
        "issued", "issued", reports=issuing.issued_reports(current.reader(), current.user()), titles=TITLES
    )


@blueprint.get("/reports/issued/<id:report_id>")
@requires(may_read_reports)
def show_issued(report_id: int) -> str:
    issued, data = view_issued(report_id, "json")
    return _page("report", "issued", report=Report.model_validate_json(data), issued=issued)


@blueprint.get("/reports/export")
@blueprint.input(Filters, location="query", arg_name="filters")
@requires(may_read_reports)
def list_exports(filters: Filters) -> str:
    return _page("exports", "export", filters, exports=exports.exports_of(current.reader(), current.user()))


@blueprint.post("/reports/export")
@requires(may_read_reports)
def start_export() -> ResponseReturnValue:
    filters = forms.read(Filters)
    begin_export(filters)
    return forms.done("The export is listed below.", url_for(".list_exports", **filters.given()))


@blueprint.get("/studies/<id:study_id>/report.pdf")
@requires(may_read_studies)
def study_report(study_id: int) -> Response:
    return print_study(study_id)
