"""What of a study is masked from a user."""

from dataclasses import dataclass

from rimscreen.accounts.permissions import may_arbitrate, may_see_scores
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.records.tables.studies import Study
from rimscreen.views.histories import History


@dataclass(frozen=True)
class Sight:
    scores: bool
    others: bool  # their grades, findings, notes, flags and corrections
    by_role: bool  # as a manager sees them, which rules out a blind grade
    final: bool


def sight_of(user: User, study: Study, history: History, *, as_grader: bool) -> Sight:
    grading = history.gradings[-1] if history.gradings else None
    reviews = [review for review in history.reviews if grading and review.grading_id == grading.id]
    leased = bool(grading and grading.leased_until and grading.leased_until > now())
    # An admin in the middle of a review is a grader on every page.
    as_grader = as_grader or (leased and any(review.state == "open" for review in reviews))
    by_role = may_see_scores(user) and not as_grader
    final = bool(grading and grading.stage == "closed" and study.state == "ready")
    called_in = any(review.stage == "arbitration" for review in reviews) or bool(
        grading and grading.id in history.sighted
    )
    return Sight(
        scores=by_role or any(review.unmasked for review in reviews),
        others=by_role or final or (may_arbitrate(user) and called_in),
        by_role=by_role,
        final=final,
    )
