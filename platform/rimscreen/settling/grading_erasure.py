from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import now
from rimscreen.grading.rounds import end_waiting
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Correction, Flag, Grade
from rimscreen.records.tables.studies import Placement


def erase(db: Session, study_ids: Iterable[int]) -> None:
    """Wipes the studies' free text and outlines, and takes them off every queue. The counts stay."""
    ids = list(study_ids)
    end_waiting(db, ids)
    db.execute(sa.update(Grade).where(Grade.study_id.in_(ids)).values(note=None))
    flags = sa.update(Flag).where(Flag.study_id.in_(ids))
    db.execute(flags.values(note=None, action=None))
    db.execute(flags.where(Flag.settled_at.is_(None)).values(settled_at=now()))
    theirs = FollowUp.study_id.in_(ids)
    steps = sa.update(FollowUpStep).where(FollowUpStep.follow_up_id.in_(sa.select(FollowUp.id).where(theirs)))
    db.execute(steps.values(note=None))
    follow_ups = sa.update(FollowUp).where(theirs)
    db.execute(follow_ups.values(destination=None))
    awaited = follow_ups.where(FollowUp.state.in_(["open", "booked", "sent", "to_tell"]))
    db.execute(awaited.values(state="withdrawn", ended_at=now()))
    # A photograph may have been corrected in another study, and moved here since.
    moved_in = Correction.photograph_id.in_(
        sa.select(Placement.photograph_id).where(Placement.study_id.in_(ids))
    )
    db.execute(sa.update(Correction).where(Correction.study_id.in_(ids) | moved_in).values(outlines=None))
