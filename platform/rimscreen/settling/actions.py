"""Settling whose photograph is whose. Each change is recorded so that it can be undone."""

from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.intake import actions as intake
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.batches import check_visit
from rimscreen.pathway import analysis_jobs
from rimscreen.pathway.examining import add_reported
from rimscreen.pathway.mistakes import settle_mistake
from rimscreen.pathway.placing import lock_studies, placement_of, placements_in
from rimscreen.records import register
from rimscreen.records.examinations import examinations_in
from rimscreen.records.people import Person
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.changes import Mistake
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EYES, EyeSource, Photograph, Placement, Study
from rimscreen.settling import queries
from rimscreen.settling.destinations import Destination, patient_at, said_of
from rimscreen.settling.mover import Mover
from rimscreen_models.results import Eye


def accept_held(
    db: Session, user: User, line_ids: Sequence[int], destination: Destination | None
) -> list[int]:
    """All or none. With no destination, each goes where it said it belongs. Returns the changes' ids."""
    return [_accept(db, user, line, destination) for line in _lock_lines(db, user, line_ids)]


def discard_held(db: Session, user: User, line_ids: Sequence[int]) -> list[int]:
    return [_discard(db, user, line) for line in _lock_lines(db, user, line_ids)]


def dismiss_mistake(db: Session, user: User, mistake_id: int) -> None:
    settle_mistake(db, user, queries.get_mistake(db, user, mistake_id))


def _accept(db: Session, user: User, line: Line, destination: Destination | None) -> int:
    arrival = _still_held(db, line)
    destination = destination or Destination(arrival.patient_identifier, arrival.visit_date)
    original = intake.find_photograph(db, arrival)
    if original and original.refusal:
        raise Conflict(f"The file cannot be accepted. {original.refusal}")
    mover = Mover(db, user)
    patient = _patient_at(mover, line.site_id, destination, said_of(destination, arrival))
    study = register.study_for(db, line.site_id, patient, destination.visit_date)
    photograph = original or intake.add_photograph(db, line.batch_id, arrival, bulk=False)
    intake.heed_purpose(db, photograph, line.batch_id)
    db.flush()
    was_placed = placement_of(db, photograph.id)
    if was_placed is None:
        analysis_jobs.revive(db, AnalysisJob.photograph_id == photograph.id)
        photograph.taken_on = destination.visit_date
    eye = _eye(destination.eye, arrival.eye, arrival.eye_source)
    mover.move(photograph.id, study, *(eye if eye[0] else _last_eye(db, photograph)))
    if arrival.clinical.stated() and (
        entry := add_reported(db, user, user.id, study, None, arrival.clinical)
    ):
        mover.moves.examinations[entry.id] = None
    change = mover.finish("accept", line.site_id, line=line)
    line.status, line.photograph_id = "duplicate" if was_placed else "accepted", photograph.id
    line.reason = "It was held, and a manager settled it."
    intake.point_repeats_at(db, line)
    record(db, user, "held_settled", study.id, line_id=line.id, change_id=change.id)
    return change.id


def _discard(db: Session, user: User, line: Line) -> int:
    _still_held(db, line)
    change = Mover(db, user).finish("discard", line.site_id, line=line)
    line.status, line.reason_code, line.reason = "refused", "discarded", intake.REASONS["discarded"]
    intake.point_repeats_at(db, line)
    record(db, user, "held_settled", line_id=line.id, change_id=change.id, discarded=True)
    return change.id


def place_facts(study_id: int, eye: Eye | None) -> Facts:
    return {"the photograph's study": str(study_id), "its eye": EYES[eye] if eye else "not known"}


