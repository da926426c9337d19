"""What one user may see of a study. Pages and API show only these, so masking happens here alone."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.records.outlines import reassess
from rimscreen.records.tables.grading import Correction, Progress, ProtocolName
from rimscreen.records.tables.studies import EyeSource, Outcome, Photograph, Study, StudyState
from rimscreen.views.grades import CorrectionView, DecisionView, FlagView, GradeView, present_grade
from rimscreen.views.histories import History, history_of
from rimscreen.views.masking import Sight, sight_of
from rimscreen.views.shown import seen_through, session_of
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
    corrections: list[CorrectionView] = Field(default_factory=list, description="Each grader's latest.")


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
    absent_eye: Eye | None = Field(description="As the clinic reported it. A grader must confirm it.")
    round: int
    final: bool = Field(description="False while a referral from an earlier round stands.")
    protocol: ProtocolName | None = None
    # Until the outcome is final, a grader sees only their own grades, and none of the rest.
    grades: list[GradeView] = Field(default_factory=list)
    stage: Progress | None = None
    second_chance: float | None = Field(None, description="The chance that it had of a second reading.")
    decisions: list[DecisionView] = Field(default_factory=list)
    flags: list[FlagView] = Field(default_factory=list)


def present_photograph(programme: Programme, photograph: Photograph, *, scores: bool) -> PhotographView:
    """For a user whose role shows them scores, or does not. Seeing one is recorded."""
    view = _photograph(programme, photograph, scores)
    if view.assessment:
        seen_through(session_of(photograph)).photograph_ids.add(photograph.id)
    return view


def _photograph(programme: Programme, photograph: Photograph, scores: bool) -> PhotographView:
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


def present_study(programme: Programme, user: User, study: Study, *, as_grader: bool = False) -> StudyView:
    history = history_of(study, user)
    sight = sight_of(user, study, history, as_grader=as_grader)
    corrections = [one for one in history.corrections if sight.others or one.grader_id == user.id]
    photographs = []
    for placement in study.placements:
        photograph = placement.photograph
        if sight.by_role:
            shown = present_photograph(programme, photograph, scores=True)
        else:
            shown = _photograph(programme, photograph, sight.scores)
        latest = {one.grader_id: one for one in corrections if one.photograph_id == photograph.id}
        shown.corrections = [
            _correction(programme, user, photograph, shown, one)
            for one in latest.values()
            if one.turned or one.outlines
        ]
        photographs.append(shown)
    photographs.sort(key=lambda view: (view.status != "scored", -(view.quality or 0)))

    def of(eye: Eye | None) -> list[PhotographView]:
        return [view for view in photographs if view.eye == eye]

    view = StudyView(
        id=study.id,
        site=study.site.name,
        patient=PatientView.model_validate(study.patient) if study.patient else None,
        visit_date=study.visit_date,
        state=study.state,
        outcome=study.outcome,
        eyes={"R": of("R"), "L": of("L")},
        unknown_eye=of(None),
        absent_eye=study.absent_eye,
        round=study.round_number,
        final=sight.final,
    )
    if history.gradings:
        _add_grading(view, user, history, sight)
    return view


def _correction(
    programme: Programme, user: User, photograph: Photograph, shown: PhotographView, correction: Correction
) -> CorrectionView:
    view = CorrectionView(own=correction.grader_id == user.id, turned=correction.turned)
    if shown.assessment and shown.eye:
        reading = Reading.model_validate(photograph.analyses[-1].reading)
        view.outlines = Outlines.model_validate(correction.outlines) if correction.outlines else None
        view.assessment = reassess(programme, reading, shown.eye, view.outlines, view.turned)
    return view


def _add_grading(view: StudyView, user: User, history: History, sight: Sight) -> None:
    grading = history.gradings[-1]
    rounds = {one.id: one.round_number for one in history.gradings}
    view.protocol = grading.protocol
    view.grades = [
        present_grade(grade, rounds[grade.grading_id], tell_stage=sight.others)
        for grade in history.grades
        if sight.others or grade.grader_id == user.id
    ]
    if sight.others:
        view.stage, view.second_chance = grading.stage, grading.second_chance
        view.decisions = [DecisionView.model_validate(one) for one in history.decisions]
        view.flags = [FlagView.model_validate(one) for one in history.flags]
        if sight.by_role and grading.waits and (history.grades or history.flags or history.corrections):
            seen_through(session_of(grading)).grading_ids.add(grading.id)
