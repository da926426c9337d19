"""Printing a study's one-page report."""

from contextlib import suppress

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway.pictures import picture_of
from rimscreen.records.examinations import clinical_of
from rimscreen.records.studies import get_study
from rimscreen.records.tables.studies import Photograph
from rimscreen.reports.letters import letterhead
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import StudyView, present_study
from rimscreen_models.results import Refused
from rimscreen_models.retinas import retina_jpeg


def print_study(programme: Programme, user: User, study_id: int) -> tuple[bytes, str]:
    """The PDF, and a name for its file."""
    with showing(programme, user) as db:
        view = present_study(user, get_study(db, user, study_id, elsewhere=True), "printed")
        note_view(db, "study_report_printed", study_id, final=view.final)
        return pdf_of(programme, db, view), f"study-{study_id}{'' if view.final else '-provisional'}.pdf"


def pdf_of(programme: Programme, db: Session, view: StudyView) -> bytes:
    from rimscreen.reports.study_pdf import study_pdf  # slow to import, and most processes never print

    def jpeg_of(photograph_id: int) -> bytes | None:
        with suppress(NotFound, Refused):
            return retina_jpeg(picture_of(programme, db.get_one(Photograph, photograph_id), "view"))
        return None

    return study_pdf(view, clinical_of(db, view.id), jpeg_of, letterhead.for_layout(letterhead.in_force(db)))
