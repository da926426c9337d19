"""What one user may see of a study. Pages and API show only these, so masking happens here alone."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

from rimscreen.accounts.permissions import may_see_scores
from rimscreen.accounts.tables import User
from rimscreen.programme import Programme
from rimscreen.studies.tables import EyeSource, Outcome, Photograph, Study, StudyState
from rimscreen_models.assessment import assess
from rimscreen_models.results import Assessment, Eye, Outlines, Reading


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
    assessment: Assessment | None = None


class PatientView(BaseModel, from_attributes=True):
    id: int
    identifier: str
    issuer: str
    name: str | None
    birth_date: date | None


class StudyView(BaseModel):
    id: int
    site: str
    patient: PatientView | None
    visit_date: date | None
    state: StudyState
    outcome: Outcome | None
    eyes: dict[Eye, list[PhotographView]]  # the best gradable photograph first
    unknown_eye: list[PhotographView]


def present_photograph(programme: Programme, photograph: Photograph, *, scores: bool) -> PhotographView:
    view = PhotographView(id=photograph.id, camera=photograph.camera)
    if placement := photograph.placement:
        view.study_id, view.eye, view.eye_source = placement.study_id, placement.eye, placement.eye_source
    if photograph.refusal:
        view.status, view.reason = "refused", photograph.refusal
    elif photograph.analyses:
        analysis = photograph.analyses[-1]
        reading = Reading.model_validate(analysis.reading)
        view.status, view.reason, view.quality = analysis.status, reading.reason, reading.quality
        view.model, view.width, view.height = reading.model, reading.width, reading.height
        if scores and reading.disc:
            view.outlines = reading.disc.outlines
            if view.eye in (None, analysis.eye):
                view.assessment = Assessment.model_validate(analysis.assessment)
            elif view.eye:  # changed since the analysis, which would now have temporal and nasal swapped
                view.assessment = assess(programme.bundle, reading, view.eye, programme.settings.prevalence)
    elif photograph.jobs[-1].state == "failed":
        view.status, view.reason = "failed", photograph.jobs[-1].reason
    return view


def present_study(programme: Programme, user: User, study: Study) -> StudyView:
    photographs = sorted(
        (
            present_photograph(programme, placement.photograph, scores=may_see_scores(user))
            for placement in study.placements
        ),
        key=lambda view: (view.status != "scored", -(view.quality or 0)),
    )

    def of(eye: Eye | None) -> list[PhotographView]:
        return [view for view in photographs if view.eye == eye]

    return StudyView(
        id=study.id,
        site=study.site.name,
        patient=PatientView.model_validate(study.patient) if study.patient else None,
        visit_date=study.visit_date,
        state=study.state,
        outcome=study.outcome,
        eyes={"R": of("R"), "L": of("L")},
        unknown_eye=of(None),
    )
