from collections.abc import Iterable, Iterator

from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_oversee_queue, may_settle_identities
from rimscreen.audit.tables import EventKind
from rimscreen.core.problems import Conflict
from rimscreen.follow_up import dismissals, steps
from rimscreen.follow_up.dismissals import Dismissed, Ticked
from rimscreen.follow_up.lists import LISTS
from rimscreen.follow_up.steps import NewStep
from rimscreen.grading import leases
from rimscreen.grading.queries import lock_study
from rimscreen.pathway import analysis_jobs
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.follow_up import Track
from rimscreen.views import failsafe
from rimscreen.views.failsafe import AtSite, ListView, RowView, Summary, Window
from rimscreen.views.follow_ups import FollowUpView, present_follow_up
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, csv_download
from rimscreen.web.studies.api import view_study

blueprint = APIBlueprint("failsafe_api", __name__, tag="Failsafe")


def any_of(names: Iterable[str]) -> str:
    """The part of a route that takes one of these lists' names."""
    return f"<any({', '.join(map(repr, names))}):name>"


NAME = any_of(LISTS)
DISMISSIBLE = any_of(name for name, one in LISTS.items() if one.dismissible)


class Summaries(BaseModel):
    lists: list[Summary]


def view_list(name: str, window: Window, kind: EventKind = "failsafe_listed") -> ListView:
    view = failsafe.present_list(current.reader(), current.user(), name, window)
    named = LISTS[name].named(view.rows)
    if any(named.values()):
        current.record_view(kind, None, list=name, **named)
    return view


def take_step(study_id: int, track: Track, new: NewStep) -> None:
    with current.transaction() as db:
        steps.take_step(db, current.user(), study_id, track, new)


def put_first(study_id: int) -> None:
    with current.transaction() as db:
        leases.put_first(db, current.user(), lock_study(db, current.user(), study_id))


def retry(photograph_id: int) -> None:
    with current.transaction() as db:
        photograph = get_photograph(db, current.user(), photograph_id)
        its_own = analysis_jobs.first_of(photograph.id)
        if not analysis_jobs.retry(db, current.user(), its_own, photograph_id=photograph.id):
            raise Conflict("The photograph has no failed analysis.")


def dismiss(name: str, asked: Dismissed) -> None:
    with current.transaction() as db:
        dismissals.dismiss(db, current.user(), name, asked)


def restore(name: str, asked: Ticked) -> None:
    with current.transaction() as db:
        dismissals.restore(db, current.user(), name, asked)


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
    return view_list(name, window)


@blueprint.get(f"/failsafe/{NAME}/rows.csv")
@blueprint.input(AtSite, location="query", arg_name="at")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_oversee_queue)
def download_list(name: str, at: AtSite) -> Response:
    """Download a whole list."""

    def page(after: str | None) -> ListView:
        return view_list(name, Window(site=at.site, after=after, limit=1000), "failsafe_exported")

    def pages(view: ListView) -> Iterator[list[RowView]]:
        yield view.rows
        while view.next:
            view = page(view.next)
            yield view.rows

    return csv_download(name, RowView, pages(page(None)))


@blueprint.post(f"/failsafe/{DISMISSIBLE}/dismiss")
@blueprint.input(Dismissed, arg_name="asked")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def dismiss_rows(name: str, asked: Dismissed) -> str:
    """Take rows off a list, with a reason."""
    dismiss(name, asked)
    return ""


@blueprint.post(f"/failsafe/{DISMISSIBLE}/restore")
@blueprint.input(Ticked, arg_name="asked")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def restore_rows(name: str, asked: Ticked) -> str:
    """Put dismissed rows back on their list."""
    restore(name, asked)
    return ""


@blueprint.get("/studies/<id:study_id>/follow-up")
@blueprint.output(FollowUpView)
@requires(may_oversee_queue)
def get_follow_up(study_id: int) -> FollowUpView:
    """Get the steps of a study's referral or recall, and those that may come next."""
    return present_follow_up(current.reader(), view_study(study_id))


@blueprint.post("/studies/<id:study_id>/<any(referral, recall):track>")
@blueprint.input(NewStep, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_oversee_queue)
def record_step(study_id: int, track: Track, new: NewStep) -> str:
    """Record a step of a referral or a recall, such as that it was sent, booked or closed."""
    take_step(study_id, track, new)
    return ""


@blueprint.post("/studies/<id:study_id>/put-first")
@blueprint.output({}, status_code=204)
@requires(may_oversee_queue)
def put_study_first(study_id: int) -> str:
    """Move a waiting study to the front of the graders' queue."""
    put_first(study_id)
    return ""


@blueprint.post("/photographs/<id:photograph_id>/retry")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def retry_analysis(photograph_id: int) -> str:
    """Queue a failed analysis again."""
    retry(photograph_id)
    return ""
