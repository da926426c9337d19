from apiflask import APIBlueprint
from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_look_back
from rimscreen.core.paging import Paging
from rimscreen.follow_up import look_backs
from rimscreen.follow_up.look_backs import Scope, touched
from rimscreen.views.look_backs import (
    choices,
    present_preview,
    view_changed,
    view_look_back,
    view_look_backs,
)
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("look_backs", __name__, enable_openapi=False)


@blueprint.get("/look-backs")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_look_back)
def index(paging: Paging) -> str:
    graders, models = choices(current.reader(), current.user())
    return render_template(
        "failsafe/look_backs.html",
        page=view_look_backs(current.reader(), current.user(), paging),
        graders=[(name, name) for name in graders],
        models=[(model, model) for model in models],
    )


@blueprint.post("/look-backs/preview")
@requires(may_look_back)
def check() -> ResponseReturnValue:
    """So that a fault goes back to its form, and a refused start to a preview that can be read again."""
    scope = forms.read(Scope)
    touched(current.reader(), current.user(), scope)
    return redirect(url_for(".preview", **scope.model_dump()))


@blueprint.get("/look-backs/preview")
@requires(may_look_back)
def preview() -> str:
    scope = forms.read(Scope)
    counts = present_preview(current.reader(), current.user(), scope)
    return render_template("failsafe/look_back_preview.html", scope=scope, preview=counts)


@blueprint.post("/look-backs")
@requires(may_look_back)
def start() -> ResponseReturnValue:
    look_back_id = look_backs.start(current.programme().database, current.user(), forms.read(Scope))
    return forms.done("The look-back has started.", url_for(".show", look_back_id=look_back_id))


@blueprint.get("/look-backs/<id:look_back_id>")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_look_back)
def show(look_back_id: int, paging: Paging) -> str:
    look_back = view_look_back(current.reader(), current.user(), look_back_id)
    changed = view_changed(current.programme(), current.user(), look_back_id, paging)
    return render_template("failsafe/look_back.html", look_back=look_back, changed=changed)


@blueprint.post("/look-backs/<id:look_back_id>/stop")
@requires(may_look_back)
def stop(look_back_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        look_backs.stop(db, current.user(), look_back_id)
    return forms.done("No more of its studies will be sent. Those that graders have are still graded.")
