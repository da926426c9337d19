"""Settling whose photograph is whose. Each change is recorded so that it can be undone."""

from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict, Problem
from rimscreen.intake import actions as intake
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.batches import check_visit
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.pathway import analysis_jobs
from rimscreen.pathway.mistakes import settle_mistake
from rimscreen.pathway.placing import lock_studies, placement_of, placements_in
from rimscreen.records import register
from rimscreen.records.moves import Moves
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.changes import Mistake
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EyeSource, Photograph, Study
from rimscreen.settling.mover import Mover
from rimscreen_models.results import Eye

DISCARDED = "It was held, and a manager discarded it."


@dataclass(frozen=True)
class Destination:
    patient_identifier: str | None  # none for a study of its own, unidentified
    visit_date: date | None
    eye: Eye | None = None  # none keeps it as it is
    issuer: str | None = None  # needed only where two issuers use the id


def accept_held(db: Session, user: User, line: Line, destination: Destination | None = None) -> int:
    """With no destination, it goes where it said it belongs. Returns the change's id, as the others do."""
    arrival = _lock_held(db, line)
    destination = destination or Destination(
        arrival.patient_identifier, arrival.visit_date, issuer=arrival.issuer
    )
    original = intake.find_photograph(db, arrival)
    if original and original.refusal:
        raise Conflict(f"The file cannot be accepted. {original.refusal}")
    study = _study_at(db, line.site_id, destination, arrival)
    photograph = original or intake.add_photograph(db, line.batch_id, arrival, bulk=False)
    db.flush()
    mover = Mover(db, user)
    was_placed = placement_of(db, photograph.id)
    eye = _eye(destination.eye, arrival.eye, arrival.eye_source)
    if was_placed is None:
        analysis_jobs.revive(db, AnalysisJob.photograph_id == photograph.id)
        photograph.taken_on = destination.visit_date
    elif eye[0] is None:
        eye = was_placed.eye, was_placed.eye_source
    mover.move(photograph.id, study, *eye)
    change = mover.finish("accept", line.site_id, line=line)
    line.status, line.photograph_id = "duplicate" if was_placed else "accepted", photograph.id
    line.reason = "It was held, and a manager settled it."
    intake.point_repeats_at(db, line, photograph.id, None)
    record(db, user, "held_settled", study.id, line_id=line.id, change_id=change.id)
    return change.id


def discard_held(db: Session, user: User, line: Line) -> int:
    _lock_held(db, line)
    change = Mover(db, user).finish("discard", line.site_id, line=line)
    line.status, line.reason = "refused", DISCARDED
    intake.point_repeats_at(db, line, None, DISCARDED)
    record(db, user, "held_settled", line_id=line.id, change_id=change.id, discarded=True)
    return change.id


def move_photograph(db: Session, user: User, photograph: Photograph, destination: Destination) -> int:
    lock_registers(db, [photograph.site_id])
    old = placement_of(db, photograph.id)
    if old is None or photograph.erased:
        raise Conflict("The photograph is in no study.")
    source = db.get_one(Study, old.study_id)
    stays = destination.patient_identifier is None and source.patient_id is None
    study = source if stays else _study_at(db, photograph.site_id, destination)
    eye, eye_source = _eye(destination.eye, old.eye, old.eye_source)
    if (study.id, eye) == (source.id, old.eye):
        raise Conflict("The photograph is already there.")
    mover = Mover(db, user)
    mover.move(photograph.id, study, eye, eye_source)
    change = mover.finish("move", photograph.site_id)
    for mistake in db.scalars(sa.select(Mistake).filter_by(photograph_id=photograph.id, settled_at=None)):
        if eye != old.eye if mistake.kind == "eye" else study.id != source.id:
            settle_mistake(db, user, mistake, change.id)
    return change.id


def merge_patients(
    db: Session, user: User, patient: Patient, into_identifier: str, issuer: str | None
) -> int:
    """The patient's visits go to the other, and so does any file that comes later with their id."""
    register.lock_patient(db, patient)
    other = _patient_called(db, patient.site_id, into_identifier, issuer, other_than=patient.id)
    kept = other and register.surviving(db, other)
    if kept is None or kept.id == patient.id:
        raise Problem("There is no other patient with that id at this site.")
    mover = Mover(db, user, Moves(into_patient_id=kept.id))
    for study in lock_studies(db, Study.patient_id.in_([patient.id, kept.id])):
        if study.patient_id != patient.id or study.state == "empty":
            continue
        if register.study_on(db, study.site_id, kept, study.visit_date):
            target = register.study_for(db, study.site_id, kept, study.visit_date)
            for old in placements_in(db, study.id):
                mover.move(old.photograph_id, target, old.eye, old.eye_source)
        else:
            mover.hand_over(study, kept.id)
    patient.merged_into_id = kept.id
    change = mover.finish("merge", patient.site_id, patient=patient)
    record(db, user, "patients_merged", patient_id=patient.id, into_patient_id=kept.id, change_id=change.id)
    return change.id


def _lock_held(db: Session, line: Line) -> Arrival:
    lock_registers(db, [line.site_id])
    db.refresh(line)
    if line.status != "held":
        raise Conflict("The file is no longer held.")
    return Arrival.model_validate(line.held)


def _eye(given: Eye | None, eye: Eye | None, source: EyeSource | None) -> tuple[Eye | None, EyeSource | None]:
    return (given, "user") if given and given != eye else (eye, source)


def _study_at(db: Session, site_id: int, destination: Destination, arrival: Arrival | None = None) -> Study:
    identifier, patient = destination.patient_identifier, None
    check_visit(identifier, destination.visit_date)
    if identifier:
        as_stated = arrival if arrival and arrival.patient_identifier == identifier else None
        issuer = as_stated.issuer if as_stated and destination.issuer is None else destination.issuer
        if max(len(identifier), len(issuer or "")) > MAX_IDENTIFIER_LENGTH:
            raise Problem(f"The patient id or its issuer is longer than {MAX_IDENTIFIER_LENGTH} characters.")
        patient = _patient_called(db, site_id, identifier, issuer) or Patient(
            site_id=site_id,
            issuer=issuer or "",
            identifier=identifier,
            name=as_stated.patient_name if as_stated else None,
            birth_date=as_stated.birth_date if as_stated else None,
        )
    return register.study_for(db, site_id, patient, destination.visit_date)


def _patient_called(
    db: Session, site_id: int, identifier: str, issuer: str | None, other_than: int = 0
) -> Patient | None:
    found = [one for one in register.records_called(db, site_id, identifier) if one.id != other_than]
    if issuer is not None and len(found) > 1:
        # The site's own ids have an empty issuer, which a form cannot tell from none.
        found = [one for one in found if issuer in (one.issuer, one.issuer or one.site.name)]
    if len({register.surviving(db, one).id for one in found}) > 1:
        raise Conflict("Patients of several issuers have that id. Give the issuer, or the site's name.")
    return found[0] if found else None
