"""What people record of a referral or a recall."""

from collections.abc import Sequence
from datetime import date, timedelta

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core import formats, zone
from rimscreen.core.database import lock, now
from rimscreen.core.entry import MAX_TEXT
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.follow_up.diagnosing import NewDiagnoses
from rimscreen.grading import referrals
from rimscreen.records import diagnoses, follow_ups, routine
from rimscreen.records.tables.follow_up import (
    ATTEND_WITHIN,
    Closure,
    FollowUp,
    FollowUpState,
    FollowUpStep,
    Step,
    Track,
)
from rimscreen.records.tables.studies import Study

PHOTOGRAPHS_WITHIN = timedelta(days=7)
FURTHEST_BOOKING = timedelta(days=366)
NEXT_STEPS: dict[tuple[Track, FollowUpState], tuple[Step, ...]] = {
    ("referral", "open"): ("sent", "attended", "closed"),
    ("referral", "sent"): ("attended", "closed", "reopened"),
    ("referral", "attended"): ("reopened",),
    ("referral", "closed"): ("reopened",),
    ("recall", "open"): ("booked", "closed"),
    ("recall", "booked"): ("booked", "closed", "reopened"),
    ("recall", "closed"): ("reopened",),
}


class NewStep(NewDiagnoses):
    """The diagnoses go only with `attended`."""

    step: Step = Field(
        description="`reopened` takes the last step back. `told` is for one that was withdrawn."
    )
    day: date | None = Field(None, description="When it happened, today by default; or the day booked.")
    reason: Closure | None = Field(None, description="Needed to close it.")
    note: str | None = Field(None, max_length=MAX_TEXT)
    destination: str | None = Field(None, max_length=200, description="Where a referral is sent.")


def untold(db: Session, study_id: int) -> Sequence[FollowUp]:
    """Its referrals that were withdrawn, of which the eye clinic has not heard."""
    return db.scalars(sa.select(FollowUp).filter_by(study_id=study_id, state="to_tell")).all()


def next_steps(follow_up: FollowUp | None, to_tell: bool) -> list[tuple[Track, Step]]:
    steps: list[tuple[Track, Step]] = [("referral", "told")] if to_tell else []
    if follow_up:
        steps += [(follow_up.track, step) for step in NEXT_STEPS[follow_up.track, follow_up.state]]
    if ("recall", "closed") in steps:  # with a cataract, say, another photograph would be no better
        steps.append(("referral", "sent"))
    return steps


def step_facts(
    patient_id: str | None, track: Track | None, state: str | None, reason: str | None, priority: str | None
) -> Facts:
    stands = state if state not in (None, "open") else "to send" if track == "referral" else "to book"
    why = f" ({reason.replace('_', ' ')})" if reason and track == "referral" else ""
    return {
        "the patient": patient_id or "unidentified",
        "the follow-up": f"{'an urgent' if priority == 'urgent' else 'a'} {track}{why}, {stands}"
        if track
        else "none",
    }


def take_step(
    db: Session, user: User, study_id: int, track: Track, new: NewStep, seen: Facts | None = None
) -> None:
    # A study whose photographs have all moved away may still have something to settle.
    found = lock(db, Study, Study.id == study_id, at_sites_of(user, Study.site_id), Study.state != "erased")
    if not found:
        raise NotFound("There is no such study.")
    follow_up, withdrawn = follow_ups.current(db, study_id), untold(db, study_id)
    if new.step != "told":
        stands = [getattr(follow_up, name, None) for name in ("track", "state", "reason", "priority")]
        require_unchanged(
            seen, step_facts(found[0].patient.identifier if found[0].patient else None, *stands)
        )
    if (track, new.step) not in next_steps(follow_up, bool(withdrawn)):
        state = f"Its {follow_up.track} is {follow_up.state}" if follow_up else "It has no referral or recall"
        raise Conflict(f"This study's {track} cannot be marked as {new.step}. {state}.")
    if new.step != "attended" and (new.right or new.left):
        raise Problem("A diagnosis goes only with the step `attended`.")
    day, note = _checked_day(found[0], new), new.note or None
    if new.step in ("told", "sent"):  # a new referral tells the eye clinic to expect the patient after all
        for one in withdrawn:
            one.state = "told"
            follow_ups.add_step(db, user, one, "told", day, note=note if new.step == "told" else None)
    if follow_up is None or new.step == "told":
        return
    if follow_up.track != track:
        follow_up = referrals.refer(db, user, found[0], "ungradable")
    if new.step == "attended":
        check_attendance(found[0], follow_up, day)
    elif follow_up.state == "attended":
        _take_back_diagnoses(db, user, follow_up)
    _advance(follow_up, new, day)
    routine.heed_step(db, user, follow_up, new.step, new.reason, day)
    follow_ups.add_step(
        db, user, follow_up, new.step, day, new.reason if new.step == "closed" else None, note
    )
    if new.step == "reopened":
        referrals.heed_urgency(db, user, follow_up)
    for eye, condition in new.given().items():
        if condition:
            diagnoses.diagnose(db, user, follow_up, eye, condition)


def check_attendance(study: Study, referral: FollowUp, day: date) -> None:
    _checked_day(study, NewStep(step="attended", day=day))
    if referral.sent_on and day < referral.sent_on:
        raise Problem(f"The referral was sent on {formats.day(referral.sent_on)}, after that day.")


def _take_back_diagnoses(db: Session, user: User, referral: FollowUp) -> None:
    """They go with an attendance that was a mistake."""
    attended = sa.select(sa.func.max(FollowUpStep.created_at))
    at = db.scalar(attended.where(FollowUpStep.follow_up_id == referral.id, FollowUpStep.step == "attended"))
    diagnoses.take_back(db, user, referral.study_id, at or referral.created_at)


def _advance(follow_up: FollowUp, new: NewStep, day: date) -> None:
    match new.step:
        case "sent":
            follow_up.state, follow_up.sent_on, follow_up.since = "sent", day, min(zone.end_of(day), now())
            follow_up.due_at = zone.end_of(day + ATTEND_WITHIN[follow_up.priority])
            follow_up.destination = new.destination or follow_up.destination
        case "booked":
            follow_up.state, follow_up.booked_for = "booked", day
            follow_up.since, follow_up.due_at = now(), zone.end_of(day + PHOTOGRAPHS_WITHIN)
        case "attended":
            follow_up.state, follow_up.attended_on = "attended", day
        case "closed":
            if not (new.reason and (new.reason != "other" or new.note)):
                raise Problem("Give the reason for closing it, and a note if that is `other`.")
            follow_up.state = "closed"
        case "reopened":
            if follow_up.state == "sent":
                follow_up.sent_on, follow_up.due_at = None, None
            follow_up.state = "sent" if follow_up.sent_on and follow_up.due_at else "open"
            follow_up.booked_for = follow_up.attended_on = None


def _checked_day(study: Study, new: NewStep) -> date:
    today = zone.today()
    if new.day is None:
        if new.step == "booked":
            raise Problem("Give the day that is booked.")
        return today
    if new.day < (study.visit_date or zone.day_of(study.created_at) - timedelta(days=1)):
        raise Problem("The day is before the study's visit.")
    if new.step == "booked" and new.day > today + FURTHEST_BOOKING:
        raise Problem("The day is more than a year away.")
    if new.step != "booked" and new.day > today + timedelta(days=1):  # a clinic may lie further east
        raise Problem("The day is in the future. Record it once it has happened.")
    return new.day
