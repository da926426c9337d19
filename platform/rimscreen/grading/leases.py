"""The queue. A review is a lease, which lasts until it ends, or runs out and another grader asks."""

from datetime import timedelta
from typing import Literal, cast

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.permissions import at_sites_of, may_arbitrate
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.core.database import Database, lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading import drafts
from rimscreen.grading.concerns import AnyEntry, hand_over
from rimscreen.grading.eligibility import Staff, may_give, saw_score, waiting
from rimscreen.grading.entries import DraftEntry
from rimscreen.records.tables.grading import Draft, Grading, Review, SeenGrades, Stage
from rimscreen.records.tables.studies import Study

LEASE = timedelta(minutes=20)
SKIPPED_FOR = timedelta(hours=1)

ENDINGS = {
    "graded": "You have already graded this study.",
    "skipped": "You skipped this study.",
    "released": "This review was given back, or ran out and passed to another grader.",
    "stale": "This study's photographs have changed, so it will be graded afresh.",
}


def next_review(db: Session, user: User, after: int | None = None) -> Review | None:
    """The review that the user holds, or else a new one. With `after`, one other than that."""
    lock(db, User, User.id == user.id)  # two calls at once get the same review
    if not db.get_one(User, user.id).active:  # they were disabled while this call waited
        return None
    held = (
        sa.select(Review.id)
        .join(Study)
        .where(Review.grader_id == user.id, Review.ended_at.is_(None), Review.id != (after or 0))
        .where(at_sites_of(user, Study.site_id), Study.state == "ready")
    )
    for review_id in db.scalars(held.order_by(Review.id)).all():
        study, review = lock_review(db, user, review_id)
        if why_ended(study, review) is None and may_give(user, review.stage):
            review.grading.leased_until = now() + LEASE
            return review
        end(db, user, review, "released")

    offered = offered_to(db, user).where(_is_free())
    turns = [
        offered.where(Grading.urgent == sa.true()).order_by(Grading.turn_at),
        offered.where(Grading.due_at < now()).order_by(Grading.due_at),
        *([offered.where(Grading.stage == "arbitration").order_by(Grading.turn_at)] * may_arbitrate(user)),
        offered.where(Grading.urgent == sa.false()).order_by(Grading.turn_at),
    ]
    for turn in turns:
        first = turn.limit(1).with_for_update(skip_locked=True, key_share=True, of=[Study, Grading])
        while grading := db.scalar(first.execution_options(populate_existing=True)):
            # A grade may have been committed between the query's snapshot and its lock.
            if not may_arbitrate(user) or db.scalar(offered.where(Grading.id == grading.id)):
                return lease(db, user, grading)
    return None


def offered_to(db: Session, user: User) -> sa.Select[Grading]:
    own = sa.select(Review.grading_id).where(Review.grader_id == user.id)
    just_skipped = own.where(Review.state == "skipped", Review.ended_at > now() - SKIPPED_FOR)
    # Their own lease, even one that has run out, is resumed and never taken anew.
    held = own.where(Review.ended_at.is_(None))
    return waiting().where(Staff(db).may_take(user), Grading.id.not_in(just_skipped), Grading.id.not_in(held))


def lease(db: Session, user: User, grading: Grading) -> Review:
    others = db.scalars(
        sa.select(Review).where(Review.study_id == grading.study_id).order_by(Review.id)
    ).all()
    for other in others:
        if other.state == "open":
            end(db, user, other, "released")
    db.flush()
    own = [other for other in others if other.grader_id == user.id]
    review = Review(
        grading=grading,
        study_id=grading.study_id,
        grader_id=user.id,
        stage=cast(Stage, grading.stage),
        model_first=grading.model_first,
        assisted=grading.model_first or any(earlier.unmasked for earlier in own),
    )
    if own and own[-1].grading_id == grading.id and own[-1].impression:
        # They have seen the model since, so the first impression is the only true one.
        review.impression, review.impression_seconds = own[-1].impression, own[-1].impression_seconds
        review.assisted = own[-1].assisted
    grading.leased_until = now() + LEASE
    db.add(review)
    if review.stage == "arbitration":
        db.add(SeenGrades(user_id=user.id, grading_id=grading.id))
    db.flush()
    record(db, user, "review_started", grading.study_id, review_id=review.id, stage=review.stage)
    return review


def find_review(db: Session, user: User, review_id: int) -> Review:
    own = sa.select(Review).join(Study).where(Review.grader_id == user.id, at_sites_of(user, Study.site_id))
    review = db.scalar(own.where(Review.id == review_id))
    if review is None:
        raise NotFound("You have no such review.")
    return review


def lock_review(db: Session, user: User, review_id: int) -> tuple[Study, Review]:
    return _locked(db, find_review(db, user, review_id))


