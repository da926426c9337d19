"""What one user may see of a study. Pages and API show only these, so masking happens here alone."""

from datetime import date, datetime

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from rimscreen.accounts.tables import User
from rimscreen.records.results import Measured, measured
from rimscreen.records.tables.decisions import Basis, Decision, ReferralReason
from rimscreen.records.tables.follow_up import FollowUpState, Priority
from rimscreen.records.tables.grading import Progress, ProtocolName, Verdict
from rimscreen.records.tables.studies import EYES, Outcome, Purpose, Study, StudyState
from rimscreen.views.grades import DecisionView, FlagView, GradeView, present_grade
from rimscreen.views.histories import History, history_of
from rimscreen.views.masking import Occasion, Sight, sight_of
from rimscreen.views.photographs import PhotographView, present_corrections, present_measured
from rimscreen.views.shown import seen_through, session_of
from rimscreen_models.results import Assessment, Eye


class PatientView(BaseModel, from_attributes=True):
    id: int
    identifier: str
    issuer: str
    name: str | None
    birth_date: date | None
    erased_at: SkipJsonSchema[datetime | None] = Field(None, exclude=True)


class ReferralView(BaseModel, from_attributes=True):
    reason: ReferralReason
    priority: Priority
    state: FollowUpState = Field(description="`open` until it is sent.")
    destination: str | None
    sent_on: date | None


class EyeResult(BaseModel):
    grade: Verdict | None = Field(description="None if no grader of this study gave the result.")
    photograph_id: int | None = Field(description="The one that stands for the eye.")
    model: str | None
    assessment: Assessment | None = Field(description="With any grader's correction.")


class ResultView(BaseModel):
    """The decision in force, with the figures as they were then."""

    id: int
    created_at: datetime
    outcome: Outcome
    reasons: list[ReferralReason]
    basis: Basis
    author: str | None
    grade_id: int | None
    review_months: int | None = Field(description="An early review that a grader asked for.")
    due_on: date | None = Field(
        description="The next visit, unless a referral, a recall or a note intervenes."
    )
    eyes: dict[Eye, EyeResult]


class StudyView(BaseModel):
    id: int
    site: str
    patient: PatientView | None
    visit_date: date | None
    state: StudyState
    purpose: Purpose = Field(description="A `history` study is kept for comparison, and is never graded.")
    outcome: Outcome | None
    eyes: dict[Eye, list[PhotographView]]  # the best gradable photograph first
    unknown_eye: list[PhotographView]
    absent_eye: Eye | None = Field(description="As the clinic reported it. A grader must confirm it.")
    round: int
    final: bool = Field(description="False while a round is open, though an earlier result may stand.")
    protocol: ProtocolName | None = None
    referral: ReferralView | None = None
    referred_on: date | None = Field(None, description="A visit of the patient whose referral is under way.")
    result: ResultView | None = None
    # Until the outcome is final, a grader sees only their own grades, and none of the rest.
    grades: list[GradeView] = Field(default_factory=list)
    stage: Progress | None = None
    second_chance: float | None = Field(None, description="The chance that it had of a second reading.")
    decisions: list[DecisionView] = Field(default_factory=list)
    flags: list[FlagView] = Field(default_factory=list)
    # Each eye's photographs in the result, or with none, in the study. The first stands for the eye.
    decided: SkipJsonSchema[dict[Eye, list[PhotographView]]] = Field(default_factory=dict, exclude=True)
    masked: SkipJsonSchema[bool] = Field(True, exclude=True)
    # Their impression unmasks the scores, but not what others made of it.
    in_their_hands: SkipJsonSchema[bool] = Field(False, exclude=True)


def present_study(user: User, study: Study, occasion: Occasion = "opened") -> StudyView:
    history = history_of(study, user)
    result, sight = history.result, sight_of(user, history, occasion)
    corrections = [one for one in result.corrections if sight.others or one.grader_id == user.id]

    def present(measured: Measured) -> PhotographView:
        view = present_measured(measured, scores=sight.scores, recorded=sight.by_role)
        view.corrections = present_corrections(user, measured, corrections, scores=sight.scores)
        return view

    # Whoever grades it again sees it afresh. Everyone else sees what was decided on.
    decided = result.photographs if result.decision and sight.others and not sight.as_grader else []
    shown = [present(one) for one in measured(study.placements, corrections, decided)]
    by_quality = sorted(shown, key=lambda view: (view.status != "scored", -(view.quality or 0), view.id))
    view = StudyView(
        id=study.id,
        site=study.site.name,
        patient=PatientView.model_validate(study.patient) if study.patient else None,
        visit_date=study.visit_date,
        state=study.state,
        purpose=study.purpose,
        outcome=None,
        eyes=_by_eye(by_quality),
        unknown_eye=[one for one in by_quality if one.eye is None],
        absent_eye=study.absent_eye,
        round=study.round_number,
        final=sight.final,
        masked=not sight.scores,
        in_their_hands=sight.as_grader,
    )
    view.decided = _by_eye(shown) if sight.scores else view.eyes  # their order tells which is the riskier
    if decided and sight.scores:
        same = {(one.id, one.eye): one for one in shown}
        view.decided = _by_eye([same.get((one.photograph.id, one.eye)) or present(one) for one in decided])
    # A blind grader is told only of a referral, which their grade cannot take back.
    if sight.others or result.outcome == "refer":
        view.outcome, view.referred_on = result.outcome, history.referred_on
        view.referral = ReferralView.model_validate(result.referral) if result.referral else None
    if sight.others and result.decision:
        view.result = _result(result.decision, view, study.due_on)
    _add_grading(view, user, history, sight)
    return view


def _by_eye(photographs: list[PhotographView]) -> dict[Eye, list[PhotographView]]:
    return {eye: [one for one in photographs if one.eye == eye] for eye in EYES}


def _result(decision: Decision, study: StudyView, due_on: date | None) -> ResultView:
    assert decision.outcome
    eyes = {}
    for eye, photographs in study.decided.items():
        first = photographs[0] if photographs else None
        eyes[eye] = EyeResult(
            grade=decision.grade.verdicts[eye] if decision.grade else None,
            photograph_id=first.id if first else None,
            model=first.model if first else None,
            assessment=first.figures if first else None,
        )
    return ResultView(
        id=decision.id,
        created_at=decision.created_at,
        outcome=decision.outcome,
        reasons=decision.reasons,
        basis=decision.basis,
        author=decision.author.name if decision.author else None,
        grade_id=decision.grade_id,
        review_months=decision.review_months,
        due_on=due_on,
        eyes=eyes,
    )


def _add_grading(view: StudyView, user: User, history: History, sight: Sight) -> None:
    if sight.others:
        view.decisions = [DecisionView.model_validate(one) for one in history.result.decisions if one.outcome]
        view.flags = [FlagView.model_validate(one) for one in history.flags]
    if not history.gradings:
        return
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
        worked_on = history.grades or history.flags or history.result.corrections
        if sight.by_role and grading.waits and worked_on:
            seen_through(session_of(grading)).grading_ids.add(grading.id)
