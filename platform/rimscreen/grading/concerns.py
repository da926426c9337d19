"""What in an entry must reach a senior, and the raising of its flag. The caller holds the study's lock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.core.database import now, storable
from rimscreen.grading.entries import DraftEntry, GradeEntry
from rimscreen.records.tables.grading import Cause, EyeGrade, Flag, FlagEye, Grade, Review
from rimscreen.records.tables.studies import Placement, Round, Study
from rimscreen_models.results import Eye

AnyEntry = GradeEntry | DraftEntry


@dataclass(frozen=True)
class Concern:
    cause: Cause
    eye: Eye | None = None
    note: str = ""

    def is_in(self, others: Iterable["Concern"]) -> bool:
        return any((one.cause, one.eye) == (self.cause, self.eye) and self.note in one.note for one in others)


def concerns_in(entry: AnyEntry) -> list[Concern]:
    return _concerns(entry.urgent, entry.note, _eyes_of(entry))


def concerns_of(grade: Grade) -> list[Concern]:
    return _concerns(grade.urgent, grade.note, grade.eyes)


def hand_over(db: Session, actor: Actor, review: Review, entry: AnyEntry) -> bool:
    """For an entry that will not be a grade. Whether a senior has it; the same again raises nothing more."""
    concerns = concerns_in(entry)
    if concerns and (grade := db.scalar(sa.select(Grade).filter_by(review_id=review.id))):
        concerns = [one for one in concerns if not one.is_in(concerns_of(grade))]
    if not concerns:
        return False
    if review.grading.waits and any(one.cause == "late_referral" for one in concerns):
        review.grading.doubtful = True  # so that one other reader's pass does not close the round
    flags = db.scalars(sa.select(Flag).filter_by(review_id=review.id))
    flagged = [one for flag in flags for one in _concerns(flag.urgent, flag.note, flag.eyes)]
    if all(one.is_in(flagged) for one in concerns):
        return True
    homes = _homes(db, review)
    for study_id in homes:
        flag = Flag(
            study_id=study_id, causes=[one.cause for one in concerns], note=entry.note or None, late=True
        )
        add_flag(db, actor, review, flag, _eyes_of(entry))
    return bool(homes)


def follow_photograph(
    db: Session, actor: Actor, photograph_id: int, source_id: int, target_id: int, *, emptied: bool
) -> None:
    """Once it has moved. A flag that waits is in each study that has a photograph which its grader saw."""
    waiting = sa.select(Flag).filter_by(settled_at=None).order_by(Flag.id)
    for flag in db.scalars(waiting.filter_by(study_id=source_id)).all():
        review = db.get_one(Review, flag.review_id)
        seen = [one.photograph_id for one in _seen_in(db, review)]
        if not emptied and (photograph_id not in seen or flag.causes == ["referral_stands"]):
            continue
        there = db.scalars(waiting.filter_by(study_id=target_id, review_id=review.id))
        is_there = any((one.causes, one.note) == (flag.causes, flag.note) for one in there)
        if source_id not in _homes(db, review):
            flag.study_id = target_id
            if is_there:
                flag.settled_at, flag.action = now(), "It repeats another flag of this study."
        elif not is_there:
            copy = Flag(study_id=target_id, causes=flag.causes, note=flag.note, late=flag.late)
            add_flag(db, actor, review, copy, flag.eyes)


def _eyes_of(entry: AnyEntry) -> list[EyeGrade]:
    return [
        EyeGrade(
            eye=eye,
            verdict=one.grade,
            reason=one.reason if one.grade == "ungradable" else None,
            findings=sorted(set(one.findings)),
        )
        for eye, one in entry.eyes.items()
    ]


def _concerns(urgent: bool, note: str | None, eyes: Sequence[FlagEye | EyeGrade]) -> list[Concern]:
    return [
        *([Concern("urgent")] if urgent else []),
        *([Concern("incidental", note=storable(note) or "")] if note else []),
        *(Concern("disc_haemorrhage", one.eye) for one in eyes if "disc_haemorrhage" in one.findings),
        *(Concern("late_referral", one.eye) for one in eyes if one.verdict == "refer"),
    ]


def _seen_in(db: Session, review: Review) -> Sequence[Placement]:
    pinned = sa.select(Round.placement_ids).filter_by(study_id=review.study_id)
    placement_ids = db.scalars(pinned.filter_by(number=review.grading.round_number)).one()
    return db.scalars(sa.select(Placement).where(Placement.id.in_(placement_ids))).all()


def _homes(db: Session, review: Review) -> Sequence[int]:
    """The studies that the round's photographs are in now, locked, so that no note outlasts an erasure."""
    seen = Placement.photograph_id.in_([one.photograph_id for one in _seen_in(db, review)])
    homes = sa.select(Placement.study_id).where(seen, Placement.replaced_at.is_(None))
    studies = sa.select(Study.id).where(Study.id.in_(homes), Study.state != "erased").order_by(Study.id)
    return db.scalars(studies.with_for_update(key_share=True)).all()


def add_flag(
    db: Session, actor: Actor, review: Review, flag: Flag, eyes: Sequence[FlagEye | EyeGrade]
) -> None:
    seen = _seen_in(db, review)
    flag.review_id, flag.causes = review.id, list(dict.fromkeys(flag.causes))
    flag.urgent = "urgent" in flag.causes
    flag.eyes = [
        FlagEye(
            eye=one.eye,
            verdict=one.verdict,
            reason=one.reason,
            findings=one.findings,
            photograph_ids=[shown.photograph_id for shown in seen if shown.eye == one.eye],
        )
        for one in eyes
    ]
    db.add(flag)
    record(db, actor, "flag_raised", flag.study_id, review_id=review.id, urgent=flag.urgent)
