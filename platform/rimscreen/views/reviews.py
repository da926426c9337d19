"""A review, as its grader sees it."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_arbitrate
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.grading import leases, queries
from rimscreen.records.studies import get_study
from rimscreen.records.tables.grading import Review, Verdict
from rimscreen.records.tables.studies import Outcome, Study
from rimscreen.views.comparisons import Comparisons, close_up_of, present_comparisons
from rimscreen.views.histories import history_of
from rimscreen.views.photographs import PhotographView
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import StudyView, present_study
from rimscreen_models.results import Eye, Profile

MOST_COUNTED = 1000


class ReviewLease(BaseModel):
    id: int
    study_id: int
    stage: Literal["grade", "arbitration"]


class Recorded(BaseModel):
    id: int
    study_id: int


class EarlierVisit(BaseModel):
    study_id: int
    visit_date: date | None
    photographs: dict[Eye, PhotographView] = Field(description="The one that stands for each eye.")
    outcome: Outcome | None = None
    profiles: dict[Eye, Profile] = Field(default_factory=dict)
    models: dict[Eye, str | None] = Field(default_factory=dict, description="Whose each profile is.")


class ReviewView(ReviewLease):
    masked: bool = Field(description="True until the impression is given, if one is wanted.")
    impression: dict[Eye, Verdict] | None
    study: StudyView
    earlier: list[EarlierVisit] = Field(description="The patient's earlier visits, the latest first.")
    compared: Comparisons
    close_ups: dict[int, tuple[int, int, int]] = Field(
        description="For each photograph with a disc, the x, y and side of a square centred on it."
    )


class Workload(BaseModel):
    """Each count stops at 1,000."""

    waiting: int
    flags: int | None = Field(description="For seniors.")


class OpenFlag(BaseModel):
    """It names no study, so that the list unmasks nothing."""

    id: int
    site: str
    created_at: datetime
    urgent: bool


def present_lease(review: Review) -> ReviewLease:
    stage: Literal["grade", "arbitration"] = "arbitration" if review.stage == "arbitration" else "grade"
    return ReviewLease(id=review.id, study_id=review.study_id, stage=stage)


def view_review(programme: Programme, user: User, review_id: int) -> ReviewView:
    with showing(programme, user) as db:
        view = _present_review(db, user, review_id)
        earlier_ids = [visit.study_id for visit in view.earlier]
        note_view(db, "review_viewed", view.study_id, review_id=review_id, study_ids=earlier_ids)
        return view


def _present_review(db: Session, user: User, review_id: int) -> ReviewView:
    review = leases.find_review(db, user, review_id)
    if reason := leases.why_ended(db.get_one(Study, review.study_id), review):
        raise Conflict(reason)
    study = get_study(db, user, review.study_id)
    earlier = queries.earlier_visits(db, user, study)
    photographs = [placement.photograph for one in (study, *earlier) for placement in one.placements]
    view = present_study(user, study, "graded")
    return ReviewView(
        **present_lease(review).model_dump(),
        masked=not review.unmasked and review.grading.protocol != "silent",
        impression=review.impression,
        study=view,
        compared=present_comparisons(user, study, view, earlier, "graded"),
        earlier=[_earlier_visit(user, one, review.unmasked) for one in earlier],
        close_ups={one.id: square for one in photographs if (square := close_up_of(one))},
    )


def present_workload(db: Session, user: User) -> Workload:
    return Workload(
        waiting=queries.count(db, leases.offered_to(db, user), MOST_COUNTED),
        flags=queries.count(db, queries.open_flags(user), MOST_COUNTED) if may_arbitrate(user) else None,
    )


def present_open_flags(db: Session, user: User) -> list[OpenFlag]:
    return [
        OpenFlag(id=flag.id, site=site, created_at=flag.created_at, urgent=flag.urgent)
        for flag, site in db.execute(queries.open_flags(user).limit(MOST_COUNTED))
    ]


def _earlier_visit(user: User, study: Study, unmasked: bool) -> EarlierVisit:
    view, result = present_study(user, study, "graded"), history_of(study, user).result
    visit = EarlierVisit(study_id=study.id, visit_date=study.visit_date, photographs={})
    for eye, views in view.decided.items():
        # A visit that still waits for its grades may come to this grader, so its profile stays masked.
        standing = result.of_eye(eye) if view.final or study.purpose == "history" else None
        if shown := next((one for one in views if not standing or one.id == standing.photograph.id), None):
            figures = standing.assessment if standing else shown.figures
            if unmasked and figures:
                visit.profiles[eye] = figures.profile
                visit.models[eye] = standing.analysis.model if standing and standing.analysis else shown.model
            bare: dict[str, object] = {"outlines": None, "assessment": None, "corrections": [], "later": None}
            visit.photographs[eye] = shown.model_copy(update=bare)
    visit.outcome = view.outcome if unmasked else None
    return visit
