from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_oversee_queue, may_settle_identities
from rimscreen.follow_up import dismissals, remedies, steps
from rimscreen.follow_up.dismissals import Dismissed, Ticked
from rimscreen.follow_up.steps import NewStep
from rimscreen.grading import leases
from rimscreen.grading.queries import lock_study
from rimscreen.records.tables.follow_up import Track
from rimscreen.views import failsafe
from rimscreen.views.failsafe import AtSite, ListView, RowView, Summary, Window
from rimscreen.views.follow_ups import FollowUpView, view_follow_up
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, csv_download
from rimscreen.web.failsafe import DISMISSIBLE, NAME

blueprint = APIBlueprint("failsafe_api", __name__, tag="Failsafe")


class Summaries(BaseModel):
    lists: list[Summary]


@blueprint.get("/failsafe")
@blueprint.input(AtSite, location="query", arg_name="at")
@blueprint.output(Summaries)
@requires(may_oversee_queue)
def list_lists(at: AtSite) -> Summaries:
    """Count the rows on each failsafe list, and those that are overdue."""
    return Summaries(lists=failsafe.present_summaries(current.reader(), current.user(), at.site))


@blueprint.get(f"/failsafe/{NAME}")
@blueprint.input(Window, location="query", arg_name="window")
@blueprint.output(ListView)
@requires(may_oversee_queue)
def get_list(name: str, window: Window) -> ListView:
    """List a failsafe list's rows, with their ages and deadlines."""
    return failsafe.view_list(current.programme(), current.user(), name, window)


@blueprint.get(f"/failsafe/{NAME}/rows.csv")
@blueprint.input(AtSite, location="query", arg_name="at")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_oversee_queue)
def download_list(name: str, at: AtSite) -> Response:
    """Download a whole list."""
    return csv_download(
        name, RowView, failsafe.export_list(current.programme(), current.user(), name, at.site)
    )


@blueprint.post(f"/failsafe/{DISMISSIBLE}/dismiss")
@blueprint.input(Dismissed, arg_name="asked")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def dismiss_rows(name: str, asked: Dismissed) -> str:
    """Take rows off a list, with a reason."""
    with current.transaction() as db:
        dismissals.dismiss(db, current.user(), name, asked)
    return ""


@blueprint.post(f"/failsafe/{DISMISSIBLE}/restore")
@blueprint.input(Ticked, arg_name="asked")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def restore_rows(name: str, asked: Ticked) -> str:
    """Put dismissed rows back on their list."""
    with current.transaction() as db:
        dismissals.restore(db, current.user(), name, asked)
    return ""


@blueprint.get("/studies/<id:study_id>/follow-up")
@blueprint.output(FollowUpView)
@requires(may_oversee_queue)
def get_follow_up(study_id: int) -> FollowUpView:
    """Get the steps of a study's referral or recall, and those that may come next."""
    return view_follow_up(current.programme(), current.user(), study_id)


@blueprint.post("/studies/<id:study_id>/<any(referral, recall):track>")
@blueprint.input(NewStep, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_oversee_queue)
def record_step(study_id: int, track: Track, new: NewStep) -> str:
    """Record a step of a referral or a recall, such as that it was sent, booked or closed."""
    with current.transaction() as db:
        steps.take_step(db, current.user(), study_id, track, new)
    return ""


@blueprint.post("/studies/<id:study_id>/put-first")
@blueprint.output({}, status_code=204)
@requires(may_oversee_queue)
def put_study_first(study_id: int) -> str:
    """Move a waiting study to the front of the graders' queue."""
    with current.transaction() as db:
        leases.put_first(db, current.user(), lock_study(db, current.user(), study_id))
    return ""


@blueprint.post("/photographs/<id:photograph_id>/retry")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def retry_analysis(photograph_id: int) -> str:
    """Queue a failed analysis again."""
    with current.transaction() as db:
        remedies.retry_analysis(db, current.user(), photograph_id)
    return ""
