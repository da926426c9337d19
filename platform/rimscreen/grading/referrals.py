"""Which referral or recall a decision calls for. Only a person or new photographs end one."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.core.database import lock
from rimscreen.records import follow_ups
from rimscreen.records.tables.decisions import Decision, ReferralReason
from rimscreen.records.tables.follow_up import FollowUp, Priority
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.studies import Study


def follow(db: Session, actor: Actor, study: Study, decision: Decision, before: Decision | None) -> None:
    follow_up = follow_ups.current(db, study.id)
    if decision.reasons:
        # One that came with a moved photograph has told the eye clinic its reasons already.
        added = decision.basis != "moved" and set(decision.reasons) - set(before.reasons if before else ())
        if follow_up and follow_up.track == "referral":
            if added or follow_up.reason not in decision.reasons:
                follow_ups.reopen(db, actor, follow_up)
            follow_up.reason = decision.reasons[0]
            heed_urgency(db, actor, follow_up)
        else:
            refer(db, actor, study, decision.reasons[0])
        return
    if follow_up and _is_overruled(follow_up, decision):
        follow_ups.end(db, actor, follow_up, "withdrawn")
    if decision.outcome == "ungradable":
        follow_ungradable(db, actor, _visits_beside(db, study))


def refer(db: Session, actor: Actor, study: Study, reason: ReferralReason) -> FollowUp:
    """In place of any recall."""
    if recall := follow_ups.current(db, study.id):
        follow_ups.end(db, actor, recall, "replaced")
    return follow_ups.begin(db, actor, study.id, "referral", reason, _priority(db, study.id))


def heed_urgency(db: Session, actor: Actor, follow_up: FollowUp) -> None:
    if follow_up.track == "referral" and _priority(db, follow_up.study_id) == "urgent":
        follow_ups.make_urgent(db, actor, follow_up)


def follow_ungradable(db: Session, actor: Actor, visits: Sequence[Study]) -> None:
    """Of one patient's visits, oldest first: each ungradable one is recalled, or referred the second time."""
    for number, study in enumerate(visits):
        follow_up = follow_ups.current(db, study.id)
        if follow_up and follow_up.track == "referral":
            continue
        came_back = number + 1 < len(visits)
        is_due = study.outcome == "ungradable" and study.state == "ready" and not _is_graded_again(db, study)
        if is_due and ((number and visits[number - 1].outcome == "ungradable") or _was_retaken(db, study)):
            refer(db, actor, study, "ungradable")
        elif is_due and not (follow_up or came_back):
            follow_ups.begin(db, actor, study.id, "recall", "ungradable", "routine")
        elif follow_up and came_back and follow_up.state != "closed":
            follow_ups.end(db, actor, follow_up, "replaced")


def heed_new_photographs(db: Session, actor: Actor, study: Study) -> None:
    """They are what a recall asked for, and a patient who has them taken can be referred after all."""
    follow_up = follow_ups.current(db, study.id)
    if follow_up and follow_up.track == "recall":
        follow_ups.end(db, actor, follow_up, "replaced")
    elif follow_up and follow_up.state == "closed":
        follow_ups.reopen(db, actor, follow_up)


def _is_overruled(follow_up: FollowUp, decision: Decision) -> bool:
    if decision.basis == "amendment":
        return decision.outcome == "no_refer" or follow_up.reason != "ungradable"
    # No photograph can be taken of an eye that a grader has confirmed as absent.
    lacks_an_eye = decision.grade is not None and "absent" in decision.grade.verdicts.values()
    return follow_up.track == "recall" and decision.outcome == "no_refer" and lacks_an_eye


def _priority(db: Session, study_id: int) -> Priority:
    """A flag in a round that is still open is masked, until a senior has settled it."""
    shown = Flag.settled_at.is_not(None) | ~sa.exists().where(Grading.study_id == study_id, Grading.waits)
    urgent = sa.select(Flag.id).where(Flag.study_id == study_id, Flag.urgent, shown).limit(1)
    return "urgent" if db.scalar(urgent) else "routine"


def _visits_beside(db: Session, study: Study) -> Sequence[Study]:
    if study.patient_id is None:
        return [study]
    theirs = (Study.patient_id == study.patient_id) & (Study.state != "empty")
    theirs &= Study.purpose == "screening"
    lock(db, Study, theirs, Study.outcome == "ungradable")  # the only ones that this may change
    return db.scalars(sa.select(Study).where(theirs).order_by(Study.visit_date, Study.id)).all()


def _is_graded_again(db: Session, study: Study) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(Grading.study_id == study.id, Grading.waits))))


def _was_retaken(db: Session, study: Study) -> bool:
    return bool(
        db.scalar(sa.select(sa.exists().where(Study.retake_of_id == study.id, Study.state == "empty")))
    )
