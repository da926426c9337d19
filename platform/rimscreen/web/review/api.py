"""A grader's calls."""

from apiflask import APIBlueprint
from flask import Response, jsonify
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_grade
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.grading import corrections, grades, leases
from rimscreen.grading.entries import DraftEntry, GradeEntry, Impression
from rimscreen.pathway import eyes
from rimscreen.records.tables.grading import Review
from rimscreen.views.reviews import (
    Recorded,
    ReviewLease,
    ReviewView,
    Workload,
    present_lease,
    present_workload,
    view_review,
)
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.review.tickets import is_ticket_for
from rimscreen_models.results import Eye

blueprint = APIBlueprint("review_api", __name__, tag="Review")

NOTHING = {204: "Nothing waits for this user"}


class Ahead(BaseModel):
    after: int | None = Field(None, ge=0, le=MAX_ID, description="A review that you hold: get the next one.")


class EyeChange(Entry):
    photograph_id: int
    eye: Eye


class EyeChanges(Entry):
    changes: list[EyeChange] = Field(max_length=1000)
    draft: DraftEntry | None = Field(None, description="Your draft as it stands with the eyes changed.")


def _lease_or_nothing(review: Review | None) -> Response:
    return jsonify(present_lease(review).model_dump()) if review else Response(status=204)


@blueprint.post("/reviews/next")
@blueprint.input(Ahead, location="query", arg_name="ahead")
@blueprint.output(ReviewLease)
@blueprint.doc(responses=NOTHING)
@requires(may_grade)
def next_review(ahead: Ahead) -> Response:
    """Lease the next study. Until that review ends, this call gives it again."""
    with current.transaction() as db:
        review = leases.next_review(db, current.user(), ahead.after)
    return _lease_or_nothing(review)


@blueprint.get("/reviews/workload")
@blueprint.output(Workload)
@requires(may_grade)
def get_workload() -> Workload:
    """Count what waits for you, beside the reviews that you hold."""
    return present_workload(current.reader(), current.user())


@blueprint.get("/reviews/<id:review_id>")
@blueprint.output(ReviewView)
@requires(may_grade)
def get_review(review_id: int) -> ReviewView:
    """Get an open review of yours, with its study and the patient's earlier visits."""
    return view_review(current.programme(), current.user(), review_id)


@blueprint.post("/reviews/<id:review_id>/impression")
@blueprint.input(Impression, arg_name="impression")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def give_impression(review_id: int, impression: Impression) -> str:
    """Record your impression from the photographs, which unmasks the model's answer."""
    with current.transaction() as db:
        grades.give_impression(db, current.user(), review_id, impression)
    return ""


@blueprint.post("/reviews/<id:review_id>/draft")
@blueprint.input(DraftEntry, arg_name="entry")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def save_draft(review_id: int, entry: DraftEntry) -> str:
    """Keep what you have entered so far. If the review ends without it, a senior is told what you found."""
    has_ticket = is_ticket_for(review_id, entry.ticket)
    leases.save_draft(current.programme().database, current.user(), review_id, entry, has_ticket=has_ticket)
    return ""


@blueprint.post("/reviews/<id:review_id>/grade")
@blueprint.input(GradeEntry, arg_name="entry")
@blueprint.output(Recorded)
@requires(may_grade)
def give_grade(review_id: int, entry: GradeEntry) -> Recorded:
    """Record your grade and end the review. Sending it again records nothing more."""
    grade = grades.give_grade(current.programme().database, current.user(), review_id, entry)
    return Recorded(id=grade.id, study_id=grade.study_id)


@blueprint.post("/reviews/<id:review_id>/corrections")
@blueprint.input(corrections.OutlineEdit, arg_name="change")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def correct(review_id: int, change: corrections.OutlineEdit) -> str:
    """Correct a photograph's outlines, or turn it. This replaces your last correction of it."""
    with current.transaction() as db:
        corrections.correct(db, current.user(), review_id, change)
    return ""


@blueprint.post("/reviews/<id:review_id>/eyes")
@blueprint.input(EyeChanges, arg_name="body")
@blueprint.output(ReviewLease)
@blueprint.doc(responses={204: "The new round is for other graders"})
@requires(may_grade)
def change_eyes(review_id: int, body: EyeChanges) -> Response:
    """Change which eye photographs are of. That starts a new round, and gives your review in it."""
    asked = {change.photograph_id: change.eye for change in body.changes}
    with current.transaction() as db:
        review = eyes.change_eyes(db, current.user(), review_id, asked, body.draft)
    return _lease_or_nothing(review)


@blueprint.post("/reviews/<id:review_id>/renew")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def renew(review_id: int) -> str:
    """Keep the lease for another twenty minutes."""
    with current.transaction() as db:
        leases.hold(db, current.user(), review_id)
    return ""


@blueprint.post("/reviews/<id:review_id>/skip")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def skip(review_id: int) -> str:
    """Leave the study to others. You are not offered it again for an hour."""
    with current.transaction() as db:
        leases.end(db, current.user(), leases.lock_review(db, current.user(), review_id)[1], "skipped")
    return ""


@blueprint.post("/reviews/<id:review_id>/release")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def release(review_id: int) -> str:
    """Give the study back to the queue."""
    with current.transaction() as db:
        leases.end(db, current.user(), leases.lock_review(db, current.user(), review_id)[1], "released")
    return ""
