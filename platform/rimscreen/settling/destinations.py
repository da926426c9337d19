"""Where a manager sends a photograph or a patient, and whom the id that they typed means."""

from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy.orm import Session

from rimscreen.core.database import now
from rimscreen.core.problems import Conflict, Problem
from rimscreen.intake import dates
from rimscreen.intake.arrivals import PLACEHOLDER, Arrival
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.records import register
from rimscreen.records.people import Person, disagreements
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.twins import twins_for
from rimscreen_models.results import Eye

NOT_AS_SHOWN = "That id no longer means the patient whom you were shown. Nothing was changed. Check it again."


@dataclass(frozen=True)
class Destination:
    patient_identifier: str | None  # none for a study of its own, unidentified
    visit_date: date | None = None
    eye: Eye | None = None  # none keeps it as it is
    issuer: str | None = None
    # What the user chose, once a preview had shown whom the id means.
    patient_number: int | None = None
    new_patient: bool | None = None
    another_person: bool = False  # than anyone who has the id
    with_clinical: bool | None = None  # for the last photograph to leave a patient's visit
    # Of a new patient.
    name: str | None = None
    birth_date: date | None = None


def candidates(db: Session, site_id: int, identifier: str, present: Patient | None = None) -> list[Patient]:
    """Whom the id means at the site. The present patient may have been merged in from another register."""
    found = register.patients_called(db, site_id, identifier)
    return (
        [*found, present] if present and present not in found and present.key == key_of(identifier) else found
    )


def chosen(
    db: Session, site_id: int, found: list[Patient], asked: Destination, said: Person
) -> Patient | None:
    """Which of the candidates the user means. None if there are none."""
    if asked.patient_number:
        if shown := [one for one in found if one.id == asked.patient_number]:
            return shown[0]
        raise Conflict(NOT_AS_SHOWN, code="stale_page")
    if not found:
        return None
    records = register.records_called(db, site_id, asked.patient_identifier or "")
    records = [one for one in records if register.surviving(db, one) in found] or found
    if asked.issuer:
        # A site's own ids have no issuer, so its name stands for one.
        issued = [one for one in records if key_of(one.issuer or one.site.name) == key_of(asked.issuer)]
        records = issued or [one for one in records if not one.issuer]
        if not records:
            raise Conflict(
                "The patient with that id has another issuer. Look at them first.", code="disagreement"
            )
    if (record := register.record_meant(db, records, said)) is None:
        raise Conflict("More than one patient has that id. Choose between them.", code="several_patients")
    return register.surviving(db, record)


def patient_at(
    db: Session, site_id: int, asked: Destination, said: Person, present: Patient | None = None
) -> Patient | None:
    """The patient whom it names, who is added with no details if the id is new. The register is locked."""
    if (identifier := asked.patient_identifier) is None:
        return None
    found = candidates(db, site_id, identifier, present)
    if asked.another_person:
        if not all(disagreements(one, said) for one in found):
            raise Conflict("Nothing would tell the two apart. Give this one an id of their own.")
    elif asked.new_patient:
        if found:
            raise Conflict(NOT_AS_SHOWN, code="stale_page")
    elif present and present.identifier == identifier and not (asked.patient_number or asked.issuer):
        return present
    elif patient := chosen(db, site_id, found, asked, said):
        return patient
    elif asked.new_patient is False:
        raise Conflict("No patient has that id.", code="new_patient")
    check_identifier(identifier)
    patient = Patient(site_id=site_id, identifier=identifier, issuer="")
    db.add(patient)
    db.flush()
    for other in found:
        twins_for(db, patient, other).parted_at = now()
    return patient


def said_of(asked: Destination, arrival: Arrival | None = None) -> Person:
    """What a held file says of its patient, with what the user typed. A corrected id is not its issuer's."""
    check_birth_date(asked.birth_date)
    said = arrival.person if arrival else Person()
    if asked.issuer or (arrival and arrival.patient_key != key_of(asked.patient_identifier)):
        said = replace(said, issuer=asked.issuer or "")
    if asked.name and asked.name != said.name:
        said = replace(said, name=asked.name, name_components=None)
    return replace(said, birth_date=asked.birth_date or said.birth_date)


def check_identifier(identifier: str) -> None:
    if PLACEHOLDER.fullmatch(key_of(identifier) or "-"):
        raise Problem("That patient id is a placeholder. Give the real one.")
    if len(identifier) > MAX_IDENTIFIER_LENGTH:
        raise Problem(f"The patient id is longer than {MAX_IDENTIFIER_LENGTH} characters.")


def check_birth_date(birth_date: date | None) -> None:
    if birth_date and (fault := dates.implausible(birth_date)):
        raise Problem(f"The birth date {fault}")
