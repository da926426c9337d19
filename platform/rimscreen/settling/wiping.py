"""Taking the personal columns out of rows. The rows stay, so that counts and the audit trail hold."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import Table, now
from rimscreen.grading.case_sets import delete_cases
from rimscreen.grading.rounds import end_waiting
from rimscreen.records.personal import WIPED
from rimscreen.records.tables.analyses import AnalysisJob, PictureJob
from rimscreen.records.tables.changes import Change, Mistake
from rimscreen.records.tables.comparisons import Alignment, ComparisonJob, Mismatch, Retracing
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Correction, Draft, Flag, Grade, Review
from rimscreen.records.tables.intake import Line, ManifestRow
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.models import ValidationCase
from rimscreen.records.tables.routine import RecallNote
from rimscreen.records.tables.studies import Photograph
from rimscreen.records.tables.training import CaseEye, SetCase

NO_NAME = "(erased)"  # for people to read; programs read the `erased` column


def wipe(db: Session, table: type[Table], which: sa.ColumnElement[bool], **values: object) -> None:
    """Empties the table's personal columns, but for those that are given a value."""
    db.execute(sa.update(table).where(which).values(dict.fromkeys(WIPED[table.__tablename__]) | values))


def wipe_photographs(db: Session, photographs: Sequence[Photograph]) -> None:
    ids = [photograph.id for photograph in photographs]
    wipe(db, AnalysisJob, AnalysisJob.photograph_id.in_(ids), state="done")
    db.execute(sa.delete(Alignment).where(Alignment.photograph_id.in_(ids) | Alignment.earlier_id.in_(ids)))
    db.execute(sa.delete(Retracing).where(Retracing.photograph_id.in_(ids)))
    wipe(db, Correction, Correction.photograph_id.in_(ids))
    delete_cases(db, SetCase.eyes.any(CaseEye.photograph_id.in_(ids)))
    db.execute(sa.delete(ValidationCase).where(ValidationCase.photograph_id.in_(ids)))
    settled_at = sa.func.coalesce(Mistake.settled_at, sa.literal(now(), Mistake.settled_at.type))
    wipe(db, Mistake, Mistake.photograph_id.in_(ids), settled_at=settled_at)
    for one in ids:
        wipe(db, Photograph, Photograph.id == one, sha256=f"erased-{one}", erased=True, tags_unread=False)


def wipe_comparisons(db: Session, patient_ids: Collection[int]) -> None:
    db.execute(sa.delete(ComparisonJob).where(ComparisonJob.compared_id.in_(patient_ids)))
    standing = Mismatch.patient_id.in_(patient_ids) & Mismatch.ended_at.is_(None)
    db.execute(sa.update(Mismatch).where(standing).values(ended_at=now()))


def wipe_grading_notes(db: Session, study_ids: Collection[int]) -> None:
    wipe(db, Grade, Grade.study_id.in_(study_ids))
    wipe(db, Flag, Flag.study_id.in_(study_ids))
    delete_cases(db, SetCase.study_id.in_(study_ids))


def wipe_studies(db: Session, ids: Collection[int]) -> None:
    """And takes them off every queue and list."""
    db.execute(
        sa.delete(Draft).where(Draft.review_id.in_(sa.select(Review.id).where(Review.study_id.in_(ids))))
    )
    db.execute(sa.delete(Examination).where(Examination.study_id.in_(ids)))
    end_waiting(db, list(ids))
    wipe_grading_notes(db, ids)
    db.execute(
        sa.update(Flag).where(Flag.study_id.in_(ids), Flag.settled_at.is_(None)).values(settled_at=now())
    )
    theirs = FollowUp.study_id.in_(ids)
    wipe(db, FollowUpStep, FollowUpStep.follow_up_id.in_(sa.select(FollowUp.id).where(theirs)))
    wipe(db, FollowUp, theirs)
    awaited = theirs & FollowUp.state.in_(["open", "booked", "sent", "to_tell"])
    db.execute(sa.update(FollowUp).where(awaited).values(state="withdrawn", ended_at=now()))


def wipe_letters(db: Session, patient_ids: Collection[int], study_ids: Collection[int]) -> None:
    """With the notes on inviting them."""
    wipe(db, Letter, Letter.study_id.in_(study_ids) | Letter.patient_id.in_(patient_ids), state="dropped")
    db.execute(sa.delete(RecallNote).where(RecallNote.patient_id.in_(patient_ids)))


def wipe_lines(db: Session, ids: Collection[int], reason: str) -> set[str]:
    """Call it after `wipe_photographs`. Returns the digests of the files that they stored."""
    theirs = Line.id.in_(ids)
    digests = {digest for digest in db.scalars(sa.select(Line.sha256).where(theirs)) if digest}
    # A photograph that was moved to someone else is still known by its bytes.
    stays = sa.select(Photograph.sha256).where(Photograph.id == Line.photograph_id, ~Photograph.erased)
    wipe(db, Line, theirs, erased=True, file=NO_NAME, reason=reason, sha256=stays.scalar_subquery())
    wipe(db, PictureJob, PictureJob.line_id.in_(ids), state="done")
    wipe(db, Change, Change.line_id.in_(ids))
    return digests


def wipe_rows(db: Session, ids: Collection[int]) -> None:
    wipe(db, ManifestRow, ManifestRow.id.in_(ids), erased=True, file=NO_NAME, base_name="", folder_name="")
