from apiflask import APIBlueprint
from flask import Response, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_read_reports, may_read_studies
from rimscreen.accounts.queries import sites_of
from rimscreen.core.days import check_order
from rimscreen.reports import document, exports, issuing
from rimscreen.reports.document import Report, ReportKind
from rimscreen.reports.making import TITLES, view_report
from rimscreen.reports.plotting import plot
from rimscreen.reports.selection import ReportFilters, cameras_at
from rimscreen.reports.study_report import print_study
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.downloads import inline_pdf
from rimscreen.web.reports import KINDS

blueprint = APIBlueprint("reports", __name__, enable_openapi=False)
blueprint.add_app_template_global(plot)
blueprint.add_app_template_global(document.shown, "cell_value")
blueprint.add_app_template_global(document.interval, "cell_interval")


def _page(name: str, tab: str, filters: ReportFilters | None = None, **values: object) -> str:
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
@blueprint.input(ReportFilters, location="query", arg_name="filters")
@requires(may_read_reports)
def show(filters: ReportFilters, kind: ReportKind = "programme") -> str:
    return _page(
        "report",
        kind,
        filters,
        report=view_report(current.programme(), current.user(), kind, filters),
        issued=None,
    )


@blueprint.post(f"/reports/{KINDS}")
@requires(may_read_reports)
def choose(kind: ReportKind) -> ResponseReturnValue:
    """A POST, so that dates in the wrong order lead back to the form."""
    return redirect(_report_at(kind, forms.read(ReportFilters)))


@blueprint.post(f"/reports/{KINDS}/issue")
@requires(may_read_reports)
def issue(kind: ReportKind) -> ResponseReturnValue:
    filters, seen = forms.read(ReportFilters), forms.seen()
    if seen is not None and seen != filters.given():
        page = _report_at(kind, filters)
        flash("Nothing is issued yet. Read the report for your new choice, and then issue it.", "warn")
        return redirect(page)
    issued = issuing.issue(current.programme(), current.user(), kind, filters)
    page = url_for(".show_issued", report_id=issued.id)
    return forms.done("The report is issued, and will be kept as it is.", page)


def _report_at(kind: ReportKind, filters: ReportFilters) -> str:
    check_order(filters.first_date, filters.last_date)
    return url_for(".show", kind=kind, **filters.given())


@blueprint.get("/reports/issued")
@requires(may_read_reports)
def list_issued() -> str:
    return _page(
        "issued", "issued", reports=issuing.issued_reports(current.reader(), current.user()), titles=TITLES
    )


@blueprint.get("/reports/issued/<id:report_id>")
@requires(may_read_reports)
def show_issued(report_id: int) -> str:
    issued, data = issuing.view_issued(current.programme(), current.user(), report_id, "json")
    return _page("report", "issued", report=Report.model_validate_json(data), issued=issued)


@blueprint.get("/reports/export")
@blueprint.input(ReportFilters, location="query", arg_name="filters")
@requires(may_read_reports)
def list_exports(filters: ReportFilters) -> str:
    return _page("exports", "export", filters, exports=exports.exports_of(current.reader(), current.user()))


@blueprint.post("/reports/export")
@requires(may_read_reports)
def start_export() -> ResponseReturnValue:
    filters = forms.read(ReportFilters)
    exports.start(current.programme(), current.user(), filters)
    return forms.done("The export is listed below.", url_for(".list_exports", **filters.given()))


@blueprint.get("/studies/<id:study_id>/report.pdf")
@requires(may_read_studies)
def study_report(study_id: int) -> Response:
    return inline_pdf(*print_study(current.programme(), current.user(), study_id))
