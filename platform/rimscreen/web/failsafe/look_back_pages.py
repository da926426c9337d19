import sqlalchemy as sa
from apiflask import APIBlueprint
from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_look_back
from rimscreen.accounts.queries import colleagues_of
from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging
from rimscreen.follow_up.look_backs import Scope, touched
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import Grade
from rimscreen.views.look_backs import present_preview
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.failsafe import look_back_api as api

blueprint = forms.answering(APIBlueprint("look_backs", __name__, enable_openapi=False))


@blueprint.get("/look-backs")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_look_back)
def index(paging: Paging) -> str:
    db = current.reader()
    has_graded = sa.exists().where(Grade.grader_id == User.id)
    return render_template(
        "failsafe/look_backs.html",
        page=api.view_look_backs(paging),
        graders=[(one.name, one.name) for one in db.scalars(colleagues_of(current.user()).where(has_graded))],
        models=sorted((model, model) for model in db.scalars(sa.select(Analysis.model).distinct())),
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
    look_back_id = api.start(forms.read(Scope))
    return forms.done("The look-back has started.", url_for(".show", look_back_id=look_back_id))


@blueprint.get("/look-backs/<id:look_back_id>")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_look_back)
def show(look_back_id: int, paging: Paging) -> str:
    look_back, changed = api.view_look_back(look_back_id), api.view_changed(look_back_id, paging)
    return render_template("failsafe/look_back.html", look_back=look_back, changed=changed)


@blueprint.post("/look-backs/<id:look_back_id>/stop")
@requires(may_look_back)
def stop(look_back_id: int) -> ResponseReturnValue:
    api.stop(look_back_id)
    return forms.done("No more of its studies will be sent. Those that graders have are still graded.")
