from datetime import datetime

from apiflask import APIBlueprint
from flask import render_template, request
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_oversee_queue, may_settle_identities
from rimscreen.accounts.queries import sites_of
from rimscreen.core.database import now
from rimscreen.core.formats import counted
from rimscreen.core.problems import Problem
from rimscreen.follow_up import dismissals, remedies, steps
from rimscreen.follow_up.dismissals import Dismissed, Ticked
from rimscreen.follow_up.lists import LISTS
from rimscreen.follow_up.steps import NewStep
from rimscreen.grading import leases
from rimscreen.grading.queries import lock_study
from rimscreen.records.tables.follow_up import Track
from rimscreen.views import failsafe, failsafe_words
from rimscreen.views.failsafe import AtSite, Window
from rimscreen.views.follow_ups import FollowUpView, present_follow_up
from rimscreen.views.settling import cards_for
from rimscreen.views.studies import StudyView
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.failsafe import DISMISSIBLE, NAME

blueprint = APIBlueprint("failsafe", __name__, enable_openapi=False)
blueprint.add_app_template_global(lambda: failsafe_words, "failsafe_words")
blueprint.add_app_template_global(steps.step_facts)


@blueprint.app_template_global()
def follow_up_of(study: StudyView) -> FollowUpView:
    return present_follow_up(current.reader(), current.user(), study)


@blueprint.app_template_filter()
def span(moment: datetime) -> str:
    """How far it is from now, either way."""
    hours = int(abs(now() - moment).total_seconds() / 3600)
    if hours < 48:
        return counted(hours, "hour") if hours else "under an hour"
    return counted(round(hours / 24), "day")


@blueprint.get("/failsafe")
@blueprint.input(AtSite, location="query", arg_name="at")
@requires(may_oversee_queue)
def index(at: AtSite) -> str:
    db, user = current.reader(), current.user()
    groups: dict[str, list[failsafe.Summary]] = {}
    summaries = failsafe.present_summaries(db, user, at.site)
    for summary in (one for one in summaries if one.count):
        groups.setdefault(LISTS[summary.name].group, []).append(summary)
    clear = [one for one in summaries if not one.count]
    return render_template(
        "failsafe/index.html", groups=groups, clear=clear, sites=sites_of(db, user), site=at.site or None
    )


@blueprint.get(f"/failsafe/{NAME}")
@blueprint.input(Window, location="query", arg_name="window")
@requires(may_oversee_queue)
def show(name: str, window: Window) -> str:
    view = failsafe.view_list(current.programme(), current.user(), name, window)
    cards = None if window.dismissed else cards_for(current.reader(), name, [row.id for row in view.rows])
    return render_template(
        "failsafe/list.html" if cards is None else f"patients/{name}.html",
        view=view,
        the_list=LISTS[name],
        cards=cards,
        dismissed=window.dismissed,
        site=window.site or None,
        sites=sites_of(current.reader(), current.user()),
    )


@blueprint.post(f"/failsafe/{DISMISSIBLE}/dismiss")
@requires(may_settle_identities)
def dismiss(name: str) -> ResponseReturnValue:
    asked = forms.read(Dismissed, ids=_ticked())
    with current.transaction() as db:
        dismissals.dismiss(db, current.user(), name, asked)
    return forms.done(f"Dismissed {counted(len(asked.ids), 'row')}. You can put them back under Dismissed.")


@blueprint.post(f"/failsafe/{DISMISSIBLE}/restore")
@requires(may_settle_identities)
def restore(name: str) -> ResponseReturnValue:
    asked = forms.read(Ticked, ids=_ticked())
    with current.transaction() as db:
        dismissals.restore(db, current.user(), name, asked)
    return forms.done(f"Put {counted(len(asked.ids), 'row')} back on the list.")


@blueprint.post("/studies/<id:study_id>/<any(referral, recall):track>")
@requires(may_oversee_queue)
def take_step(study_id: int, track: Track) -> ResponseReturnValue:
    new = forms.read(NewStep)
    with current.transaction() as db:
        steps.take_step(db, current.user(), study_id, track, new, forms.seen())
    return forms.done(f"The {track} of study {study_id} is marked as {new.step}.")


@blueprint.post("/studies/<id:study_id>/put-first")
@requires(may_oversee_queue)
def put_first(study_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        leases.put_first(db, current.user(), lock_study(db, current.user(), study_id))
    return forms.done(f"Study {study_id} is at the front of the queue.")


@blueprint.post("/photographs/<id:photograph_id>/retry")
@requires(may_settle_identities)
def retry(photograph_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        remedies.retry_analysis(db, current.user(), photograph_id)
    return forms.done("The photograph is queued again.")


def _ticked() -> list[str]:
    if "ids" not in request.form:
        raise Problem("Tick the rows first.")
    return request.form.getlist("ids")
