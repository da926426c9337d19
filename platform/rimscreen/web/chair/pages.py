from apiflask import APIBlueprint
from flask import Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_upload
from rimscreen.accounts.queries import sites_of
from rimscreen.chair import slots, visits
from rimscreen.chair.visits import ChairDetails, NewVisit, PatientSearch
from rimscreen.settling.editing import Contact, facts_of
from rimscreen.views.chair import view_found, view_slot_picture, view_visit
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.clinical import save_form
from rimscreen_models.limits import MAX_BYTES

blueprint = APIBlueprint("chair", __name__, enable_openapi=False)

SITE_COOKIE, SECONDS_IT_LASTS = "rimscreen-site", 365 * 24 * 3600  # a computer stays at its clinic


@blueprint.post("/chair")
@requires(may_upload)
def search() -> ResponseReturnValue:
    return forms.pass_on(".index")


@blueprint.get("/chair")
@requires(may_upload)
def index() -> Response:
    asked, sites = forms.read(PatientSearch), sites_of(current.reader(), current.user())
    if str(asked.visit_date) == forms.fields().get("offered"):  # the page may have stood open overnight
        asked.visit_date = None
    kept = next((one.name for one in sites if str(one.id) == request.cookies.get(SITE_COOKIE)), None)
    asked.site = asked.site or kept or (sites[0].name if len(sites) == 1 else None)
    found = view_found(current.programme(), current.user(), asked) if asked.site else None
    response = Response(render_template("chair/index.html", asked=asked, found=found, sites=sites))
    if site := next((one for one in sites if found and one.name == found.site), None):
        response.set_cookie(SITE_COOKIE, str(site.id), SECONDS_IT_LASTS, httponly=True, samesite="Lax")
    return response


@blueprint.post("/chair/visits")
@requires(may_upload)
def start() -> ResponseReturnValue:
    new = forms.read(NewVisit)
    with current.transaction() as db:
        study = visits.start_visit(db, current.user(), new)
    return redirect(url_for(".visit", study_id=study.id))


@blueprint.get("/chair/<id:study_id>")
@requires(may_upload)
def visit(study_id: int) -> str:
    view = view_visit(current.programme(), current.user(), study_id)
    return render_template("chair/visit.html", visit=view, facts=facts_of(view.patient), max_bytes=MAX_BYTES)


@blueprint.post("/chair/<id:study_id>/clinical")
@requires(may_upload)
def save(study_id: int) -> ResponseReturnValue:
    return forms.done(
        f"The clinical data is saved.{save_form(study_id)}", url_for(".visit", study_id=study_id)
    )


@blueprint.post("/chair/<id:study_id>/finish")
@requires(may_upload)
def finish(study_id: int) -> ResponseReturnValue:
    meaning = save_form(study_id)
    slots.finish(current.programme(), current.user(), study_id)
    return forms.done(f"The visit is finished.{meaning}", url_for(".index"))


@blueprint.post("/chair/<id:study_id>/patient")
@requires(may_upload)
def edit(study_id: int) -> ResponseReturnValue:
    cleared = {name: None for name in Contact.model_fields if request.form.get(name) == ""}
    with current.transaction() as db:
        visits.edit_details(db, current.user(), study_id, forms.read(ChairDetails, **cleared), forms.seen())
    return forms.done("The details are saved.", url_for(".visit", study_id=study_id))


@blueprint.get("/chair/<id:study_id>/photographs/<id:photograph_id>.jpg")
@requires(may_upload)
def picture(study_id: int, photograph_id: int) -> Response:
    jpeg = view_slot_picture(current.programme(), current.user(), study_id, photograph_id)
    return Response(jpeg, mimetype="image/jpeg")
