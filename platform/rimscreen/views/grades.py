"""The graders' work as the API and pages show it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from rimscreen.records.tables.decisions import Basis
from rimscreen.records.tables.grading import Cause, Finding, Grade, Reason, Verdict
from rimscreen.records.tables.studies import Outcome
from rimscreen_models.results import Assessment, Eye, Outlines

Name = Annotated[str, BeforeValidator(lambda user: getattr(user, "name", user))]


class EyeGradeView(BaseModel):
    grade: Verdict
    impression: Verdict | None
    reason: Reason | None
    findings: list[Finding]


class GradeView(BaseModel):
    id: int
    created_at: datetime
    grader: str
    grader_name: SkipJsonSchema[str] = Field("", exclude=True)  # in full, to print
    round: int
    stage: Literal["grade", "primary", "secondary", "arbitration", "amendment"] = Field(
        description="`grade` while the grader may not know whether they read first or second."
    )
    eyes: dict[Eye, EyeGradeView]
    urgent: bool
    note: str | None = Field(description="An incidental finding, or the reason for an amendment.")
    review_months: int | None = Field(description="An early review that it asks for.")
    assisted: bool
    impression_seconds: float | None
    seconds: float | None


class DecisionView(BaseModel, from_attributes=True):
    created_at: datetime
    outcome: Outcome
    basis: Basis


class FlagEyeView(BaseModel, from_attributes=True):
    eye: Eye
    grade: Verdict | None = Field(validation_alias=AliasChoices("grade", "verdict"))
    reason: Reason | None
    findings: list[Finding]
    photograph_ids: list[int] = Field(description="Those that the grader saw as this eye.")


class FlagView(BaseModel, from_attributes=True):
    id: int
    study_id: int
    created_at: datetime
    causes: list[Cause]
    grader: Name
    late: bool = Field(description="The entry did not become a grade.")
    eyes: list[FlagEyeView]
    note: str | None
    settled_at: datetime | None
    settled_by: Name | None
    action: str | None


class CorrectionView(BaseModel):
    own: bool
    grader: SkipJsonSchema[str] = Field("", exclude=True)
    counts: bool = Field(description="The photograph's figures are this correction's.")
    turned: bool
    outlines: Outlines | None = Field(None, description="In photograph coordinates, unturned.")
    assessment: Assessment | None = Field(None, description="Of the picture the right way up.")


def present_grade(grade: Grade, round_number: int, *, tell_stage: bool) -> GradeView:
    return GradeView(
        id=grade.id,
        created_at=grade.created_at,
        grader=grade.grader.name,
        grader_name=grade.grader.shown_name,
        round=round_number,
        stage=grade.stage if tell_stage or grade.stage not in ("primary", "secondary") else "grade",
        eyes={
            one.eye: EyeGradeView(
                grade=one.verdict, impression=one.impression, reason=one.reason, findings=one.findings
            )
            for one in grade.eyes
        },
        urgent=grade.urgent,
        note=grade.note,
        review_months=grade.review_months,
        assisted=grade.assisted,
        impression_seconds=grade.impression_seconds,
        seconds=grade.seconds,
    )