def _locked(db: Session, review: Review) -> tuple[Study, Review]:
    (study,) = lock(db, Study, Study.id == review.study_id)
    gradings = lock(db, Grading, Grading.id == review.grading_id)
    db.refresh(review)
    (review.grading,) = gradings
    return study, review


def why_ended(study: Study, review: Review) -> str | None:
    if study.state == "erased":
        return "This study's patient has been erased."
    if review.state != "open":
        return ENDINGS[review.state]
    return None if study.state == "ready" else ENDINGS["stale"]


def hold(db: Session, user: User, review_id: int) -> tuple[Study, Review]:
    """The user's open review, locked, with its lease renewed."""
    study, review = lock_review(db, user, review_id)
    if reason := why_ended(study, review):
        raise Conflict(reason, code="review_ended")
    review.grading.leased_until = now() + LEASE
    return study, review


def refusal_of(db: Session, user: User, review: Review, entry: AnyEntry, reason: str) -> Conflict:
    """The entry does not count, but what the grader saw still reaches someone. Commit before raising it."""
    if hand_over(db, user, review, entry):
        return Conflict(f"{reason} What you found has gone to a senior.", code="sent_to_senior")
    return Conflict(reason, code="review_ended")


def save_draft(
    database: Database, user: User, review_id: int, entry: DraftEntry, *, has_ticket: bool
) -> None:
    """With the review's ticket, any grader may deliver a draft that was left in their browser."""
    with database.write() as db:
        found = db.get(Review, review_id) if has_ticket else None
        study, review = _locked(db, found or find_review(db, user, review_id))
        reason = why_ended(study, review)
        if reason is None:
            if review.grader_id == user.id:
                review.grading.leased_until = now() + LEASE
            return drafts.put(db, user, review, entry)
        refusal = refusal_of(db, user, review, entry, reason)
    raise refusal


def sweep(database: Database) -> None:
    """A draft whose lease has run out does not wait for another grader. Its own may still finish it."""
    run_out = Grading.leased_until < now()
    with database.read() as db:
        left = db.scalars(
            sa.select(Draft.review_id).join(Draft.review).join(Review.grading).where(run_out)
        ).all()
    for review_id in left:
        with database.write() as db:
            _, review = _locked(db, db.get_one(Review, review_id))
            draft = drafts.draft_of(db, review_id)
            if draft and db.scalar(sa.select(run_out).where(Grading.id == review.grading_id)):
                hand_over(db, db.get_one(User, review.grader_id), review, draft)
                review.grading.leased_until = None


def release_barred(db: Session, actor: Actor, user: User) -> None:
    """After a change to a user, gives back each study that they hold and may no longer grade."""
    db.flush()
    held = sa.select(Review, at_sites_of(user, Study.site_id)).join(Study)
    held = held.where(Review.grader_id == user.id, Review.ended_at.is_(None)).order_by(Study.id)
    for review, at_own_site in db.execute(held).all():
        if not (user.active and at_own_site and may_give(user, review.stage)):
            end(db, actor, _locked(db, review)[1], "released")


def end(db: Session, actor: Actor, review: Review, how: Literal["graded", "skipped", "released"]) -> None:
    if review.state != "open":
        return
    review.state, review.ended_at, review.grading.leased_until = how, now(), None
    drafts.close(db, Review.id == review.id)
    if how != "graded":
        kind: EventKind = "review_skipped" if how == "skipped" else "review_released"
        record(db, actor, kind, review.study_id, review_id=review.id)


def put_first(db: Session, user: User, study: Study) -> None:
    """The caller holds the study's lock."""
    gradings = lock(db, Grading, Grading.study_id == study.id, Grading.waits == sa.true())
    if not gradings:
        raise Conflict("The study is not waiting for a grade.")
    gradings[0].urgent = True
    record(db, user, "study_put_first", study.id)


def note_first_answer(db: Session, user: User, review: Review) -> None:
    """A score may have reached the user in another role since the lease began."""
    if review.impression is None and db.scalar(sa.select(saw_score(user, review.study_id))):
        review.assisted = True


def seconds_spent(db: Session, review: Review) -> float:
    """A review may be leased ahead, so its clock starts when the grader's last one ended."""
    last_ended = db.scalar(
        sa.select(Review.ended_at)
        .where(Review.grader_id == review.grader_id, Review.ended_at > review.created_at)
        .where(Review.state.in_(["graded", "skipped"]), Review.id < review.id)
        .order_by(Review.ended_at.desc())
        .limit(1)
    )
    return round((now() - (last_ended or review.created_at)).total_seconds(), 2)


def _is_free() -> sa.ColumnElement[bool]:
    return Grading.leased_until.is_(None) | (Grading.leased_until < now())
