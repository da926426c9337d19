from apiflask import APIBlueprint
from flask import Response, request

from rimscreen.accounts.permissions import may_administer
from rimscreen.core.problems import NotFound
from rimscreen.reports.letters import letterhead, wording, writing
from rimscreen.reports.letters.letterhead import LetterheadView, NewLetterhead, present_letterhead
from rimscreen.reports.letters.wording import Language, NewWording, WordingView
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, inline_pdf
from rimscreen.web.letters import make_room_for_a_logo

blueprint = APIBlueprint("wording_api", __name__, tag="Letters")
blueprint.url_value_preprocessor(make_room_for_a_logo)


@blueprint.get("/wording")
@blueprint.input(Language, location="query", arg_name="asked")
@blueprint.output(WordingView)
@requires(may_administer)
def get_wording(asked: Language) -> WordingView:
    """Get the letters' passages in one language."""
    return wording.present_wording(current.reader(), asked.language)


@blueprint.post("/wording")
@blueprint.input(NewWording, arg_name="new")
@blueprint.output(WordingView)
@requires(may_administer)
def change_wording(new: NewWording) -> WordingView:
    """Edit or translate passages. Letters that have been printed keep their words."""
    with current.transaction() as db:
        return wording.change_wording(db, current.user(), new)


@blueprint.post("/wording/preview")
@blueprint.input(NewWording, arg_name="new")
@blueprint.output(A_FILE, content_type="application/pdf")
@requires(may_administer)
def preview_wording(new: NewWording) -> Response:
    """Get a specimen of every letter with these passages, which are not saved."""
    return inline_pdf(writing.specimens_pdf(current.reader(), new), "specimens.pdf")


@blueprint.get("/letterhead")
@blueprint.output(LetterheadView)
@requires(may_administer)
def get_letterhead() -> LetterheadView:
    """Get the letterhead."""
    return present_letterhead(letterhead.in_force(current.reader()))


@blueprint.post("/letterhead")
@blueprint.input(NewLetterhead, arg_name="new")
@blueprint.output(LetterheadView)
@requires(may_administer)
def change_letterhead(new: NewLetterhead) -> LetterheadView:
    """Set the programme's name, contact lines and language."""
    with current.transaction() as db:
        return present_letterhead(letterhead.change_letterhead(db, current.user(), new))


@blueprint.get("/letterhead/logo")
@blueprint.output(A_FILE, content_type="image/png")
@requires(may_administer)
def get_logo() -> Response:
    """Get the logo."""
    if logo := letterhead.in_force(current.reader()).logo:
        return Response(logo, mimetype="image/png")
    raise NotFound("The letterhead has no logo.")


@blueprint.post("/letterhead/logo")
@blueprint.output(LetterheadView)
@requires(may_administer)
def change_logo() -> LetterheadView:
    """Set the logo to the picture that is the request's body. An empty body removes it."""
    upload = request.get_data()
    logo = upload and letterhead.logo_from(upload)
    with current.transaction() as db:
        return present_letterhead(letterhead.change_letterhead(db, current.user(), None, logo))
