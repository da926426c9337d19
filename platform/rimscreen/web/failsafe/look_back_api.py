from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_look_back
from rimscreen.core.paging import Paging
from rimscreen.follow_up import look_backs
from rimscreen.follow_up.look_backs import Scope
from rimscreen.views.look_backs import (
    ChangedStudies,
    LookBackList,
    LookBackPreview,
    LookBackView,
    present_preview,
    view_changed,
    view_look_back,
    view_look_backs,
)
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("look_back_api", __name__, tag="Look-backs")


@blueprint.post("/look-backs/preview")
@blueprint.input(Scope, arg_name="scope")
@blueprint.output(LookBackPreview)
@requires(may_look_back)
def preview_look_back(scope: Scope) -> LookBackPreview:
    """Count the studies that a look-back would send. Nothing changes."""
    return present_preview(current.reader(), current.user(), scope)


@blueprint.post("/look-backs")
@blueprint.input(Scope, arg_name="scope")
@blueprint.output(LookBackView, status_code=201)
@requires(may_look_back)
def start_look_back(scope: Scope) -> LookBackView:
    """Send the studies that one grader or one model version touched for grading again."""
    look_back_id = look_backs.start(current.programme().database, current.user(), scope)
    return view_look_back(current.reader(), current.user(), look_back_id)


@blueprint.get("/look-backs")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(LookBackList)
@requires(may_look_back)
def list_look_backs(paging: Paging) -> LookBackList:
    """List the look-backs at your sites, newest first."""
    return view_look_backs(current.reader(), current.user(), paging)


@blueprint.get("/look-backs/<id:look_back_id>")
@blueprint.output(LookBackView)
@requires(may_look_back)
def get_look_back(look_back_id: int) -> LookBackView:
    """Get a look-back's progress."""
    return view_look_back(current.reader(), current.user(), look_back_id)


@blueprint.get("/look-backs/<id:look_back_id>/changed")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(ChangedStudies)
@requires(may_look_back)
def list_changed(look_back_id: int, paging: Paging) -> ChangedStudies:
    """List the studies whose new result differs from their outcome before."""
    return view_changed(current.programme(), current.user(), look_back_id, paging)


@blueprint.post("/look-backs/<id:look_back_id>/stop")
@blueprint.output(LookBackView)
@requires(may_look_back)
def stop_look_back(look_back_id: int) -> LookBackView:
    """Send no more of its studies. Those that graders already have are still graded."""
    with current.transaction() as db:
        look_backs.stop(db, current.user(), look_back_id)
    return view_look_back(current.reader(), current.user(), look_back_id)
