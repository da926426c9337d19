from apiflask import APIBlueprint
from flask import Response, render_template, request

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.analysis.keys import PictureSize, picture_key
from rimscreen.paging import Paging
from rimscreen.studies import queries
from rimscreen.studies.api import view_studies, view_study
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.results import FLAG_MESSAGES

blueprint = APIBlueprint("studies", __name__, template_folder="templates", enable_openapi=False)
blueprint.add_app_template_global(FLAG_MESSAGES.get, "flag_message")
blueprint.add_app_template_global(lambda: current.programme().bundle, "bundle")


@blueprint.get("/studies")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_studies)
def index(paging: Paging) -> str:
    return render_template("studies/index.html", page=view_studies(paging))


@blueprint.get("/studies/<id:study_id>")
@requires(may_read_studies)
def show(study_id: int) -> str:
    return render_template("studies/study.html", study=view_study(study_id))


@blueprint.get("/photographs/<id:photograph_id>/<any(view, full, thumbnail):size>.jpg")
@requires(may_read_studies)
def picture(photograph_id: int, size: PictureSize) -> Response:
    photograph = queries.get_photograph(current.reader(), current.user(), photograph_id)
    response = Response(mimetype="image/jpeg")
    # The browser may keep it, but must ask, and so be checked, each time.
    response.headers["Cache-Control"] = "private, no-cache"
    response.set_etag(photograph.sha256)
    if photograph.sha256 in request.if_none_match:
        response.status_code = 304
    else:
        response.set_data(current.programme().objects.get(picture_key(photograph.sha256, size)))
    return response
