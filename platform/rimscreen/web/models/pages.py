from contextlib import suppress

from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import OperationalError

from rimscreen.accounts.permissions import may_administer
from rimscreen.proving import adapting, overview, versions
from rimscreen.settling import validation_sets
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("models", __name__, enable_openapi=False)


@blueprint.app_template_global()
def cameras_without_triage() -> int:
    with suppress(OperationalError):  # the page that tells of an outage asks too
        return overview.cameras_without_triage(current.reader())
    return 0


@blueprint.get("/models")
@requires(may_administer)
def index() -> str:
    seen, view = versions.choice_facts(current.reader()), overview.present_models(current.programme())
    return render_template(
        "models/index.html",
        view=view,
        seen=seen,
        called={one.camera: one.called for one in view.cameras},
        usable=[
            (one.name, one.name)
            for one in view.versions
            if one.state == "ready" or one.name == view.installed
        ],
    )


@blueprint.get("/models/camera")
@requires(may_administer)
def camera() -> str:
    db, installed = current.reader(), current.programme().bundle.version
    return render_template(
        "models/camera.html",
        progress=overview.present_progress(db),
        view=overview.present_camera(db, installed, request.args.get("camera", "")),
    )


@blueprint.post("/models/choices")
@requires(may_administer)
def put_in_force() -> ResponseReturnValue:
    versions.put_in_force(current.programme(), current.user(), forms.read(versions.NewChoice), forms.seen())
    return forms.done("It is in force for new photographs. No result has changed.", url_for(".index"))


@blueprint.post("/models/<id:version_id>/shadow")
@requires(may_administer)
def set_shadow(version_id: int) -> ResponseReturnValue:
    in_shadow = forms.read(versions.Shadowing).in_shadow
    versions.set_shadow(current.programme(), current.user(), version_id, in_shadow)
    started = "It runs in shadow. Open a camera to compare it with the version in force."
    return forms.done(started if in_shadow else "It no longer runs in shadow.", url_for(".index"))


@blueprint.post("/models/adaptations")
@requires(may_administer)
def adapt() -> ResponseReturnValue:
    new = forms.read(adapting.NewAdaptation)
    adapting.start(current.programme(), current.user(), new.camera)
    return redirect(url_for(".camera", camera=new.camera, _anchor="adapt"))


@blueprint.post("/validation-sets/<id:batch_id>/delete")
@requires(may_administer)
def delete_validation_set(batch_id: int) -> ResponseReturnValue:
    validation_sets.delete(current.programme(), current.user(), batch_id)
    return forms.done("The validation set is deleted.", url_for(".index"))
