"""The PDFs that other systems get."""

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.formats import day
from rimscreen.core.programme import Programme
from rimscreen.deliveries.words import TITLE, WITHDRAWN
from rimscreen.records.published import Published
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.studies import Study
from rimscreen.reports.study_report import pdf_of
from rimscreen.views.studies import present_study


def report_pdf(programme: Programme, db: Session, study: Study) -> bytes:
    """As a manager would print it, but with nothing of a round that is still open, such as a look-back's."""
    view = present_study(User(id=0, name="", roles=["manager"]), study, "printed")
    if not view.final:
        view.grades = [one for one in view.grades if one.round < view.round or view.stage == "closed"]
        decided_at = view.result.created_at if view.result else None
        view.flags = [
            one for one in view.flags if one.settled_at or (decided_at and one.created_at <= decided_at)
        ]
        view.final = True
    return pdf_of(programme, db, view)


def withdrawal_pdf(publication: Publication, content: Published) -> bytes:
    """It says nothing of whose the photographs were."""
    from rimscreen.reports.printing import print_pdf, typed  # slow to import

    assert content.issued_at
    facts = {
        "Patient": typed(publication.name or "Name not given"),
        "Id": typed(publication.identifier),
        "Visit": day(content.visit_date) if content.visit_date else "Not given",
        "Withdrawn": day(content.issued_at),
    }
    return print_pdf("withdrawal", title=f"{TITLE} withdrawn", words=WITHDRAWN, facts=facts)
