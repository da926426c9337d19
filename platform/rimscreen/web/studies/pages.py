from apiflask import APIBlueprint
from flask import Response, render_template, request
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.accounts.queries import sites_of
from rimscreen.core.keys import PictureSize
from rimscreen.core.paging import Paging
from rimscreen.records.search import StudySearch
from rimscreen.views.comparisons import view_comparisons
from rimscreen.views.headlines import headline_of
from rimscreen.views.pictures import view_picture
from rimscreen.views.visits import view_studies, view_study
from rimscreen.web import current, forms
from rimscreen.web.access import requires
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
    search = forms.read(StudySearch)
    sites = [(site.name, site.name) for site in sites_of(current.reader(), current.user())]
    page = view_studies(current.programme(), current.user(), search)
    narrowed = any(value for field, value in search if field not in Paging.model_fields)
    return render_template("studies/index.html", page=page, search=search, sites=sites, narrowed=narrowed)


@blueprint.get("/studies/<id:study_id>")
@requires(may_read_studies)
def show(study_id: int) -> str:
    asked = current.programme(), current.user(), study_id
    return render_template("studies/study.html", study=view_study(*asked), compared=view_comparisons(*asked))


@blueprint.get("/photographs/<id:photograph_id>/<any(view, full, thumbnail):size>.jpg")
@requires(may_read_studies)
def picture(photograph_id: int, size: PictureSize) -> Response:
    sha256, jpeg = view_picture(
        current.programme(), current.user(), photograph_id, size, request.if_none_match
    )
    response = Response(jpeg, 304 if jpeg is None else 200, mimetype="image/jpeg")
    # The browser may keep it, but must ask, and so be checked, each time.
    response.headers["Cache-Control"] = "private, no-cache"
    response.set_etag(sha256)
    return response
