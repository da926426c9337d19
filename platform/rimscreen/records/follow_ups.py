"""Opening and ending referrals and recalls. The caller holds the study's lock."""

from datetime import date
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.database import now
from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.follow_up import Closure, FollowUp, FollowUpStep, Priority, Step, Track


def current(db: Session, study_id: int) -> FollowUp | None:
    return db.scalar(sa.select(FollowUp).filter_by(study_id=study_id, ended_at=None))


def begin(
    db: Session, actor: Actor, study_id: int, track: Track, reason: ReferralReason, priority: Priority
) -> FollowUp:
    follow_up = FollowUp(
        study_id=study_id, track=track, reason=reason, priority=priority, state="open", since=now()
    )
    db.add(follow_up)
    record(db, actor, "follow_up_opened", study_id, track=track, reason=reason, priority=priority)
    return follow_up


def reopen(db: Session, actor: Actor, follow_up: FollowUp, note: str | None = None) -> None:
    """It must be sent or booked again."""
    if follow_up.state != "open":
        follow_up.state, follow_up.since, follow_up.due_at = "open", now(), None
        follow_up.attended_on = None
        add_step(db, actor, follow_up, "reopened", note=note)


def make_urgent(db: Session, actor: Actor, referral: FollowUp) -> None:
    """An eye clinic that was sent it as routine must be told again. One that is over is left as it was."""
    if referral.priority != "urgent" and referral.state in ("open", "sent"):
        referral.priority = "urgent"
        reopen(db, actor, referral, "It has become urgent.")


def end(db: Session, actor: Actor, follow_up: FollowUp, how: Literal["withdrawn", "replaced"]) -> None:
    """An eye clinic that has been sent a referral must hear that it is withdrawn."""
    known_there = follow_up.sent_on is not None or follow_up.state == "attended"
    follow_up.state = "to_tell" if known_there and how == "withdrawn" else how
    follow_up.ended_at = follow_up.since = now()
    add_step(db, actor, follow_up, how)
    db.flush()  # before another takes its place


def add_step(
    db: Session,
    actor: Actor,
    follow_up: FollowUp,
    step: Step | Literal["withdrawn", "replaced", "restored"],
    day: date | None = None,
    reason: Closure | None = None,
    note: str | None = None,
) -> None:
    author_id = actor.id if isinstance(actor, User) else None
    said = {"step": step, "reason": reason}
    db.add(FollowUpStep(follow_up=follow_up, author_id=author_id, day=day or zone.today(), note=note, **said))
    record(db, actor, "follow_up_recorded", follow_up.study_id, track=follow_up.track, **said)
