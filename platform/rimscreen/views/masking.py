"""What of a study is masked from a user."""

from dataclasses import dataclass
from typing import Literal

from rimscreen.accounts.permissions import may_arbitrate, may_see_scores
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.views.histories import History

Occasion = Literal["listed", "opened", "printed", "graded"]


@dataclass(frozen=True)
class Sight:
    scores: bool
    others: bool  # their grades, findings, notes, flags and corrections
    by_role: bool  # as a manager sees them, which rules out a blind grade
    as_grader: bool
    final: bool


def sight_of(user: User, history: History, occasion: Occasion) -> Sight:
    grading = history.gradings[-1] if history.gradings else None
    reviews = [review for review in history.reviews if grading and review.grading_id == grading.id]
    leased = bool(grading and grading.leased_until and grading.leased_until > now())
    # An admin in the middle of a review is a grader on every page.
    as_grader = occasion == "graded" or (leased and any(review.state == "open" for review in reviews))
    final = bool(grading and grading.stage == "closed" and history.result.study.state == "ready")
    read_flag = bool(grading and grading.id in history.sighted)
    # A senior who may settle, amend or send it sees it whole. A list must not spend their blindness.
    oversees = may_arbitrate(user) and occasion != "listed"
    oversees &= final or read_flag or (occasion == "printed" and history.result.decision is not None)
    by_role = (may_see_scores(user) or oversees) and not as_grader
    silent = bool(grading and grading.protocol == "silent")
    called_in = read_flag or any(review.stage == "arbitration" for review in reviews)
    return Sight(
        scores=(by_role and (may_see_scores(user) or not silent))
        or any(review.unmasked for review in reviews),
        others=by_role or final or (may_arbitrate(user) and called_in),
        by_role=by_role,
        as_grader=as_grader,
        final=final,
    )
