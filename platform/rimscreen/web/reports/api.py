from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_read_reports
from rimscreen.core import zone
from rimscreen.reports import issuing
from rimscreen.reports.document import ProgrammeReport, Report, ReportKind
from rimscreen.reports.issuing import IssuedView
from rimscreen.reports.making import MEDIA_TYPES, FileFormat, as_file, view_report
from rimscreen.reports.selection import ReportFilters
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download
from rimscreen.web.reports import KINDS

blueprint = APIBlueprint("reports_api", __name__, tag="Reports")


class IssuedList(BaseModel):
    reports: list[IssuedView]


@blueprint.get("/reports/programme")
@blueprint.input(ReportFilters, location="query", arg_name="filters")
@blueprint.output(ProgrammeReport)
@requires(may_read_reports)
def get_programme_report(filters: ReportFilters) -> Report:
    """Count the photographs, analyses, studies and outcomes at your sites, with the programme report."""
    return view_report(current.programme(), current.user(), "programme", filters)


@blueprint.get("/reports/<any(graders, model):kind>")
@blueprint.input(ReportFilters, location="query", arg_name="filters")
@blueprint.output(Report)
@requires(may_read_reports)
def get_report(kind: ReportKind, filters: ReportFilters) -> Report:
    """Get the `graders` or the `model` report."""
    return view_report(current.programme(), current.user(), kind, filters)


@blueprint.get(f"/reports/{KINDS}.<any(csv, pdf):file_format>")
@blueprint.input(ReportFilters, location="query", arg_name="filters")
@blueprint.output(A_FILE, content_type="application/octet-stream")
@requires(may_read_reports)
def download_report(kind: ReportKind, file_format: FileFormat, filters: ReportFilters) -> Response:
    """Download the `programme`, `graders` or `model` report as `csv` or `pdf`."""
    data = as_file(view_report(current.programme(), current.user(), kind, filters), file_format)
    return download(data, f"{kind}-report-{zone.today()}.{file_format}", MEDIA_TYPES[file_format])


@blueprint.post(f"/reports/{KINDS}/issue")
@blueprint.input(ReportFilters, arg_name="filters")
@blueprint.output(IssuedView, status_code=201)
@requires(may_read_reports)
def issue(kind: ReportKind, filters: ReportFilters) -> IssuedView:
    """Issue a report, which is then kept as it is now."""
    return issuing.issue(current.programme(), current.user(), kind, filters)


@blueprint.get("/reports/issued")
@blueprint.output(IssuedList)
@requires(may_read_reports)
def list_issued() -> IssuedList:
    """List the issued reports whose sites are all yours, newest first."""
    return IssuedList(
        reports=[IssuedView.of(one) for one in issuing.issued_reports(current.reader(), current.user())]
    )


@blueprint.get("/reports/issued/<id:report_id>.<any(csv, pdf, json):file_format>")
@blueprint.output(A_FILE, content_type="application/octet-stream")
@requires(may_read_reports)
def download_issued(report_id: int, file_format: FileFormat) -> Response:
    """Download an issued report as `csv`, `pdf` or `json`, byte for byte as it was issued."""
    issued, data = issuing.view_issued(current.programme(), current.user(), report_id, file_format)
    name = f"{issued.kind}-report-{zone.day_of(issued.issued_at)}-issue-{issued.id}.{file_format}"
    return download(data, name, MEDIA_TYPES[file_format])
