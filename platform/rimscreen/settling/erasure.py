"""Erasing a patient. Rows stay, without what could tell who it was, so counts and the audit trail hold."""

import re
from datetime import timedelta
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import record
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.keys import PictureSize, original_key, picture_key
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.records.register import lock_patient, with_merged
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.changes import Change, Disposal, Mistake
from rimscreen.records.tables.intake import Batch, Line, ManifestRow
from rimscreen.records.tables.patients import Patient, folded
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import grading_erasure as review

ERASED = "(erased)"
# A worker that was at a photograph may still store its pictures, until its task's time limit.
DISPOSE_UNTIL = timedelta(minutes=5)


def erase_patient(db: Session, user: User, patient: Patient) -> None:
    """Call `dispose` after the commit."""
    lock_patient(db, patient)
    patients = with_merged(db, patient)
    named = _naming(Line, patients)
    their_studies = Study.patient_id.in_([one.id for one in patients])
    photographs = db.scalars(sa.select(Photograph).where(_last_placed_in(their_studies))).all()
    photograph_ids = [photograph.id for photograph in photographs]
    digests = {photograph.sha256 for photograph in photographs}
    theirs = named | Line.site_id.in_(sites_sharing(patient.site_id)) & Line.sha256.in_(digests)
    if db.scalar(sa.select(Line.id).where(theirs, Line.status == "held").limit(1)):
        raise Conflict("Files of this patient are held, and may be someone else's. Settle them first.")

    _erase_batches(db, patients)
    for job in lock(
        db,
        AnalysisJob,
        AnalysisJob.photograph_id.in_(photograph_ids),
        AnalysisJob.state.in_([*UNFINISHED, "failed"]),
    ):
        job.state, job.token, job.reason = "done", None, None
    studies = lock(db, Study, their_studies)
    for study in studies:
        study.state = "empty" if study.state == "empty" else "erased"
    # A photograph may have been graded in a study that it has since left empty.
    left_empty = (
        sa.select(Study.id)
        .join(Placement, Placement.study_id == Study.id)
        .where(Placement.photograph_id.in_(photograph_ids), Study.state == "empty")
    )
    review.erase(db, {*(study.id for study in studies), *db.scalars(left_empty)})

    digests |= _erase_lines(db, theirs | _leftovers(db, theirs, patients), photograph_ids)
    for mistake in db.scalars(sa.select(Mistake).where(Mistake.photograph_id.in_(photograph_ids))):
        mistake.note, mistake.settled_at = None, mistake.settled_at or now()
    for photograph in photographs:
        photograph.sha256, photograph.sop_instance_uid = f"erased-{photograph.id}", None
        photograph.series_instance_uid = photograph.study_instance_uid = photograph.accession_number = None
        photograph.erased, photograph.tags_unread = True, False
    for one in patients:
        one.issuer, one.identifier, one.name, one.birth_date = ERASED, f"erased-{one.id}", None, None
        one.name_components, one.sex, one.erased_at = None, None, now()
    db.add_all(Disposal(sha256=digest) for digest in digests)
    record(db, user, "patient_erased", patient_id=patient.id, study_ids=[study.id for study in studies])


def dispose(programme: Programme, *, at_once: bool = False) -> None:
    """Deletes erased objects, unless another site has the same bytes: once straight away, and once later."""
    with programme.database.read() as db:
        due = Disposal.created_at < now() - DISPOSE_UNTIL
        for disposal, is_due in db.execute(
            sa.select(Disposal, due).where(sa.true() if at_once else due)
        ).all():
            digest = disposal.sha256
            photographed = sa.exists().where(Photograph.sha256 == digest)
            held = sa.exists().where(Line.sha256 == digest, Line.held.is_not(None))
            if not db.scalar(sa.select(photographed | held)):
                for key in (original_key(digest), *(picture_key(digest, s) for s in get_args(PictureSize))):
                    programme.objects.delete(key)
            if is_due:
                with programme.database.write() as writer:
                    writer.execute(sa.delete(Disposal).filter_by(id=disposal.id))


def _last_placed_in(studies: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """This takes in a file that could not be decoded, whose placement has ended."""
    later = aliased(Placement)
    moved_on = sa.exists().where(later.photograph_id == Placement.photograph_id, later.id > Placement.id)
    placed = sa.select(Placement.photograph_id).join(Study, Study.id == Placement.study_id)
    return Photograph.id.in_(placed.where(studies, ~moved_on))


def _leftovers(
    db: Session, theirs: sa.ColumnElement[bool], patients: list[Patient]
) -> sa.ColumnElement[bool]:
    """A ZIP or a system file that came with their photographs, and has their id or name in its path."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", folded(text)))

    own = words(" ".join(f"{one.identifier} {one.name or ''}" for one in patients))
    batch_ids = db.scalars(sa.select(Line.batch_id).where(theirs).distinct()).all()
    skipped = sa.select(Line.id, Line.file).filter_by(status="skipped", patient_identifier=None)
    found = db.execute(skipped.where(Line.batch_id.in_(batch_ids)))
    return Line.id.in_([line_id for line_id, name in found if own & words(name)])


def _erase_batches(db: Session, patients: list[Patient]) -> None:
    """The id as it was given on an upload form, or in a manifest's row for which no file came."""
    given = sa.update(Batch).where(_naming(Batch, patients))
    db.execute(given.values(patient_identifier=None, patient_key=None))
    _erase_rows(db, _naming(ManifestRow, patients))


def _naming(said: type[Line | Batch | ManifestRow], patients: list[Patient]) -> sa.ColumnElement[bool]:
    return sa.or_(
        *((said.patient_key == one.key) & said.site_id.in_(sites_sharing(one.site_id)) for one in patients)
    )


def _erase_rows(db: Session, which: sa.ColumnElement[bool]) -> None:
    nothing = dict.fromkeys(("patient_identifier", "patient_key", "patient_name", "birth_date", "fault"))
    db.execute(
        sa.update(ManifestRow).where(which).values(file=ERASED, base_name="", folder_name="", **nothing)
    )


def _erase_lines(db: Session, which: sa.ColumnElement[bool], photograph_ids: list[int]) -> set[str]:
    """Returns the digests of files that were held and never became photographs."""
    lines = db.scalars(sa.select(Line).where(which)).all()
    digests = {line.sha256 for line in lines if line.sha256 and line.photograph_id is None}
    line_ids = [line.id for line in lines]
    _erase_rows(db, ManifestRow.line_id.in_(line_ids))
    db.execute(sa.update(Change).where(Change.line_id.in_(line_ids)).values(held_for=None))
    for line in lines:
        line.file, line.reason = ERASED, "The patient that it named was erased."
        line.patient_identifier = line.issuer = line.fingerprint = line.held = None
        if line.photograph_id in (None, *photograph_ids):  # else it has been moved to someone else
            line.sha256 = None
    return digests
