from datetime import datetime

from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_read_reports
from rimscreen.reports import exports
from rimscreen.reports.selection import ReportFilters
from rimscreen.reports.tables import ExportState
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download

blueprint = APIBlueprint("export_api", __name__, tag="Reports")


class ExportView(BaseModel, from_attributes=True):
    id: int
    created_at: datetime
    scope: list[str]
    state: ExportState
    studies: int
    parts: int | None
    parts_done: int
    expires_at: datetime


class ExportList(BaseModel):
    exports: list[ExportView]


@blueprint.post("/exports")
@blueprint.input(ReportFilters, arg_name="filters")
@blueprint.output(ExportView, status_code=201)
@requires(may_read_reports)
def start_export(filters: ReportFilters) -> ExportView:
    """Start a research export. A short one is done at once; for a long one, poll until it is."""
    export_id = exports.start(current.programme(), current.user(), filters)
    return ExportView.model_validate(exports.get_export(current.reader(), current.user(), export_id))


@blueprint.get("/exports")
@blueprint.output(ExportList)
@requires(may_read_reports)
def list_exports() -> ExportList:
    """List your exports that have not expired."""
    own = exports.exports_of(current.reader(), current.user())
    return ExportList(exports=[ExportView.model_validate(one) for one in own])


@blueprint.get("/exports/<id:export_id>")
@blueprint.output(ExportView)
@requires(may_read_reports)
def get_export(export_id: int) -> ExportView:
    """Get how far an export is."""
    return ExportView.model_validate(exports.get_export(current.reader(), current.user(), export_id))


@blueprint.get("/exports/<id:export_id>.csv")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_read_reports)
def download_export(export_id: int) -> Response:
    """Download an export that is done."""
    content = exports.download_export(current.programme(), current.user(), export_id)
    return download(content, "research-export.csv", "text/csv")
