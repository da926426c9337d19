from apiflask import APIBlueprint
from flask import request

from rimscreen.accounts.permissions import may_upload
from rimscreen.chair import slots, visits
from rimscreen.chair.visits import ChairDetails, NewVisit, PatientSearch
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.views.chair import ChairVisit, Found, Slots, present_slots, view_found, view_visit
from rimscreen.views.receipts import LineView, present_line
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.intake.uploads import file_name, idempotency_key
from rimscreen_models.limits import MAX_BYTES
from rimscreen_models.results import Eye

blueprint = APIBlueprint("chair_api", __name__, tag="Chair-side")


class NewEye(Entry):
    eye: Eye


@blueprint.url_value_preprocessor
def _lift_the_size_limit(endpoint: str | None, _: object) -> None:
    if endpoint == "chair_api.send_photograph":
        request.max_content_length = MAX_BYTES


@blueprint.post("/visits/search")
@blueprint.input(PatientSearch, arg_name="search")
@blueprint.output(Found)
@requires(may_upload)
def search_patients(search: PatientSearch) -> Found:
    """Find a patient for a visit. This is a POST so that no name or id is in a URL."""
    return view_found(current.programme(), current.user(), search)


@blueprint.post("/visits")
@blueprint.input(NewVisit, arg_name="new")
@blueprint.output(ChairVisit, status_code=201)
@requires(may_upload)
def start_visit(new: NewVisit) -> ChairVisit:
    """Start a visit, for a patient who was found or for a new one. Its `id` is its study's."""
    with current.transaction() as db:
        study = visits.start_visit(db, current.user(), new)
    return view_visit(current.programme(), current.user(), study.id)


@blueprint.get("/visits/<id:study_id>")
@blueprint.output(ChairVisit)
@requires(may_upload)
def get_visit(study_id: int) -> ChairVisit:
    """Get a visit, as the clinic sees it."""
    return view_visit(current.programme(), current.user(), study_id)


@blueprint.post("/visits/<id:study_id>/patient")
@blueprint.input(ChairDetails, arg_name="details")
@blueprint.output(ChairVisit)
@requires(may_upload)
def edit_details(study_id: int, details: ChairDetails) -> ChairVisit:
    """Bring the patient's details up to date."""
    with current.transaction() as db:
        visits.edit_details(db, current.user(), study_id, details, None)
    return view_visit(current.programme(), current.user(), study_id)


@blueprint.get("/visits/<id:study_id>/slots")
@blueprint.output(Slots)
@requires(may_upload)
def get_slots(study_id: int) -> Slots:
    """Get whether each of a visit's photographs will do."""
    return present_slots(current.reader(), current.user(), study_id)


@blueprint.post("/visits/<id:study_id>/slots/<any(R, L):eye>")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def send_photograph(study_id: int, eye: Eye) -> LineView:
    """Send one eye's photograph, with the body and headers of a batch's file. Earlier ones stay beside it."""
    if request.mimetype.startswith("multipart/"):
        raise Problem("Send the photograph's bytes as the body.")
    sent = file_name() or "photograph", request.input_stream, request.content_length, idempotency_key()
    return present_line(slots.send(current.programme(), current.user(), study_id, eye, *sent))


@blueprint.post("/visits/<id:study_id>/photographs/<id:photograph_id>/eye")
@blueprint.input(NewEye, arg_name="new")
@blueprint.output(Slots)
@requires(may_upload)
def change_eye(study_id: int, photograph_id: int, new: NewEye) -> Slots:
    """Move a photograph to the other slot, until the visit is finished."""
    with current.transaction() as db:
        slots.change_eye(db, current.user(), study_id, photograph_id, new.eye)
    return present_slots(current.reader(), current.user(), study_id)


@blueprint.post("/visits/<id:study_id>/photographs/<id:photograph_id>/take-out")
@blueprint.output(Slots)
@requires(may_upload)
def take_out(study_id: int, photograph_id: int) -> Slots:
    """Take out a photograph that is not this patient's, until the visit is finished. It is held."""
    with current.transaction() as db:
        slots.take_out(db, current.user(), study_id, photograph_id)
    return present_slots(current.reader(), current.user(), study_id)


@blueprint.post("/visits/<id:study_id>/finish")
@blueprint.output(Slots)
@requires(may_upload)
def finish(study_id: int) -> Slots:
    """Send a visit to graders. One that is left open goes by itself after half an hour."""
    slots.finish(current.programme(), current.user(), study_id)
    return present_slots(current.reader(), current.user(), study_id)
