"""What in an entry must reach a senior, and the raising of its flag. The caller holds the study's lock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import Actor, record
from rimscreen.core.database import storable
from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.grading.entries import GradeEntry
from rimscreen.records.tables.entries import FlagEye
from rimscreen.records.tables.grading import Cause, EyeGrade, Finding, Flag, Grade, Reason, Review, Verdict
from rimscreen.records.tables.studies import Placement, Round, Study
from rimscreen_models.results import Eye


class DraftEye(Entry):
    grade: Verdict | None = None
    reason: Reason | None = None
    findings: list[Finding] = Field(default_factory=list, max_length=50)


class DraftEntry(Entry):
    eyes: dict[Eye, DraftEye] = Field(default_factory=dict)
    urgent: bool = False
    note: str | None = Field(None, max_length=MAX_TEXT)
    tab: str = Field("", max_length=100, description="Any name for the window that it is entered in.")
    ticket: str | None = Field(
        None, max_length=100, description="The workstation's, with which another grader may deliver it."
    )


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


def flag_grade(db: Session, actor: Actor, review: Review, entry: GradeEntry, *more: Cause) -> None:
    """A referral in a grade that counts goes down the pathway, and needs no flag."""
    causes = [one.cause for one in concerns_in(entry) if one.cause != "late_referral"]
    if causes or more:
        _raise(db, actor, review, entry, [*causes, *more], _seen_in(db, review), review.study_id)


def hand_over(db: Session, actor: Actor, review: Review, entry: AnyEntry) -> bool:
    """For an entry that will not be a grade. Whether a senior has it; the same again raises nothing more."""
    grade = db.scalar(sa.select(Grade).filter_by(review_id=review.id))
    graded = _concerns(grade.urgent, grade.note, grade.eyes) if grade else []
    concerns = [one for one in concerns_in(entry) if not one.is_in(graded)]
    if not concerns:
        return False
    if review.grading.waits and any(one.cause == "late_referral" for one in concerns):
        review.grading.doubtful = True  # so that one other reader's pass does not close the round
    flagged = _flagged_in(db, review)
    if all(one.is_in(flagged) for one in concerns):
        return True
    seen = _seen_in(db, review)
    homes = _homes(db, review)
    for study_id in homes:
        _raise(db, actor, review, entry, [one.cause for one in concerns], seen, study_id)
    return bool(homes)


def _eyes_of(entry: AnyEntry) -> list[FlagEye]:
    return [
        FlagEye(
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


def _flagged_in(db: Session, review: Review) -> list[Concern]:
    return [
        concern
        for flag in db.scalars(sa.select(Flag).filter_by(review_id=review.id)).all()
        for concern in _concerns(
            flag.urgent, flag.note, db.scalars(sa.select(FlagEye).filter_by(flag_id=flag.id)).all()
        )
    ]


def _placement_ids(db: Session, review: Review) -> list[int]:
    pinned = sa.select(Round.placement_ids).filter_by(study_id=review.study_id)
    return db.scalars(pinned.filter_by(number=review.grading.round_number)).one()


def _seen_in(db: Session, review: Review) -> Sequence[Placement]:
    return db.scalars(sa.select(Placement).where(Placement.id.in_(_placement_ids(db, review)))).all()


def _homes(db: Session, review: Review) -> Sequence[int]:
    """The studies that the round's photographs are in now, locked, so that no note outlasts an erasure."""
    then = aliased(Placement)
    homes = (
        sa.select(Placement.study_id)
        .join(then, then.photograph_id == Placement.photograph_id)
        .where(then.id.in_(_placement_ids(db, review)), Placement.replaced_at.is_(None))
    )
    studies = sa.select(Study.id).where(Study.id.in_(homes), Study.state != "erased").order_by(Study.id)
    return db.scalars(studies.with_for_update(key_share=True)).all()


def _raise(
    db: Session,
    actor: Actor,
    review: Review,
    entry: AnyEntry,
    causes: list[Cause],
    seen: Sequence[Placement],
    study_id: int,
) -> None:
    flag = Flag(
        study_id=study_id,
        review_id=review.id,
        causes=list(dict.fromkeys(causes)),
        urgent=entry.urgent,
        note=entry.note or None,
    )
    db.add(flag)
    for one in _eyes_of(entry):
        one.flag, one.photograph_ids = flag, [shown.photograph_id for shown in seen if shown.eye == one.eye]
        db.add(one)
    record(db, actor, "flag_raised", study_id, review_id=review.id, urgent=entry.urgent)
