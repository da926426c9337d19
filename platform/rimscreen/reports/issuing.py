"""An issued report is kept as it was issued, whatever is graded, amended or erased later."""

import hashlib
import io

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.formats import moment
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.reports.document import Report
from rimscreen.reports.making import MEDIA_TYPES, FileFormat, as_file
from rimscreen.reports.selection import Selection, covers
from rimscreen.reports.tables import IssuedReport


def key_of(digest: str) -> str:
    return f"reports/{digest}"


def issue(programme: Programme, user: User, report: Report, selection: Selection) -> int:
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
    return issued.id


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


def file_of(programme: Programme, issued: IssuedReport, file_format: FileFormat) -> bytes:
    digest = issued.digests[file_format]
    data = programme.objects.get(key_of(digest))
    if hashlib.sha256(data).hexdigest() != digest:
        raise Conflict("The stored file is not the one that was issued. Restore it from a backup.")
    return data
