from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_contact_patients
from rimscreen.records.letters import HOLDS
from rimscreen.reports.letters import languages, mailings, showing
from rimscreen.reports.letters.mailings import LetterStep, MailingStep, NewMailing
from rimscreen.reports.letters.passages import KINDS
from rimscreen.views.studies import StudyView
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("letters", __name__, enable_openapi=False)
blueprint.add_app_template_global(lambda: {"kinds": KINDS, "holds": HOLDS}, "letter_words")
blueprint.add_app_template_filter(languages.name_of, "language_name")

DONE = {
    "put_back": "The letter is put back, as never sent.",
    "told": "The result is marked as told. If that is wrong, send the letter from the study's page.",
    "again": "The letter is owed again.",
}


@blueprint.app_template_global()
def letters_of(study: StudyView) -> list[showing.LetterView]:
    return showing.present_letters(current.reader(), study)


@blueprint.get("/letters")
@requires(may_contact_patients)
def index() -> str:
    outbox = showing.present_outbox(current.reader(), current.user())
    return render_template("letters/index.html", outbox=outbox, most=mailings.MOST_LETTERS)


@blueprint.post("/letters/<id:letter_id>")
@requires(may_contact_patients)
def take_letter_step(letter_id: int) -> ResponseReturnValue:
    new = forms.read(LetterStep)
    with current.transaction() as db:
        mailings.take_letter_step(db, current.user(), letter_id, new)
    return forms.done(DONE[new.step])


@blueprint.post("/mailings")
@requires(may_contact_patients)
def start() -> ResponseReturnValue:
    new = forms.read(NewMailing)
    with current.transaction() as db:
        mailing = mailings.start_mailing(db, current.user(), new)
    return forms.done("The letters are ready to print.", url_for(".show", mailing_id=mailing.id))


@blueprint.get("/mailings/<id:mailing_id>")
@requires(may_contact_patients)
def show(mailing_id: int) -> str:
    mailing = showing.view_mailing(current.programme(), current.user(), mailing_id)
    return render_template("letters/mailing.html", mailing=mailing)


@blueprint.post("/mailings/<id:mailing_id>")
@requires(may_contact_patients)
def take_mailing_step(mailing_id: int) -> ResponseReturnValue:
    new = forms.read(MailingStep)
    with current.transaction() as db:
        mailings.take_mailing_step(db, current.user(), mailing_id, new)
    done = "is marked as sent" if new.step == "sent" else "is put back, and its letters are owed again"
    return forms.done(f"Mailing {mailing_id} {done}.", url_for(".index"))
