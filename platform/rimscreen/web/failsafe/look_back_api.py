from apiflask import APIBlueprint
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_look_back
from rimscreen.core.paging import Paging, page_of
from rimscreen.follow_up import look_backs
from rimscreen.follow_up.look_backs import Scope
from rimscreen.records.tables.follow_up import LookBack
from rimscreen.views import look_backs as presenters
from rimscreen.views.look_backs import ChangedStudies, LookBackView, Preview
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("look_back_api", __name__, tag="Look-backs")


class LookBackList(BaseModel):
    look_backs: list[LookBackView]
    next: int | None


def view_look_backs(paging: Paging) -> LookBackList:
    db, user = current.reader(), current.user()
    page = page_of(db, presenters.look_backs_of(user), paging, newest_first=True)
    views = [presenters.present_look_back(db, user, one) for one in page.rows]
    return LookBackList(look_backs=views, next=page.next)


def view_look_back(look_back_id: int) -> LookBackView:
    return presenters.present_look_back(current.reader(), current.user(), _find(look_back_id))


def view_changed(look_back_id: int, paging: Paging) -> ChangedStudies:
    changed = presenters.present_changed(current.reader(), current.user(), _find(look_back_id), paging)
    if study_ids := [study.study_id for study in changed.studies]:
        current.record_view("look_back_viewed", look_back_id=look_back_id, study_ids=study_ids)
    return changed


def start(scope: Scope) -> int:
    with current.transaction() as db:
        look_back = look_backs.start(db, current.user(), scope)
    look_backs.feed(current.programme().database, seconds=0.2)
    return look_back.id


def stop(look_back_id: int) -> None:
    look_back = _find(look_back_id)
    with current.transaction() as db:
        look_backs.stop(db, current.user(), look_back)


def _find(look_back_id: int) -> LookBack:
    return presenters.get_look_back(current.reader(), current.user(), look_back_id)


@blueprint.post("/look-backs/preview")
@blueprint.input(Scope, arg_name="scope")
@blueprint.output(Preview)
@requires(may_look_back)
def preview_look_back(scope: Scope) -> Preview:
    """Count the studies that a look-back would send. Nothing changes."""
    return presenters.present_preview(current.reader(), current.user(), scope)


@blueprint.post("/look-backs")
@blueprint.input(Scope, arg_name="scope")
@blueprint.output(LookBackView, status_code=201)
@requires(may_look_back)
def start_look_back(scope: Scope) -> LookBackView:
    """Send the studies that one grader or one model version touched for grading again."""
    return view_look_back(start(scope))


@blueprint.get("/look-backs")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(LookBackList)
@requires(may_look_back)
def list_look_backs(paging: Paging) -> LookBackList:
    """List the look-backs at your sites, newest first."""
    return view_look_backs(paging)


@blueprint.get("/look-backs/<id:look_back_id>")
@blueprint.output(LookBackView)
@requires(may_look_back)
def get_look_back(look_back_id: int) -> LookBackView:
    """Get a look-back's progress."""
    return view_look_back(look_back_id)


@blueprint.get("/look-backs/<id:look_back_id>/changed")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(ChangedStudies)
@requires(may_look_back)
def list_changed(look_back_id: int, paging: Paging) -> ChangedStudies:
    """List the studies whose new result differs from their outcome before."""
    return view_changed(look_back_id, paging)


@blueprint.post("/look-backs/<id:look_back_id>/stop")
@blueprint.output(LookBackView)
@requires(may_look_back)
def stop_look_back(look_back_id: int) -> LookBackView:
    """Send no more of its studies. Those that graders already have are still graded."""
    stop(look_back_id)
    return view_look_back(look_back_id)
