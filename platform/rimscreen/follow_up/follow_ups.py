"""Referrals and recalls. Who needs one follows from the outcomes, so no change can forget to add it."""

from datetime import UTC, date, datetime, time, timedelta

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.core.lookups import finds
from rimscreen.core.problems import Conflict, Problem
from rimscreen.records.tables.follow_up import Closure, FollowUp, Step, Track
from rimscreen.records.tables.studies import Study

NEXT_STEP_WITHIN = {"sent": timedelta(days=90), "booked": timedelta(days=7)}
FURTHEST_BOOKING = timedelta(days=366)

NEXT_STEPS: dict[Step | None, dict[Track, tuple[Step, ...]]] = {
    None: {"referral": ("sent", "attended", "closed"), "recall": ("booked", "closed")},
    "booked": {"recall": ("booked", "closed", "reopened")},
    "sent": {"referral": ("attended", "closed", "reopened")},
}

_other = aliased(Study)

_retaken = Study.id.in_(
    sa.select(_other.retake_of_id).where(_other.retake_of_id.is_not(None), _other.state == "empty")
)
_visits = sa.select(_other.outcome).where(_other.patient_id == Study.patient_id, _other.state != "empty")
_before = _visits.where(_other.visit_date < Study.visit_date).order_by(_other.visit_date.desc())
_outcome_before = _before.limit(1).correlate(Study).scalar_subquery()
_came_back = finds(_visits.where(_other.visit_date > Study.visit_date).correlate(Study))
_twice = _retaken | _outcome_before.is_not_distinct_from("ungradable")

# Conditions on `Study`.
twice_ungradable = (Study.outcome == "ungradable") & _twice
needs_referral = (Study.outcome == "refer") | twice_ungradable
needs_recall = (Study.outcome == "ungradable") & ~_came_back & ~_twice
# Joins a study to the step that it is at.
is_current = (
    (FollowUp.study_id == Study.id) & FollowUp.ended_at.is_(None) & (FollowUp.outcome == Study.outcome)
)


class NewStep(Entry):
    step: Step = Field(description="`reopened` puts it back at the start.")
    day: date | None = Field(None, description="When it happened, today by default; or the day booked.")
    reason: Closure | None = Field(None, description="Needed to close it.")
    note: str | None = Field(None, max_length=MAX_TEXT)


def standing(db: Session, study_id: int) -> tuple[Track | None, FollowUp | None]:
    """What the study needs, if anything, and the step that it is at."""
    referral, recall, step = db.execute(
        sa.select(needs_referral, needs_recall, FollowUp)
        .select_from(Study)
        .outerjoin(FollowUp, is_current)
        .where(Study.id == study_id)
    ).one()
    track: Track | None = "referral" if referral or (step and step.track == "referral") else None
    track = track or ("recall" if recall else None)
    return track, step if step and step.track == track else None


def next_steps(track: Track | None, at: FollowUp | None) -> list[tuple[Track, Step]]:
    if track is None:
        return []
    steps = NEXT_STEPS.get(at.step if at else None, {}).get(track, ("reopened",))
    # Someone with a cataract may be referred at once, since another photograph would be no better.
    or_refer: list[tuple[Track, Step]] = [("referral", "sent")] * (track == "recall" and "closed" in steps)
    return [(track, step) for step in steps] + or_refer


def take_step(db: Session, user: User, study: Study, track: Track, new: NewStep) -> None:
    """The caller holds the study's lock."""
    needed, at = standing(db, study.id)
    if (track, new.step) not in next_steps(needed, at):
        state = (
            f"Its {needed} is {at.step}"
            if at
            else f"It needs {f'a {needed}' if needed else 'no referral or recall'}"
        )
        raise Conflict(f"This study's {track} cannot be marked as {new.step}. {state}.")
    day = _checked_day(study, new)
    if new.step == "closed" and not (new.reason and (new.reason != "other" or new.note)):
        raise Problem("Give the reason for closing it, and a note if that is `other`.")

    db.execute(sa.update(FollowUp).filter_by(study_id=study.id, ended_at=None).values(ended_at=now()))
    wait = NEXT_STEP_WITHIN.get(new.step)
    step = FollowUp(
        study_id=study.id,
        author_id=user.id,
        outcome=study.outcome,
        track=track,
        step=new.step,
        day=day,
        reason=new.reason if new.step == "closed" else None,
        note=new.note or None,
        due_at=wait and datetime.combine(day, time.max, UTC) + wait,
        ended_at=now() if new.step == "reopened" else None,
    )
    db.add(step)
    record(db, user, "follow_up_recorded", study.id, track=track, step=step.step, reason=step.reason)


def _checked_day(study: Study, new: NewStep) -> date:
    today = now().date()
    if new.day is None:
        if new.step == "booked":
            raise Problem("Give the day that is booked.")
        return today
    if new.day < (study.visit_date or study.created_at.date() - timedelta(days=1)):
        raise Problem("The day is before the study's visit.")
    if new.step == "booked" and new.day > today + FURTHEST_BOOKING:
        raise Problem("The day is more than a year away.")
    if new.step != "booked" and new.day > today + timedelta(days=1):  # it is already tomorrow in the east
        raise Problem("The day is in the future. Record it once it has happened.")
    return new.day
