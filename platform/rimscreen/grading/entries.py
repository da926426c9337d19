"""What a grader enters, and the outcome that follows from it. No database."""

from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import Field

from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.core.problems import Problem
from rimscreen.records.tables.follow_up import Priority
from rimscreen.records.tables.grading import Finding, Reason, Verdict
from rimscreen.records.tables.studies import EYES, Outcome
from rimscreen_models.results import Eye

Months = Annotated[int, Field(ge=1, le=60)]


class EyeEntry(Entry):
    grade: Verdict = Field(description="`absent` confirms that the eye is lost or prosthetic.")
    reason: Reason | None = Field(None, description="Why it is ungradable; `other` if not given.")
    findings: list[Finding] = Field(default_factory=list, max_length=50)


class Impression(Entry):
    eyes: dict[Eye, EyeEntry] = Field(description="An eye with no photograph may be left out.")


class GradeEntry(Impression):
    urgent: bool = False
    note: str | None = Field(None, max_length=MAX_TEXT, description="An incidental finding.")
    review_months: Months | None = Field(None, description="An early review, this long after the visit.")


class DraftEye(Entry):
    grade: Verdict | None = None
    reason: Reason | None = None
    findings: list[Finding] = Field(default_factory=list, max_length=50)


class DraftEntry(Entry):
    eyes: dict[Eye, DraftEye] = Field(default_factory=dict)
    urgent: bool = False
    note: str | None = Field(None, max_length=MAX_TEXT)
    review_months: Months | None = None
    tab: str = Field("", max_length=100, description="Any name for the window that it is entered in.")
    ticket: str | None = Field(
        None, max_length=100, description="The workstation's, with which another grader may deliver it."
    )


class Amendment(Impression):
    reason: str = Field(min_length=1, max_length=MAX_TEXT)
    round: int | None = Field(None, description="If given, it is refused once the study has another round.")
    decision: int | None = Field(None, description="If given, it is refused unless this is `result.id`.")
    other_disease: bool | None = Field(None, description="Refer for another disease. Left out, it stays.")
    review_months: Months | None = Field(
        None, description="An early review. Left out, it stays; null ends it."
    )


class Settlement(Entry):
    action: str = Field(min_length=1, max_length=MAX_TEXT, description="What was done about it.")
    refer: Priority | None = Field(None, description="Refer the patient for another disease.")


def both_eyes(
    entered: Mapping[Eye, EyeEntry], photographed: Collection[Eye], scored: Collection[Eye]
) -> dict[Eye, EyeEntry]:
    """The entries as they are stored. An eye that nobody could see is never passed as healthy."""
    eyes = {}
    for eye, side in EYES.items():
        entry = entered.get(eye)
        if entry is None and eye in photographed:
            raise Problem(f"The {side} eye has a photograph, so it needs a grade.")
        if entry and entry.grade == "absent" and eye in scored:
            raise Problem(f"The {side} eye cannot be absent: its photograph shows an optic disc.")
        if entry is None or (eye not in photographed and entry.grade in ("no_refer", "ungradable")):
            eyes[eye] = EyeEntry(grade="ungradable", reason="missing")
        else:
            reason = (entry.reason or "other") if entry.grade == "ungradable" else None
            eyes[eye] = EyeEntry(grade=entry.grade, reason=reason)
        eyes[eye].findings = sorted(set(entry.findings)) if entry else []
    return eyes


def outcome_of(eyes: Mapping[Eye, EyeEntry]) -> Outcome:
    verdicts = {eyes[eye].grade for eye in EYES}
    if "refer" in verdicts:
        return "refer"
    return "no_refer" if verdicts - {"absent"} == {"no_refer"} else "ungradable"
