"""A photograph, with what the model and the graders made of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from rimscreen.accounts.tables import User
from rimscreen.records.models import fitted_of
from rimscreen.records.outlines import assessment_of
from rimscreen.records.results import Measured, kept_corrections
from rimscreen.records.tables.grading import Correction
from rimscreen.records.tables.studies import EyeSource, Photograph
from rimscreen.views.grades import CorrectionView
from rimscreen.views.shown import seen_through, session_of
from rimscreen_models.results import Assessment, Eye, Outlines, Range, Reading


class LaterAnalysis(BaseModel):
    model: str
    assessment: Assessment | None


class PhotographView(BaseModel):
    id: int
    study_id: int | None = None
    status: Literal["pending", "scored", "ungradable", "refused", "failed"] = "pending"
    reason: str | None = None
    eye: Eye | None = None
    eye_source: EyeSource | None = None
    camera: str | None = None
    quality: float | None = None
    model: str | None = None
    width: int | None = None
    height: int | None = None
    # Only for those who may see scores.
    outlines: Outlines | None = None
    assessment: Assessment | None = Field(None, description="The model's own, before any correction.")
    corrections: list[CorrectionView] = Field(default_factory=list, description="Each grader's latest.")
    later: LaterAnalysis | None = Field(
        None, description="Made since the decision, which it does not change."
    )
    # Its model's ranges, to draw the profile against.
    healthy: SkipJsonSchema[Range | None] = Field(None, exclude=True)
    glaucoma: SkipJsonSchema[Range | None] = Field(None, exclude=True)

    @property
    def correction(self) -> CorrectionView | None:
        return next((one for one in self.corrections if one.counts and one.assessment), None)

    @property
    def figures(self) -> Assessment | None:
        """With a grader's correction, if there is one."""
        return (self.correction or self).assessment


def present_photograph(photograph: Photograph, *, scores: bool) -> PhotographView:
    """By its latest analysis, for a user whose role shows them scores, or does not."""
    eye = photograph.placement.eye if photograph.placement else None
    latest = Measured(photograph, eye, photograph.analyses[-1] if photograph.analyses else None, None)
    return present_measured(latest, scores=scores, recorded=True)


def present_measured(measured: Measured, *, scores: bool, recorded: bool) -> PhotographView:
    """If `recorded`, the user has from now on seen its score."""
    photograph = measured.photograph
    view = PhotographView(id=photograph.id, camera=photograph.camera, eye=measured.eye)
    if placement := photograph.placement:
        view.study_id, view.eye_source = placement.study_id, placement.eye_source
    if photograph.refusal:
        view.status, view.reason = "refused", photograph.refusal
    elif photograph.analyses:
        latest = photograph.analyses[-1]
        analysis = measured.analysis or latest  # which gives its size, if it was decided on unanalysed
        reading = Reading.model_validate(analysis.reading)
        view.status, view.reason, view.quality = analysis.status, reading.reason, reading.quality
        view.model, view.width, view.height = reading.model, reading.width, reading.height
        if scores and reading.disc and measured.analysis:
            view.outlines = reading.disc.outlines
            view.assessment = (
                assessment_of(analysis, view.eye) if measured.correction else measured.assessment
            )
            if fitted := fitted_of(analysis):
                view.healthy, view.glaucoma = fitted.healthy, fitted.glaucoma
        if scores and latest is not measured.analysis:
            view.later = LaterAnalysis(model=latest.model, assessment=assessment_of(latest, view.eye))
    elif photograph.jobs[-1].state == "failed":
        view.status, view.reason = "failed", photograph.jobs[-1].reason
    if recorded and (view.assessment or view.later):
        seen_through(session_of(photograph)).photograph_ids.add(photograph.id)
    return view


def present_corrections(
    user: User, measured: Measured, corrections: Sequence[Correction], *, scores: bool
) -> list[CorrectionView]:
    kept, views = kept_corrections(corrections, measured.photograph.id), []
    if measured.correction and measured.correction not in kept:  # its grader has drawn again since
        kept.insert(0, measured.correction)
    for correction in kept:
        counts = correction is measured.correction
        view = CorrectionView(
            own=correction.grader_id == user.id,
            grader=correction.grader.name,
            counts=counts,
            turned=correction.turned,
        )
        if scores:
            drawn = measured if counts else replace(measured, correction=correction, pinned=None)
            view.outlines, view.assessment = drawn.outlines, drawn.assessment
        views.append(view)
    return views
