"""An issued report is kept as it was issued, whatever is graded, amended or erased later."""

import hashlib
import io
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.formats import moment
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.reports.document import ReportKind
from rimscreen.reports.making import MEDIA_TYPES, FileFormat, as_file, make_report
from rimscreen.reports.selection import ReportFilters, Selection, covers
from rimscreen.reports.tables import IssuedReport
from rimscreen.views.shown import note_view, showing


class IssuedView(BaseModel):
    id: int
    kind: ReportKind
    scope: list[str]
    issued_at: datetime
    issued_by: str
    sha256: dict[FileFormat, str] = Field(description="Of each format's file.")

    @classmethod
    def of(cls, issued: IssuedReport) -> "IssuedView":
        about = {"issued_at": issued.created_at, "issued_by": issued.author.name, "sha256": issued.digests}
        return cls(id=issued.id, kind=issued.kind, scope=issued.scope, **about)


def key_of(digest: str) -> str:
    return f"reports/{digest}"


def issue(programme: Programme, user: User, kind: ReportKind, filters: ReportFilters) -> IssuedView:
    with programme.database.read() as db:
        selection = Selection.of(db, user, filters)
        report = make_report(db, kind, selection)
    issued_at = now()
    report = report.model_copy(update={"issue": f"Issued by {user.name} on {moment(issued_at)}"})
    digests = {}
    for file_format in MEDIA_TYPES:
        data = as_file(report, file_format)
        digests[file_format] = hashlib.sha256(data).hexdigest()
        programme.objects.put(key_of(digests[file_format]), io.BytesIO(data))
    about = {"site_ids": selection.site_ids, "digests": digests}
    with programme.database.write() as db:
        issued = IssuedReport(
            created_at=issued_at, author_id=user.id, kind=report.kind, scope=report.scope, **about
        )
        db.add(issued)
        db.flush()
        # With its digests, so that the trail's chain vouches for the files.
        record(db, user, "report_issued", None, report_id=issued.id, report=report.kind, **about)
        return IssuedView.of(issued)


def issued_reports(db: Session, user: User) -> list[IssuedReport]:
    """Those whose sites are all the user's, newest first."""
    own = {site.id for site in sites_of(db, user)}
    every = db.scalars(sa.select(IssuedReport).order_by(IssuedReport.id.desc()))
    return [one for one in every if own.issuperset(one.site_ids)]


def get_issued(db: Session, user: User, report_id: int) -> IssuedReport:
    issued = db.get(IssuedReport, report_id)
    if issued is None or not covers(db, user, issued.site_ids):
        raise NotFound("There is no such report.")
    return issued


def view_issued(
    programme: Programme, user: User, report_id: int, file_format: FileFormat
) -> tuple[IssuedView, bytes]:
    with showing(programme, user) as db:
        issued = get_issued(db, user, report_id)
        note_view(db, "report_viewed", report=issued.kind, report_id=issued.id, site_ids=issued.site_ids)
        return IssuedView.of(issued), file_of(programme, issued, file_format)


def file_of(programme: Programme, issued: IssuedReport, file_format: FileFormat) -> bytes:
    digest = issued.digests[file_format]
    data = programme.objects.get(key_of(digest))
    if hashlib.sha256(data).hexdigest() != digest:
        raise Conflict("The stored file is not the one that was issued. Restore it from a backup.")
    return data
