"""Makes a report from what the database holds now, and gives it in each format."""

from typing import Literal

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.reports.document import ProgrammeReport, Report, ReportKind
from rimscreen.reports.graders_report import graders_report
from rimscreen.reports.model_report import model_report
from rimscreen.reports.programme_report import programme_report
from rimscreen.reports.report_csv import report_csv
from rimscreen.reports.report_pdf import report_pdf
from rimscreen.reports.selection import ReportFilters, Selection
from rimscreen.views.shown import note_view, showing

FileFormat = Literal["pdf", "csv", "json"]

TITLES: dict[ReportKind, str] = {
    "programme": "Programme report",
    "graders": "Graders report",
    "model": "Model report",
}
MEDIA_TYPES: dict[FileFormat, str] = {"pdf": "application/pdf", "csv": "text/csv", "json": "application/json"}


def make_report(db: Session, kind: ReportKind, selection: Selection) -> Report:
    heading = {"kind": kind, "title": TITLES[kind], "scope": selection.in_words(db)}
    if kind == "programme":
        body, counts = programme_report(db, selection)
        return ProgrammeReport(**heading, **dict(body), **dict(counts))
    return Report(**heading, **dict((graders_report if kind == "graders" else model_report)(db, selection)))


def view_report(programme: Programme, user: User, kind: ReportKind, filters: ReportFilters) -> Report:
    with showing(programme, user) as db:
        selection = Selection.of(db, user, filters)
        note_view(db, "report_viewed", report=kind, site_ids=selection.site_ids)
        return make_report(db, kind, selection)


def as_file(report: Report, file_format: FileFormat) -> bytes:
    if file_format == "pdf":
        return report_pdf(report)
    return (report_csv(report) if file_format == "csv" else report.model_dump_json()).encode()
