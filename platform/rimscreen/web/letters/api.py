from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_contact_patients, may_read_studies
from rimscreen.reports.letters import mailings, showing
from rimscreen.reports.letters.mailings import LetterStep, MailingStep, NewMailing
from rimscreen.reports.letters.showing import LetterList, MailingView, Outbox
from rimscreen.reports.letters.writing import Reader
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, inline_pdf

blueprint = APIBlueprint("letters_api", __name__, tag="Letters")


class Addressee(BaseModel):
    to: Reader = "patient"


@blueprint.get("/studies/<id:study_id>/letter.pdf")
@blueprint.input(Addressee, location="query", arg_name="asked")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_read_studies)
def get_letter(study_id: int, asked: Addressee) -> Response:
    """Get the result letter as it would be written today, once there is an outcome. It stays owed."""
    pdf = showing.print_letter(current.programme(), current.user(), study_id, asked.to)
    return inline_pdf(pdf, f"letter-{study_id}-{asked.to}.pdf")


@blueprint.get("/studies/<id:study_id>/letters")
@blueprint.output(LetterList)
@requires(may_contact_patients)
def list_letters(study_id: int) -> LetterList:
    """List the letters that a study is owed or has had."""
    return showing.view_letters(current.programme(), current.user(), study_id)


@blueprint.get("/letters")
@blueprint.output(Outbox)
@requires(may_contact_patients)
def get_outbox() -> Outbox:
    """Count each site's owed letters, and list the mailings."""
    return showing.present_outbox(current.reader(), current.user())


@blueprint.get("/letters/<id:letter_id>.pdf")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_contact_patients)
def get_kept_letter(letter_id: int) -> Response:
    """Get a letter as it was printed, with the doctor's."""
    pdf = showing.print_kept(current.programme(), current.user(), letter_id)
    return inline_pdf(pdf, f"printed-letter-{letter_id}.pdf")


@blueprint.post("/letters/<id:letter_id>")
@blueprint.input(LetterStep, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_contact_patients)
def record_letter_step(letter_id: int, new: LetterStep) -> str:
    """Put one letter back, record that its result was told in another way, or owe it again."""
    with current.transaction() as db:
        mailings.take_letter_step(db, current.user(), letter_id, new)
    return ""


@blueprint.post("/mailings")
@blueprint.input(NewMailing, arg_name="new")
@blueprint.output(MailingView, status_code=201)
@requires(may_contact_patients)
def start_mailing(new: NewMailing) -> MailingView:
    """Print a site's owed letters, up to 1,000. With none left, it gives the latest unsent mailing again."""
    with current.transaction() as db:
        mailing = mailings.start_mailing(db, current.user(), new)
    return showing.view_mailing(current.programme(), current.user(), mailing.id)


@blueprint.get("/mailings/<id:mailing_id>")
@blueprint.output(MailingView)
@requires(may_contact_patients)
def get_mailing(mailing_id: int) -> MailingView:
    """Get a mailing and its letters."""
    return showing.view_mailing(current.programme(), current.user(), mailing_id)


@blueprint.get("/mailings/<id:mailing_id>.pdf")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_contact_patients)
def get_mailing_pdf(mailing_id: int) -> Response:
    """Get a mailing's letters as one PDF, but for any that must no longer be posted."""
    pdf = showing.print_mailing(current.programme(), current.user(), mailing_id)
    return inline_pdf(pdf, f"mailing-{mailing_id}.pdf")


@blueprint.post("/mailings/<id:mailing_id>")
@blueprint.input(MailingStep, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_contact_patients)
def record_mailing_step(mailing_id: int, new: MailingStep) -> str:
    """Mark a mailing as sent, or put its letters back among the owed."""
    with current.transaction() as db:
        mailings.take_mailing_step(db, current.user(), mailing_id, new)
    return ""
