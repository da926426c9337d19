"""The workstation. Its script leases reviews and records grades through the API."""

from apiflask import APIBlueprint
from flask import render_template

from rimscreen.accounts.permissions import may_grade
from rimscreen.core.entry import MAX_TEXT
from rimscreen.grading.drafts import draft_of
from rimscreen.views import grading_words
from rimscreen.views.reviews import view_review
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.review.tickets import ticket_for
from rimscreen_models.risk import PART_NAMES

blueprint = APIBlueprint("review", __name__, enable_openapi=False)
blueprint.add_app_template_global(lambda: grading_words, "review_words")
blueprint.add_app_template_global(PART_NAMES.get, "part_name")
blueprint.add_app_template_global(lambda: MAX_TEXT, "longest_note")


@blueprint.get("/review")
@requires(may_grade)
def workstation() -> str:
    return render_template("review/workstation.html")


@blueprint.get("/review/<id:review_id>/case")
@requires(may_grade)
def case(review_id: int) -> str:
    """The part of the workstation that shows one review."""
    review = view_review(current.programme(), current.user(), review_id)
    draft = draft_of(current.reader(), review_id)
    return render_template("review/case.html", review=review, draft=draft, ticket=ticket_for(review_id))
