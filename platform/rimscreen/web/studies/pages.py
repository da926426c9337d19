from apiflask import APIBlueprint
from flask import Response, render_template, request
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.accounts.queries import sites_of
from rimscreen.core.keys import PictureSize
from rimscreen.pathway.pictures import picture_of
from rimscreen.records import studies
from rimscreen.records.search import Search, conditions
from rimscreen.records.tables.studies import Photograph
from rimscreen.views.headlines import headline_of
from rimscreen.views.lately import was_just_shown
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.studies.api import view_studies, view_study
from rimscreen_models.results import FLAG_MESSAGES

blueprint = APIBlueprint("studies", __name__, enable_openapi=False)
blueprint.add_app_template_global(FLAG_MESSAGES.get, "flag_message")
blueprint.add_app_template_global(headline_of)
blueprint.add_app_template_global(lambda: current.programme().bundle, "bundle")


@blueprint.post("/studies")
@requires(may_read_studies)
def search() -> ResponseReturnValue:
    return forms.pass_on(".index")


@blueprint.get("/studies")
@requires(may_read_studies)
def index() -> str:
    search = forms.read(Search)
    sites = [(site.name, site.name) for site in sites_of(current.reader(), current.user())]
    narrowed = bool(conditions(search))
    return render_template(
        "studies/index.html", page=view_studies(search), search=search, sites=sites, narrowed=narrowed
    )


@blueprint.get("/studies/<id:study_id>")
@requires(may_read_studies)
def show(study_id: int) -> str:
    return render_template("studies/study.html", study=view_study(study_id))


@blueprint.get("/photographs/<id:photograph_id>/<any(view, full, thumbnail):size>.jpg")
@requires(may_read_studies)
def picture(photograph_id: int, size: PictureSize) -> Response:
    photograph = studies.get_photograph(current.reader(), current.user(), photograph_id, elsewhere=True)
    _record_picture(photograph)
    response = Response(mimetype="image/jpeg")
    # The browser may keep it, but must ask, and so be checked, each time.
    response.headers["Cache-Control"] = "private, no-cache"
    response.set_etag(photograph.sha256)
    if photograph.sha256 in request.if_none_match:
        response.status_code = 304
    else:
        response.set_data(picture_of(current.programme(), photograph, size))
    return response


def _record_picture(photograph: Photograph) -> None:
    """Unless it is part of a page whose view is recorded, so that a list does not cost a hundred writes."""
    study_id = photograph.placement.study_id if photograph.placement else None
    if not (study_id and was_just_shown(current.reader(), current.user(), study_id)):
        current.record_view("picture_viewed", study_id, photograph_id=photograph.id)
