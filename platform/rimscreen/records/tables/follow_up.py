from datetime import date, datetime, timedelta
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.database import Table, Text, partial_index
from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.studies import Outcome
from rimscreen_models.results import Eye

Track = Literal["referral", "recall"]
Priority = Literal["routine", "urgent"]
FollowUpState = Literal[
    "open",  # to send, or to book
    "booked",
    "sent",
    "attended",
    "closed",
    # It is no longer its study's:
    "to_tell",  # withdrawn after it was sent, and the eye clinic does not know yet
    "told",
    "withdrawn",
    "replaced",  # by new photographs, or by another referral or recall
]
Step = Literal["booked", "sent", "attended", "closed", "reopened", "told"]  # that a person records
Closure = Literal[
    "declined", "no_show", "unreachable", "under_care", "moved_away", "died", "not_needed", "other"
]
Condition = Literal["glaucoma", "suspect", "ocular_hypertension", "other_disease", "normal", "not_examined"]
Excuse = Literal[
    "not_photographed",
    "not_needed",
    "asked_back",
    "unidentifiable",
    "not_a_patient",
    "same_person",
    "sent_otherwise",
]

# From the day that a referral is sent. After that it is chased.
ATTEND_WITHIN: dict[Priority, timedelta] = {"routine": timedelta(days=90), "urgent": timedelta(days=14)}


class FollowUp(Table):
    """A referral or a recall. A study has at most one that has not ended. Lock the study to change it."""

    __tablename__ = "follow_ups"
    __table_args__ = (
        Index(None, "study_id", "id"),
        Index(None, "state", "track", "priority"),
        partial_index("study_id", where="ended_at IS NULL", unique=True),
    )

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    track: Mapped[Track]
    reason: Mapped[ReferralReason]
    priority: Mapped[Priority]
    destination: Mapped[str | None]
    state: Mapped[FollowUpState]
    since: Mapped[datetime]  # when its present wait began
    sent_on: Mapped[date | None]
    attended_on: Mapped[date | None]
    booked_for: Mapped[date | None]
    due_at: Mapped[datetime | None]  # of the attendance or the photographs, once it is sent or booked
    ended_at: Mapped[datetime | None]

    @validates("priority")
    def _chase_sooner(self, _: str, priority: Priority) -> Priority:
        """It may become urgent after it was sent."""
        if self.sent_on and self.due_at:
            self.due_at = min(self.due_at, zone.end_of(self.sent_on + ATTEND_WITHIN[priority]))
        return priority


class FollowUpStep(Table):
    """Something that was done about a referral or a recall. Never changed."""

    __tablename__ = "follow_up_steps"

    follow_up_id: Mapped[int] = mapped_column(ForeignKey("follow_ups.id"), index=True)
    author_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # none for the system's own
    step: Mapped[Step | Literal["withdrawn", "replaced", "restored"]] = mapped_column(Text)
    day: Mapped[date]  # when it happened, or the day that is booked
    reason: Mapped[Closure | None]
    note: Mapped[str | None]

    follow_up: Mapped[FollowUp] = relationship()
    author: Mapped[User | None] = relationship(lazy="joined")


class Diagnosis(Table):
    """What the hospital found in one eye of an attended referral. A correction ends it and adds another."""

    __tablename__ = "diagnoses"

    follow_up_id: Mapped[int] = mapped_column(ForeignKey("follow_ups.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    eye: Mapped[Eye]
    condition: Mapped[Condition]
    replaced_at: Mapped[datetime | None]

    follow_up: Mapped[FollowUp] = relationship()
    author: Mapped[User] = relationship(lazy="joined")


class Dismissal(Table):
    """A row that a manager took off a list."""

    __tablename__ = "dismissals"
    __table_args__ = (Index(None, "list_name", "row_id"),)

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    list_name: Mapped[str]
    row_id: Mapped[int]
    reason: Mapped[Excuse]
    ended_at: Mapped[datetime | None]  # when it was put back


class LookBack(Table):
    """A request to grade again what one grader, or one model version, did between two days."""

    __tablename__ = "look_backs"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    grader_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    model: Mapped[str | None]
    first_date: Mapped[date | None]
    last_date: Mapped[date | None]
    site_ids: Mapped[list[int]]
    feeds: Mapped[bool] = mapped_column(default=True)  # until none of its studies is held back

    author: Mapped[User] = relationship(foreign_keys=author_id, lazy="joined")
    grader: Mapped[User | None] = relationship(foreign_keys=grader_id, lazy="joined")


class LookBackStudy(Table):
    """No foreign keys, whose checks would slow the request that adds tens of thousands of these."""

    __tablename__ = "look_back_studies"
    __table_args__ = (
        UniqueConstraint("look_back_id", "study_id"),
        Index(None, "look_back_id", "state", "site_id", "id"),
    )

    look_back_id: Mapped[int]
    study_id: Mapped[int]
    site_id: Mapped[int]
    # dropped: stopped, erased or emptied before its turn.
    state: Mapped[Literal["held_back", "sent", "dropped"]]
    before: Mapped[Outcome | None]
    after: Mapped[Outcome | None]  # what the new round's last grade gave, though a referral may stand
