"""Erasing a patient. It runs alone, and `records.erased` refuses whatever is written to them afterwards."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.submissions import forget_answers
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.programme import Programme
from rimscreen.intake import columns
from rimscreen.intake.names import parts_of
from rimscreen.records.erased import allow_erasing
from rimscreen.records.register import lock_patient, records_called, with_merged
from rimscreen.records.research import end_exports
from rimscreen.records.tables.intake import Batch, ColumnAnswer, Line, ManifestRow
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import belongings, disposal, queries
from rimscreen.settling.belongings import Belongings
from rimscreen.settling.publications import forget_publications
from rimscreen.settling.wiping import (
    NO_NAME,
    wipe,
    wipe_comparisons,
    wipe_grading_notes,
    wipe_letters,
    wipe_lines,
    wipe_photographs,
    wipe_rows,
    wipe_studies,
)


def erase_patient(programme: Programme, user: User, number: int, confirmed_identifier: str) -> None:
    with programme.database.write(alone=True) as db:
        patient = queries.get(db, user, Patient, number)
        if key_of(confirmed_identifier) != patient.key:
            raise Problem("That is not this patient's id. Nothing was erased.")
        erase(db, user, patient)
    disposal.dispose_if_able(programme)


def erase_unregistered(programme: Programme, user: User, site: str | None, identifier: str) -> None:
    """Someone who was named by a manifest or a file, but of whom no photograph was ever accepted."""
    with programme.database.write(alone=True) as db:
        site_id, key = site_for(db, user, site).id, key_of(identifier) or ""
        if records_called(db, site_id, identifier):
            raise Conflict("There is a patient with that id. Erase them from their page.")
        sites = sites_sharing(site_id)
        row = db.scalar(
            sa.select(ManifestRow).filter_by(patient_key=key).where(ManifestRow.site_id.in_(sites))
        )
        if not (
            row or db.scalar(sa.select(Line.id).filter_by(patient_key=key).where(Line.site_id.in_(sites)))
        ):
            raise NotFound("No manifest or file has that id.")
        patient = Patient(site_id=site_id, identifier=identifier, name=row.patient_name if row else None)
        db.add(patient)
        db.flush()
        erase(db, user, patient)
    disposal.dispose_if_able(programme)


def erase(db: Session, user: User, patient: Patient) -> None:
    """In a transaction that runs alone."""
    lock_patient(db, patient)
    allow_erasing(db)
    found = belongings.find(db, with_merged(db, patient))
    photographs = db.scalars(sa.select(Photograph).where(Photograph.id.in_(found.photograph_ids))).all()
    digests = {photograph.sha256 for photograph in photographs if not photograph.erased}
    theirs = Study.id.in_(found.study_ids)
    # A photograph may have been graded in a study that it has since left empty.
    left = sa.select(Placement.study_id).where(Placement.photograph_id.in_(found.photograph_ids))
    left_empty = db.scalars(sa.select(Study.id).where(Study.id.in_(left), Study.state == "empty"))

    forget_publications(db, found)
    wipe_grading_notes(db, left_empty.all())
    wipe_studies(db, found.study_ids)
    wipe_letters(db, [one.id for one in found.patients], found.study_ids)
    db.execute(sa.update(Study).where(theirs, Study.state != "empty").values(state="erased"))
    wipe_photographs(db, photographs)
    wipe_comparisons(db, [one.id for one in found.patients])
    digests |= wipe_lines(db, found.line_ids, "The patient that it named was erased.")
    wipe_rows(db, found.row_ids)
    _wipe_batches(db, found)
    _rename_others_files(db, found)
    _forget_headings(db, found)
    end_exports(db, set(db.scalars(sa.select(Study.site_id).where(theirs, Study.outcome.is_not(None)))))
    for one in found.patients:
        label = f"erased-{one.id}"
        blank = {"identifier": label, "key": label, "issuer": "", "folded_name": ""}
        wipe(db, Patient, Patient.id == one.id, erased_at=now(), **blank)
    forget_answers(db)
    disposal.order(db, digests)
    record(db, user, "patient_erased", patient_id=patient.id, study_ids=sorted(found.study_ids))


def _wipe_batches(db: Session, found: Belongings) -> None:
    """One that was opened for this patient alone takes no more files."""
    own = belongings.naming(Batch, found.by_key)
    if found.signs.twinned:  # then it is theirs if all that it brought is
        others = sa.exists().where(Line.batch_id == Batch.id, ~Line.erased)
        own |= belongings.naming(Batch, found.patients) & Batch.id.in_(found.batch_ids) & ~others
    db.execute(sa.update(Batch).where(own, Batch.closed_at.is_(None)).values(closed_at=now(), released_to=0))
    wipe(db, Batch, own)
    for batch in db.scalars(
        sa.select(Batch).where(Batch.id.in_(found.batch_ids), Batch.pattern.is_not(None))
    ):
        if batch.closed_at and found.signs.hints(batch.pattern or ""):
            batch.pattern = None


def _rename_others_files(db: Session, found: Belongings) -> None:
    def without_them(name: str) -> str:
        parts = [NO_NAME if found.signs.tells(part) else part for part in parts_of(name)]
        return NO_NAME if found.signs.has_name("/".join(parts)) else "/".join(parts)

    for line in db.scalars(sa.select(Line).where(Line.id.in_(found.named_line_ids))):
        line.file = without_them(line.file)
    for row in db.scalars(sa.select(ManifestRow).where(ManifestRow.line_id.in_(found.named_line_ids))):
        row.file, row.base_name, row.folder_name = without_them(row.file), "", ""


def _forget_headings(db: Session, found: Belongings) -> None:
    """In a manifest with no headings, the first patient's row may have been taken for them."""
    ids = {columns.key_of(one.identifier) for one in found.patients}
    for answer in db.scalars(sa.select(ColumnAnswer)):
        if ids.intersection(answer.columns):
            db.delete(answer)
