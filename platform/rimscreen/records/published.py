"""What a publication says. What it has once said stays in it, marked as withdrawn."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel

from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.examinations import Method
from rimscreen.records.tables.follow_up import Priority
from rimscreen.records.tables.studies import Outcome
from rimscreen_models.results import Eye

Measure = Literal["grade", "vcdr", "hcdr", "cdar", "pressure"]
# In FHIR's words. Revoked: it was right to make, and has ended. In error: it was never this patient's.
RequestStatus = Literal["active", "completed", "revoked", "entered-in-error"]


class PublishedFigure(BaseModel):
    measure: Measure
    eye: Eye
    value: float | str | None  # none once it is withdrawn
    method: Method | None = None


class PublishedReport(BaseModel):
    decision_id: int
    decided_at: datetime
    outcome: Outcome
    reasons: list[ReferralReason]
    referred_for: ReferralReason | None = None  # while there is a referral, whatever the outcome
    urgent: bool
    flagged: bool = False  # a finding awaits a senior, who may yet refer


class PublishedReferral(BaseModel):
    status: RequestStatus
    reason: ReferralReason
    priority: Priority
    made_at: datetime


class Published(BaseModel):
    visit_date: date | None = None
    report: PublishedReport | None = None  # none before the first edition, and once it is withdrawn
    figures: list[PublishedFigure] = []
    edition: int = 0  # of the report. Withdrawing it makes one too; a step of the referral does not
    issued_at: datetime | None = None  # of that edition
    referral: PublishedReferral | None = None

    @property
    def stands(self) -> bool:
        """Otherwise all of it is withdrawn, which is news only to a system that has had it."""
        return bool(self.report or (self.referral and self.referral.status in ("active", "completed")))
