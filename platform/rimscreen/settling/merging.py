"""Making two records one, or saying that they are two people."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import now
from rimscreen.core.problems import Conflict, Problem
from rimscreen.pathway import clinical_moves, retakes
from rimscreen.pathway.placing import lock_studies, placements_in
from rimscreen.records import register
from rimscreen.records.moves import Moves
from rimscreen.records.people import Person, disagreements, in_words
from rimscreen.records.tables.patients import Patient, Twins
from rimscreen.records.tables.studies import Study
from rimscreen.records.twins import twins_for, twins_of, undecided
from rimscreen.settling import queries
from rimscreen.settling.destinations import Destination, chosen
from rimscreen.settling.mover import Mover


def others_called(db: Session, patient: Patient, identifier: str) -> list[Patient]:
    """Those whom the patient could be merged into."""
    if found := [one for one in register.patients_called(db, patient.site_id, identifier) if one != patient]:
        return found
    raise Problem("No other patient has that id. If this patient's id is wrong, edit their details.")


def merge_patients(db: Session, user: User, number: int, into: Destination) -> int:
    """Two who disagree are merged only by the kept one's number, which a preview gives."""
    patient = queries.get(db, user, Patient, number)
    register.lock_patient(db, patient)
    found = others_called(db, patient, into.patient_identifier or "")
    kept = chosen(db, patient.site_id, found, into, Person())
    assert kept
    register.lock_patient(db, kept)
    if not into.patient_number and (details := disagreements(patient, kept)):
        raise Conflict(
            f"The other patient has another {in_words(details)}. Look at both before you merge them.",
            code="disagreement",
        )
    return merge(db, user, patient, kept)


def merge_twins(db: Session, user: User, twins_id: int, keep: int) -> int:
    twins = _lock_twins(db, user, twins_id)
    if keep not in (twins.patient_id, twins.other_id):
        raise Problem("The patient to keep must be one of the two.")
    return merge(db, user, *sorted((twins.patient, twins.other), key=lambda one: one.id == keep))


def part_twins(db: Session, user: User, twins_id: int) -> None:
    twins = _lock_twins(db, user, twins_id)
    twins.parted_at = now()
    record(db, user, "patients_parted", patient_ids=[twins.patient_id, twins.other_id])


def merge(db: Session, user: User, patient: Patient, kept: Patient) -> int:
    """The patient's visits go to the other, and so does any file that comes later with their id."""
    studies = lock_studies(db, Study.patient_id.in_([patient.id, kept.id]))
    site_id = _site_of(db, user, [patient.site_id, kept.site_id, *(study.site_id for study in studies)])
    days = {(one.site_id, one.visit_date) for one in studies if one.patient_id == kept.id}
    theirs = [one for one in studies if one.patient_id == patient.id]
    same_day = [one for one in theirs if (one.site_id, one.visit_date) in days]
    originals = _retakes(db, [one for one in studies if one not in same_day])

    mover = Mover(db, user, Moves(into_patient_id=kept.id))
    used = [one for one in theirs if one.state != "empty" or clinical_moves.has_any(db, one.id)]
    whole = [one for one in theirs if one not in same_day and (one in used or one.retake_of_id)]
    # A photograph moves once, so that undoing knows its way back.
    for study in sorted({*whole, *originals}, key=lambda one: (one in originals, one.id)):
        if original := originals.get(study):
            _empty_into(mover, study, original)
            study.retake_of_id = original.id
        if study in whole:
            mover.hand_over(study, kept.id)
    for study in same_day:
        if study in used:
            _empty_into(mover, study, register.study_for(db, study.site_id, kept, study.visit_date))
    mover.fill_in(kept, Person.of(patient))
    patient.merged_into_id = kept.id
    for twins, third in twins_of(db, patient):
        if twins.parted_at is None and (third := register.surviving(db, third)) != kept:
            twins_for(db, kept, third)
    change = mover.finish("merge", site_id, patient=patient)
    record(db, user, "patients_merged", patient_id=patient.id, into_patient_id=kept.id, change_id=change.id)
    return change.id


def _retakes(db: Session, studies: Sequence[Study]) -> dict[Study, Study]:
    """Each visit that would have completed the one before it, had the two been known as one person's."""
    visits = sorted(
        (one for one in studies if one.state != "empty"), key=lambda one: one.visit_date or date.min
    )
    originals: dict[Study, Study] = {}
    for earlier, later in pairwise(visits):
        apart = earlier.patient_id != later.patient_id and earlier not in originals
        # One with a result of its own, other than ungradable, keeps it.
        free = later.outcome in (None, "ungradable") and earlier.state == later.state == "ready"
        if apart and free and retakes.follows(later, earlier) and retakes.completes(db, later, earlier):
            originals[later] = earlier
    return originals


def _empty_into(mover: Mover, study: Study, target: Study) -> None:
    placements = placements_in(mover.db, study.id)
    if not placements:
        mover.moves.unphotographed[study.id] = target.id
        mover.touched |= {study.id, target.id}
    for old in placements:
        mover.move(old.photograph_id, target, old.eye, old.eye_source)


def _site_of(db: Session, user: User, site_ids: list[int]) -> int:
    """The first at which the user works, so that they can find the change and undo it."""
    own = set(db.scalars(sa.select(Site.id).where(at_sites_of(user, Site.id))))
    return next((site_id for site_id in site_ids if site_id in own), site_ids[0])


def _lock_twins(db: Session, user: User, twins_id: int) -> Twins:
    waiting = undecided(user).where(Twins.id == twins_id).execution_options(populate_existing=True)
    if twins := db.scalar(waiting):
        register.lock_patient(db, twins.patient, twins.other)
    if twins is None or db.scalar(waiting) is None:
        raise Conflict("Those two are no longer on the list. Look at it again.")
    return twins
