"""A visit beside the patient's earlier ones. The pictures are for anyone; the figures are scores."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.grading.queries import earlier_visits
from rimscreen.pathway.comparing import is_queued
from rimscreen.records.comparisons import Compared, comparable, is_in_doubt
from rimscreen.records.studies import get_study
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.views.histories import history_of
from rimscreen.views.masking import Occasion, sight_of
from rimscreen.views.photographs import PhotographView
from rimscreen.views.shown import note_view, seen_through, session_of, showing
from rimscreen.views.studies import StudyView, present_study
from rimscreen_models.alignment import Overlay
from rimscreen_models.assessment import POOR_QUALITY
from rimscreen_models.differences import NOISE, Difference, difference
from rimscreen_models.results import Eye, Reading

CLOSE_UP_DISCS = 1.9  # wide enough to show haemorrhages and nerve fibres next to the disc

Square = tuple[int, int, int]
Standing = Literal["aligned", "failed", "pending", "no_disc"]
Caveat = Literal["poor_quality", "redrawn", "other_models", "not_graded"]


class VisitComparison(BaseModel):
    """One photograph, beside an earlier visit's best of that eye."""

    photograph_id: int
    eye: Eye
    close_up: Square | None = Field(description="The x, y and side of a square centred on its disc.")
    earlier_study_id: int
    earlier_date: date
    earlier_site: str
    earlier_photograph_id: int
    state: Standing
    earlier_close_up: Square | None
    earlier_size: tuple[int, int] | None = None
    overlay: Overlay | None = None
    # Only for those who may see scores.
    difference: Difference | None = None
    model: str | None = Field(None, description="The one version whose outlines of both are compared.")
    caveat: Caveat | None = Field(None, description="Why there is no difference, or nothing is marked.")


class Comparisons(BaseModel):
    mismatch: bool = Field(False, description="Its good photographs match none of the earlier ones.")
    comparisons: list[VisitComparison] = Field([], description="For each photograph, the latest visit first.")

    def of(self, photograph_id: int) -> list[VisitComparison]:
        return [one for one in self.comparisons if one.photograph_id == photograph_id]


def view_comparisons(programme: Programme, user: User, study_id: int) -> Comparisons:
    with showing(programme, user) as db:
        study = get_study(db, user, study_id, elsewhere=True)
        if not (earlier := earlier_visits(db, user, study)):
            return Comparisons()
        note_view(db, "visits_compared", study.id, study_ids=[visit.id for visit in earlier])
        return present_comparisons(user, study, present_study(user, study), earlier, "listed")


def present_comparisons(
    user: User, study: Study, view: StudyView, earlier: Sequence[Study], occasion: Occasion
) -> Comparisons:
    """`view` is the study as this user sees it, and `occasion` that on which they see the earlier visits."""
    if not earlier:
        return Comparisons()
    db = session_of(study)
    # In this order, so that a job that ends between the two leaves nothing looking failed.
    pending = is_queued(db, study.patient_id) or any(one.state == "analysing" for one in (study, *earlier))
    compared = Compared.of(db, [study, *earlier])
    photographs = {placement.photograph_id: placement.photograph for placement in study.placements}
    comparisons = []
    for eye, shown in ((eye, shown) for eye, views in view.eyes.items() for shown in views):
        later = photographs[shown.id]
        for visit in earlier:
            if not (placed := [one.photograph for one in visit.placements if one.eye == eye]):
                continue
            state, other, overlay = _best(compared, later, comparable(visit, eye), pending)
            other = other or placed[0]
            assert visit.visit_date
            comparison = VisitComparison(
                photograph_id=later.id,
                eye=eye,
                close_up=close_up_of(later),
                earlier_study_id=visit.id,
                earlier_date=visit.visit_date,
                earlier_site=visit.site.name,
                earlier_photograph_id=other.id,
                state=state,
                earlier_close_up=close_up_of(other),
                overlay=overlay,
            )
            if other.analyses:
                reading = other.analyses[-1].reading
                comparison.earlier_size = reading["width"], reading["height"]
            if overlay and shown.figures:
                _add_difference(comparison, compared, user, shown, (later, other), visit, occasion)
            comparisons.append(comparison)
    return Comparisons(mismatch=is_in_doubt(db, study), comparisons=comparisons)


def close_up_of(photograph: Photograph) -> Square | None:
    """Where the disc is, which tells nothing of its cup."""
    disc = Reading.model_validate(photograph.analyses[-1].reading).disc if photograph.analyses else None
    if disc is None:
        return None
    xs, ys = zip(*disc.outlines.disc, strict=True)
    side = math.ceil(CLOSE_UP_DISCS * max(max(xs) - min(xs), max(ys) - min(ys)))
    return round((min(xs) + max(xs)) / 2), round((min(ys) + max(ys)) / 2), side


def _best(
    compared: Compared, later: Photograph, candidates: Sequence[Photograph], pending: bool
) -> tuple[Standing, Photograph | None, Overlay | None]:
    if not (candidates and close_up_of(later)):
        return "no_disc", None, None
    alignments = [compared.alignments.get((later.id, one.id)) for one in candidates]
    for one, alignment in zip(candidates, alignments, strict=True):
        if alignment and alignment.overlay:
            return "aligned", one, Overlay.model_validate(alignment.overlay)
    return "pending" if pending and not all(alignments) else "failed", candidates[0], None


def _add_difference(
    comparison: VisitComparison,
    compared: Compared,
    user: User,
    shown: PhotographView,
    pair: tuple[Photograph, Photograph],
    visit: Study,
    occasion: Occasion,
) -> None:
    history = history_of(visit, user)
    sight = sight_of(user, history, occasion)
    # A visit that still waits for its grades may come to this grader.
    if not (sight.by_role or sight.final or visit.purpose == "history"):
        comparison.caveat = "not_graded"
        return
    if not (by_model := compared.by_one_model(*pair)):
        comparison.caveat = "other_models"
        return
    comparison.model = shown.model if shown.model in by_model else list(by_model)[-1]
    assert comparison.model and comparison.overlay
    (later, earlier), fix = by_model[comparison.model], shown.correction
    drawn = fix.outlines if fix else None
    drawn_before = next(
        (one.outlines for one in history.result.photographs if one.photograph is pair[1]), None
    )
    if drawn or drawn_before:
        comparison.caveat = "redrawn"
    elif min(one.analyses[-1].quality for one in pair) < POOR_QUALITY:
        comparison.caveat = "poor_quality"
    comparison.difference = difference(
        drawn or later,
        drawn_before or earlier,
        comparison.overlay,
        comparison.eye,
        None if comparison.caveat else NOISE,
        turned=bool(fix and fix.turned),
    )
    if sight.by_role:
        seen_through(session_of(visit)).photograph_ids.add(pair[1].id)
