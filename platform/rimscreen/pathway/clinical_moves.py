"""Clinical data is the visit's and no photograph's, so it moves only when its study is emptied."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.core.database import lock
from rimscreen.grading.decisions import standing_reasons
from rimscreen.records.examinations import examinations_in, has_raised_pressure
from rimscreen.records.moves import Moves
from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.studies import Study


def has_any(db: Session, study_id: int) -> bool:
    """Corrected or not."""
    return bool(db.scalar(sa.select(sa.exists().where(Examination.study_id == study_id))))


def take_along(db: Session, actor: Actor, moves: Moves, source: Study, target: Study) -> None:
    if has_raised_pressure(db, source.id) and target.outcome != "refer":
        moves.referred_study_ids.append(target.id)
    rows = db.scalars(sa.select(Examination).filter_by(study_id=source.id)).all()
    for row in rows:
        if source.retake_of_id == target.id:
            row.taken_on = row.taken_on or source.visit_date
    _move(db, actor, moves, rows, target)


def reasons_brought(db: Session, moves: Moves, source: Study, target: Study) -> list[ReferralReason]:
    """Those of the source's referral that may go to the target. That for a pressure goes only with it."""
    reasons = list(standing_reasons(db, source))
    if "pressure" in reasons:
        stays = has_raised_pressure(db, source.id) and not has_raised_pressure(db, target.id)
        if stays or source.id not in moves.examinations.values():
            reasons.remove("pressure")
    return reasons


def put_back(db: Session, actor: Actor, undone: Moves, moves: Moves) -> set[int]:
    """With any corrections since. Returns the studies that it touched."""
    targets = {move.to_study_id for move in undone.photographs} | set(undone.unphotographed.values())
    touched = {*undone.unphotographed, *undone.unphotographed.values()}
    lock(db, Study, Study.id.in_(touched))
    there = db.scalars(sa.select(Examination).where(Examination.study_id.in_(targets))).all()
    for entry_id, home_id in undone.examinations.items():
        rows = [row for row in there if _entry_id(row) == entry_id]
        if home_id:
            _move(db, actor, moves, rows, db.get_one(Study, home_id))
        else:  # it waits with its held file again
            db.execute(sa.delete(Examination).where(Examination.id.in_([row.id for row in rows])))
    return touched


def has_own_raised(db: Session, study_id: int, moves: Moves) -> bool:
    """A pressure that refers, and that did not come with these moves."""
    return any(
        row.raised and _entry_id(row) not in moves.examinations for row in examinations_in(db, study_id)
    )


def _move(db: Session, actor: Actor, moves: Moves, rows: Sequence[Examination], target: Study) -> None:
    if rows:
        record(db, actor, "examination_moved", target.id, from_study_id=rows[0].study_id)
    for row in rows:
        moves.examinations[_entry_id(row)] = row.study_id
        row.study_id = target.id
        if row.taken_on == target.visit_date:
            row.taken_on = None


def _entry_id(row: Examination) -> int:
    return row.first_id or row.id
