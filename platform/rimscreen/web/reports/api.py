from datetime import datetime

from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_read_reports
from rimscreen.core.database import now
from rimscreen.reports import issuing
from rimscreen.reports.document import Kind, ProgrammeReport, Report
from rimscreen.reports.making import MEDIA_TYPES, FileFormat, as_file, make_report
from rimscreen.reports.selection import Filters, Selection
from rimscreen.reports.tables import IssuedReport
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download

blueprint = APIBlueprint("reports_api", __name__, tag="Reports")

KINDS = "<any(programme, graders, model):kind>"


class IssuedView(BaseModel):
    id: int
    kind: Kind
    scope: list[str]
    issued_at: datetime
    issued_by: str
    sha256: dict[FileFormat, str] = Field(description="Of each format's file.")

    @classmethod
    def of(cls, issued: IssuedReport) -> "IssuedView":
        about = {"issued_at": issued.created_at, "issued_by": issued.author.name, "sha256": issued.digests}
        return cls(id=issued.id, kind=issued.kind, scope=issued.scope, **about)


class IssuedList(BaseModel):
    reports: list[IssuedView]


def selected(filters: Filters) -> Selection:
    return Selection.of(current.reader(), current.user(), filters)


def view_report(kind: Kind, filters: Filters) -> Report:
    selection = selected(filters)
    current.record_view("report_viewed", report=kind, site_ids=selection.site_ids)
    return make_report(current.reader(), kind, selection)


@blueprint.get("/reports/programme")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(ProgrammeReport)
@requires(may_read_reports)
def get_programme_report(filters: Filters) -> Report:
    """Count the photographs, analyses, studies and outcomes at your sites, with the programme report."""
    return view_report("programme", filters)


@blueprint.get("/reports/<any(graders, model):kind>")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(Report)
@requires(may_read_reports)
def get_report(kind: Kind, filters: Filters) -> Report:
    """Get the `graders` or the `model` report."""
    return view_report(kind, filters)


@blueprint.get(f"/reports/{KINDS}.<any(csv, pdf):file_format>")
@blueprint.input(Filters, location="query", arg_name="filters")
@blueprint.output(A_FILE, content_type="application/octet-stream")
@requires(may_read_reports)
def download_report(kind: Kind, file_format: FileFormat, filters: Filters) -> Response:
    """Download the `programme`, `graders` or `model` report as `csv` or `pdf`."""
    data = as_file(view_report(kind, filters), file_format)
    return download(data, f"{kind}-report-{now():%Y-%m-%d}.{file_format}", MEDIA_TYPES[file_format])


def issue_report(kind: Kind, filters: Filters) -> int:
    selection = selected(filters)
    report = make_report(current.reader(), kind, selection)
    return issuing.issue(current.programme(), current.user(), report, selection)


@blueprint.post(f"/reports/{KINDS}/issue")
@blueprint.input(Filters, arg_name="filters")
@blueprint.output(IssuedView, status_code=201)
@requires(may_read_reports)
def issue(kind: Kind, filters: Filters) -> IssuedView:
    """Issue a report, which is then kept as it is now."""
    return IssuedView.of(issuing.get_issued(current.reader(), current.user(), issue_report(kind, filters)))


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
    issued, data = view_issued(report_id, file_format)
    name = f"{issued.kind}-report-{issued.created_at:%Y-%m-%d}-issue-{issued.id}.{file_format}"
    return download(data, name, MEDIA_TYPES[file_format])


def view_issued(report_id: int, file_format: FileFormat) -> tuple[IssuedReport, bytes]:
    issued = issuing.get_issued(current.reader(), current.user(), report_id)
    current.record_view("report_viewed", report=issued.kind, report_id=issued.id, site_ids=issued.site_ids)
    return issued, issuing.file_of(current.programme(), issued, file_format)
