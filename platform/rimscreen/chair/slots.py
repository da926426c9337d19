"""A visit's photographs, one eye at a time. They take the ordinary intake, in a batch of the visit's own.

No round starts while that batch is open, so until then the clinic may put a photograph right by itself.
"""

import hashlib
from collections.abc import Sequence
from typing import IO

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import User
from rimscreen.chair.visits import patient_of
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, Problem
from rimscreen.core.programme import Programme
from rimscreen.intake import batches, manifest_rows
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.names import is_archive, is_spreadsheet
from rimscreen.intake.reception import Reception, Sent
from rimscreen.pathway.examining import get_visit, home_of
from rimscreen.pathway.placing import lock_studies, place, placement_of, refresh, remove
from rimscreen.records.tables.intake import Batch, DateOrder, Line
from rimscreen.records.tables.studies import EYES, Photograph, Placement, Study
from rimscreen.settling.actions import accept_held
from rimscreen.settling.destinations import Destination
from rimscreen_models.results import Eye

TAKEN_OUT = "It was taken out of a visit at the chair, as someone else's."


class SlotReception(Reception):
    """The slot and the chosen patient say what a file's name or a manifest otherwise would."""

    def __init__(self, programme: Programme, user: User, batch: Batch, said: Arrival) -> None:
        super().__init__(programme, user, batch)
        self.said = said

    def _arrival(self, name: str, order: DateOrder | None, match: manifest_rows.Match | None) -> Arrival:
        return self.said.model_copy()


def batches_of(visit: Study) -> sa.Select[int]:
    return sa.select(Batch.id).filter_by(visit_id=visit.id)


def placements_of(db: Session, visit: Study) -> Sequence[Placement]:
    """Those that it brought, though a retake's have gone to the study that they complete."""
    home, day = home_of(db, visit)
    placed = sa.select(Placement).filter_by(study_id=home.id, replaced_at=None).join(Placement.photograph)
    its_own = sa.true() if home is visit else (Photograph.site_id == visit.site_id)
    its_own &= Photograph.taken_on == day if day else sa.true()
    return db.scalars(placed.where(its_own).order_by(Placement.photograph_id)).all()


def send(
    programme: Programme,
    user: User,
    study_id: int,
    eye: Eye,
    name: str,
    file: IO[bytes],
    size: int | None,
    key: str | None,
) -> Line:
    if is_archive(name) or is_spreadsheet(name):
        raise Problem("A slot takes one photograph. Send a ZIP or a manifest from the Upload page.")
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    with programme.database.write() as db:
        visit = get_visit(db, user, study_id)
        lock_registers(db, [visit.site_id])
        patient, batch = patient_of(db, visit), _open_batch(db, user, visit)
        for placement in placements_of(db, visit):
            if placement.photograph.sha256 == digest.hexdigest() and placement.eye not in (eye, None):
                raise Conflict(
                    f"That photograph is already in the {EYES[placement.eye or eye]} eye's slot.",
                    code="in_other_slot",
                )
        said = Arrival(
            site_id=visit.site_id,
            eye=eye,
            eye_source="user",
            patient_identifier=patient.identifier,
            patient_number=patient.id,
            patient_name=patient.name,
            name_components=patient.name_components,
            birth_date=patient.birth_date,
            visit_date=visit.visit_date,
        )
        if line := _taken_out(db, visit.site_id, digest.hexdigest(), said):
            there = Destination(patient.identifier, visit.visit_date, eye, patient_number=patient.id)
            db.execute(
                sa.update(Photograph)
                .filter_by(site_id=line.site_id, sha256=line.sha256, validation=False)
                .values(batch_id=batch.id)
            )
            accept_held(db, user, [line.id], there)
            line.reason = "It was taken out of a visit at the chair, and put in another."
            line.patient_identifier = patient.identifier
            return line
    return SlotReception(programme, user, batch, said).receive(Sent.of(name, file, size, key))


