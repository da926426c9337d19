"""A review's entry so far. However the review ends, its referral, flag or note reaches a senior."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.accounts.tables import User
from rimscreen.grading.concerns import concerns_in, hand_over
from rimscreen.grading.entries import DraftEntry
from rimscreen.records.tables.grading import Draft, Review


def draft_of(db: Session, review_id: int) -> DraftEntry | None:
    entry = db.scalar(sa.select(Draft.entry).filter_by(review_id=review_id))
    return DraftEntry.model_validate(entry) if entry else None


def take_out(db: Session, review: Review) -> DraftEntry | None:
    entry = db.scalar(sa.delete(Draft).filter_by(review_id=review.id).returning(Draft.entry))
    return DraftEntry.model_validate(entry) if entry else None


def put(db: Session, actor: Actor, review: Review, entry: DraftEntry) -> None:
    """A tab may take back what it entered, but not what another did."""
    earlier, kept = take_out(db, review), concerns_in(entry)
    if earlier and earlier.tab != entry.tab and not all(one.is_in(kept) for one in concerns_in(earlier)):
        hand_over(db, actor, review, earlier)
    db.add(Draft(review_id=review.id, entry=entry.model_dump(mode="json", exclude={"ticket"})))


def close(db: Session, which: sa.ColumnElement[bool]) -> None:
    """Ends the drafts of the chosen reviews. The caller holds their studies' locks."""
    for draft in db.scalars(sa.select(Draft).join(Draft.review).where(which)).all():
        grader = db.get_one(User, draft.review.grader_id)
        hand_over(db, grader, draft.review, DraftEntry.model_validate(draft.entry))
        db.delete(draft)