def move_photograph(
    db: Session, user: User, photograph_id: int, destination: Destination, seen: Facts | None = None
) -> int:
    photograph = get_photograph(db, user, photograph_id)
    lock_registers(db, [photograph.site_id])
    db.refresh(photograph)
    old = placement_of(db, photograph.id)
    if old is None or photograph.erased:
        raise Conflict("The photograph is in no study.")
    require_unchanged(seen, place_facts(old.study_id, old.eye))
    source, mover = db.get_one(Study, old.study_id), Mover(db, user)
    site_id = site_for_move(db, user, photograph)
    patient = _patient_at(mover, site_id, destination, said_of(destination), source.patient)
    if patient != source.patient:
        study = register.study_for(db, site_id, patient, destination.visit_date)
    elif patient is None or destination.visit_date == source.visit_date:
        study = source
    else:
        study = _another_visit(db, site_id, source, patient, destination.visit_date)
    eye, eye_source = _eye(destination.eye, old.eye, old.eye_source)
    if (study.id, eye) == (source.id, old.eye):
        raise Conflict("The photograph is already there.")
    if source.patient != patient and leaves_clinical_data(db, source):
        if destination.with_clinical is None:
            raise Conflict(
                "It is the last photograph of a visit that has clinical data. Say whose that is.",
                code="whose_clinical_data",
            )
        mover.moves.clinical_stays = [] if destination.with_clinical else [source.id]
    mover.move(photograph.id, study, eye, eye_source)
    change = mover.finish("move", site_id)
    for mistake in db.scalars(sa.select(Mistake).filter_by(photograph_id=photograph.id, settled_at=None)):
        if eye != old.eye if mistake.kind == "eye" else study.id != source.id:
            settle_mistake(db, user, mistake, change.id)
    return change.id


def leaves_clinical_data(db: Session, study: Study) -> bool:
    """Only a person knows whether the wrong patient was chosen, or the wrong files."""
    return bool(study.patient_id and len(placements_in(db, study.id)) == 1 and examinations_in(db, study.id))


def site_for_move(db: Session, user: User, photograph: Photograph) -> int:
    """The site that took it; or for a retake, that of its study, if the user works only there."""
    if photograph.placement is None or photograph.site_id in [site.id for site in sites_of(db, user)]:
        return photograph.site_id
    return photograph.placement.study.site_id


def _lock_lines(db: Session, user: User, line_ids: Sequence[int]) -> list[Line]:
    """All their registers at once, since a second could not be locked after a study."""
    lines = [queries.get(db, user, Line, one) for one in line_ids]
    lock_registers(db, {line.site_id for line in lines})
    return lines


def _still_held(db: Session, line: Line) -> Arrival:
    db.refresh(line)
    if line.status != "held":
        raise Conflict("The file is no longer held.")
    return Arrival.model_validate(line.held)


def _eye(given: Eye | None, eye: Eye | None, source: EyeSource | None) -> tuple[Eye | None, EyeSource | None]:
    return (given, "user") if given and given != eye else (eye, source)


def _last_eye(db: Session, photograph: Photograph) -> tuple[Eye | None, EyeSource | None]:
    """A picture is analysed once, so the eye that it showed must outlast being held again."""
    known = sa.select(Placement).where(Placement.photograph_id == photograph.id, Placement.eye.is_not(None))
    last = db.scalar(known.order_by(Placement.id.desc()).limit(1))
    return (last.eye, last.eye_source) if last else (None, None)


def _patient_at(
    mover: Mover, site_id: int, destination: Destination, said: Person, present: Patient | None = None
) -> Patient | None:
    check_visit(destination.patient_identifier, destination.visit_date)
    patient = patient_at(mover.db, site_id, destination, said, present)
    if patient:
        mover.fill_in(patient, said)
    return patient


def _another_visit(db: Session, site_id: int, source: Study, patient: Patient, day: date | None) -> Study:
    """A manager who parts a patient's photographs into two visits says that the later is no retake."""
    lock_studies(db, Study.id == source.id)
    study = register.study_on(db, site_id, patient, day) or register.study_for(db, site_id, patient, day)
    study.retake_of_id = None
    if len(placements_in(db, source.id)) > 1:
        max(source, study, key=lambda one: one.visit_date or date.min).stands_alone = True
    return study