def change_eye(db: Session, user: User, study_id: int, photograph_id: int, eye: Eye) -> None:
    placement = _still_open(db, user, study_id, photograph_id)
    if placement.eye != eye:
        place(db, user, photograph_id, placement.study_id, eye, "user")
        record(db, user, "eye_changed", placement.study_id, photograph_id=photograph_id, eye=eye)
        refresh(db, user, Study.id == placement.study_id)


def take_out(db: Session, user: User, study_id: int, photograph_id: int) -> None:
    """It is held, and never deleted: it goes into its own patient's slot, or else a manager settles it."""
    placement = _still_open(db, user, study_id, photograph_id)
    photograph = placement.photograph
    line = db.scalars(sa.select(Line).filter_by(photograph_id=photograph_id).order_by(Line.id)).first()
    assert line
    held = Arrival(
        site_id=photograph.site_id,
        sha256=photograph.sha256,
        size=photograph.size,
        eye=placement.eye,
        eye_source=placement.eye_source,
        visit_date=photograph.taken_on,
        sop_instance_uid=photograph.sop_instance_uid,
        taken_out=True,
    )
    # Its repeats go back to waiting with it.
    repeats = sa.update(Line).where(Line.photograph_id == photograph_id, Line.id != line.id)
    db.execute(
        repeats.values(
            photograph_id=None, fingerprint=line.fingerprint, reason_code="still_held", reason=TAKEN_OUT
        )
    )
    line.status, line.photograph_id, line.held = "held", None, held.model_dump(mode="json")
    line.reason = TAKEN_OUT
    remove(db, photograph_id)
    record(db, user, "photograph_taken_out", placement.study_id, photograph_id=photograph_id, line_id=line.id)
    refresh(db, user, Study.id == placement.study_id)


def finish(programme: Programme, user: User, study_id: int) -> None:
    """Sends the visit to graders. The sweeper does it for one that is left open."""
    with programme.database.read() as db:
        waiting = db.scalars(batches_of(get_visit(db, user, study_id)).filter_by(closed_at=None)).all()
    for batch_id in waiting:
        batches.close_batch(programme.database, user, batch_id)


def is_open(db: Session, visit: Study, photograph: Photograph) -> bool:
    """Then no grader has seen it."""
    batch = db.get_one(Batch, photograph.batch_id)
    return batch.visit_id == visit.id and batch.closed_at is None


def _open_batch(db: Session, user: User, visit: Study) -> Batch:
    identifier = patient_of(db, visit).identifier
    for batch in lock(db, Batch, Batch.visit_id == visit.id, Batch.closed_at.is_(None)):
        batch.active_at, batch.patient_identifier = now(), identifier
        return batch
    batch = batches.open_batch(db, user, visit.site.name, identifier, visit.visit_date)
    batch.visit_id = visit.id
    return batch


def _taken_out(db: Session, site_id: int, sha256: str, said: Arrival) -> Line | None:
    """A DICOM file names its own patient, so it can only go back to the one whom it was sent for."""
    for line in db.scalars(sa.select(Line).filter_by(site_id=site_id, sha256=sha256, status="held")):
        held = Arrival.model_validate(line.held)
        if held.taken_out and (line.patient_key == said.patient_key or not held.sop_instance_uid):
            return line
    return None


def _still_open(db: Session, user: User, study_id: int, photograph_id: int) -> Placement:
    visit = get_visit(db, user, study_id)
    lock_registers(db, [visit.site_id])
    lock(db, Batch, Batch.visit_id == visit.id)
    lock_studies(db, Study.id == home_of(db, visit)[0].id)
    placement = placement_of(db, photograph_id)
    if placement is None or placement not in placements_of(db, visit):
        raise Conflict("The photograph is no longer in this visit.", code="gone")
    if not is_open(db, visit, placement.photograph):
        raise Conflict(
            "The photograph has gone to graders. Report the mistake, and a manager will put it right."
        )
    return placement
