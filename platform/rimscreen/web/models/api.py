from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_administer
from rimscreen.proving import adapting, overview, versions
from rimscreen.proving.adapting import NewAdaptation
from rimscreen.proving.bundles import MAX_BUNDLE_BYTES
from rimscreen.proving.overview import CameraEvidence, ModelsView, ProvingProgress
from rimscreen.proving.versions import NewChoice, Shadowing
from rimscreen.settling import validation_sets
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("models_api", __name__, tag="Models")


class OfCamera(BaseModel):
    camera: str


class Started(BaseModel):
    id: int


@blueprint.url_value_preprocessor
def _lift_the_size_limit(endpoint: str | None, _: object) -> None:
    if endpoint == "models_api.add_version":
        request.max_content_length = MAX_BUNDLE_BYTES


@blueprint.get("/models")
@blueprint.output(ModelsView)
@requires(may_administer)
def get_models() -> ModelsView:
    """List the model versions, and which is in force for each camera."""
    return overview.present_models(current.programme())


@blueprint.post("/models")
@blueprint.output(Started, status_code=202)
@requires(may_administer)
def add_version() -> Started:
    """Add a version. The body is a ZIP of its bundle's folder. It is `ready` once a worker has checked it."""
    return Started(id=versions.add_version(current.programme(), current.user(), request.input_stream))


@blueprint.post("/models/<id:version_id>/shadow")
@blueprint.input(Shadowing, arg_name="wanted")
@blueprint.output(ModelsView)
@requires(may_administer)
def set_shadow(version_id: int, wanted: Shadowing) -> ModelsView:
    """Start or stop running a version in shadow, where no grader sees it."""
    versions.set_shadow(current.programme(), current.user(), version_id, wanted.in_shadow)
    return overview.present_models(current.programme())


@blueprint.post("/models/choices")
@blueprint.input(NewChoice, arg_name="new")
@blueprint.output(ModelsView)
@requires(may_administer)
def put_in_force(new: NewChoice) -> ModelsView:
    """Put a version in force, or go back. Workers follow with their next photograph."""
    versions.put_in_force(current.programme(), current.user(), new)
    return overview.present_models(current.programme())


@blueprint.get("/models/camera")
@blueprint.input(OfCamera, location="query", arg_name="of")
@blueprint.output(CameraEvidence)
@requires(may_administer)
def get_camera(of: OfCamera) -> CameraEvidence:
    """Compare the version in force with those in shadow, on one camera's eyes."""
    return overview.present_camera(current.reader(), current.programme().bundle.version, of.camera)


@blueprint.post("/models/adaptations")
@blueprint.input(NewAdaptation, arg_name="new")
@blueprint.output(Started, status_code=202)
@requires(may_administer)
def adapt(new: NewAdaptation) -> Started:
    """Adapt the version in force to a camera. The answer comes among that camera's `adaptations`."""
    return Started(id=adapting.start(current.programme(), current.user(), new.camera))


@blueprint.get("/models/progress")
@blueprint.output(ProvingProgress)
@requires(may_administer)
def get_progress() -> ProvingProgress:
    """Get what workers have still to do for these pages."""
    return overview.present_progress(current.reader())


@blueprint.delete("/validation-sets/<id:batch_id>")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def delete_validation_set(batch_id: int) -> str:
    """Delete a validation set's photographs, names and diagnoses for good."""
    validation_sets.delete(current.programme(), current.user(), batch_id)
    return ""
