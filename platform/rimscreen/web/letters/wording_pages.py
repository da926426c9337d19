from apiflask import APIBlueprint
from flask import render_template, request
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.reports.letters import letterhead, wording, writing
from rimscreen.reports.letters.letterhead import NewLetterhead
from rimscreen.reports.letters.passages import BLANKS, PASSAGES
from rimscreen.reports.letters.wording import Language, NewWording
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.downloads import inline_pdf
from rimscreen.web.letters import make_room_for_a_logo

blueprint = APIBlueprint("wording", __name__, enable_openapi=False)
blueprint.url_value_preprocessor(make_room_for_a_logo)


@blueprint.get("/wording")
@requires(may_administer)
def show() -> str:
    view = wording.present_wording(current.reader(), forms.read(Language).language)
    head = letterhead.present_letterhead(letterhead.in_force(current.reader()))
    return render_template(
        "letters/wording.html",
        view=view,
        head=head,
        seen=wording.wording_facts(view),
        head_seen=letterhead.letterhead_facts(head.version),
        blanks=BLANKS,
        longest=wording.LONGEST_PASSAGE,
    )


@blueprint.post("/wording")
@requires(may_administer)
def save() -> ResponseReturnValue:
    new = _typed()
    with current.transaction() as db:
        view = wording.change_wording(db, current.user(), new, forms.seen())
    return forms.done(f"The {view.name} wording is saved. Letters that have been printed keep their words.")


@blueprint.post("/wording/preview")
@requires(may_administer)
def preview() -> ResponseReturnValue:
    return inline_pdf(writing.specimens_pdf(current.reader(), _typed()), "specimens.pdf")


@blueprint.post("/letterhead")
@requires(may_administer)
def save_letterhead() -> ResponseReturnValue:
    new, file = forms.read(NewLetterhead), request.files.get("logo")
    logo = letterhead.logo_from(file.read()) if file else b"" if "no_logo" in request.form else None
    with current.transaction() as db:
        letterhead.change_letterhead(db, current.user(), new, logo, forms.seen())
    return forms.done("The letterhead is saved.")


def _typed() -> NewWording:
    """A browser sends each line break as two characters."""
    texts = {name: request.form[name].replace("\r\n", "\n") for name in PASSAGES if name in request.form}
    return forms.read(NewWording, passages=texts)
