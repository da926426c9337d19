"""A study's referral or recall, with all that has been done about it."""

from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, contains_eager

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.follow_up import diagnosing, steps
from rimscreen.records import diagnoses, follow_ups
from rimscreen.records.diagnoses import Diagnosed
from rimscreen.records.studies import get_study
from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.follow_up import (
    Closure,
    Condition,
    FollowUp,
    FollowUpState,
    FollowUpStep,
    Priority,
    Step,
    Track,
)
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import StudyView, present_study
from rimscreen_models.results import Eye


class StepView(BaseModel):
    created_at: datetime
    author: str
    track: Track
    step: str = Field(description="One that a person records, or `withdrawn`, `replaced` or `restored`.")
    day: date
    reason: Closure | None
    note: str | None


class DiagnosisView(BaseModel):
    created_at: datetime
    author: str
    eye: Eye
    condition: Condition
    replaced_at: datetime | None


class AnswerView(BaseModel):
    attended_on: date | None
    diagnoses: Diagnosed
    history: list[DiagnosisView] = Field(description="With those that were corrected or taken back.")


class FollowUpView(BaseModel):
    needs: Track | None = None
    at: FollowUpState | None = Field(None, description="None until it is sent or booked.")
    reason: ReferralReason | None = None
    priority: Priority | None = None
    destination: str | None = None
    to_tell: bool = Field(description="A referral was withdrawn, and the eye clinic has not been told.")
    next_steps: list[tuple[Track, Step]]
    steps: list[StepView] = Field(default_factory=list)
    answer: AnswerView | None = Field(None, description="The hospital's. No grader sees it during a round.")


def view_follow_up(programme: Programme, user: User, study_id: int) -> FollowUpView:
    with showing(programme, user) as db:
        study = get_study(db, user, study_id)
        note_view(db, "study_viewed", study.id)
        return present_follow_up(db, user, present_study(user, study))


def present_follow_up(db: Session, user: User, study: StudyView) -> FollowUpView:
    current, to_tell = follow_ups.current(db, study.id), bool(steps.untold(db, study.id))
    view = FollowUpView(to_tell=to_tell, next_steps=steps.next_steps(current, to_tell))
    if current:
        view.needs, view.at = current.track, None if current.state == "open" else current.state
        view.reason, view.priority, view.destination = current.reason, current.priority, current.destination
    if (referral := diagnosing.attended(db, study.id)) and not diagnosing.masked_from(db, user, [study.id]):
        view.answer = AnswerView(
            attended_on=referral.attended_on,
            diagnoses=diagnoses.of_studies(db, [study.id])[study.id],
            history=[
                DiagnosisView(**vars(one) | {"author": one.author.name})
                for one in diagnoses.history(db, study.id)
            ],
        )
    # While a study is graded again, its steps and notes would tell a senior of its earlier result.
    if study.stage is not None:  # which is shown only with the others' grades
        taken = sa.select(FollowUpStep).join(FollowUp).where(FollowUp.study_id == study.id)
        view.steps = [
            StepView(
                **vars(one)
                | {"track": one.follow_up.track, "author": one.author.name if one.author else "Rimscreen"}
            )
            for one in db.scalars(
                taken.options(contains_eager(FollowUpStep.follow_up)).order_by(FollowUpStep.id)
            )
        ]
    return view
