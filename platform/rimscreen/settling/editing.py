"""Putting a patient's details right."""

from datetime import date
from typing import Annotated

from pydantic import AfterValidator, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.records import register
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.twins import twins_of
from rimscreen.settling import queries
from rimscreen.settling.destinations import check_birth_date, check_identifier
from rimscreen_models.dicom import Sex

MAX_NAME_LENGTH = 400
WORDS = {"identifier": "id", "issuer": "issuer", "name": "name", "birth_date": "birth date", "sex": "sex"} | {
    "address": "address",
    "language": "language",
    "doctor": "doctor",
    "doctor_address": "doctor's address",
}


Lines = Annotated[str, Field(max_length=1000), AfterValidator(lambda text: "\n".join(text.splitlines()))]


class Contact(Entry):
    """What a patient is never known by, so the clinic may change it too."""

    sex: Sex | None = None
    address: Lines | None = None
    language: str | None = Field(None, max_length=60, description="Of their letters.")
    doctor: str | None = Field(None, max_length=MAX_NAME_LENGTH, description="Their family doctor.")
    doctor_address: Lines | None = None


class Details(Contact):
    """A field that is left out stays as it is, and null clears one."""

    identifier: str = Field("", min_length=1, max_length=MAX_IDENTIFIER_LENGTH)
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH)
    name: str | None = Field(None, max_length=MAX_NAME_LENGTH)
    birth_date: date | None = None


def facts_of(patient: object) -> Facts:
    return {f"the {word}": str(getattr(patient, column) or "blank") for column, word in WORDS.items()}


def edit_patient(db: Session, user: User, number: int, details: Details, seen: Facts | None) -> None:
    change_details(db, user, queries.get(db, user, Patient, number), details, seen)


def change_details(db: Session, user: User, patient: Patient, details: Details, seen: Facts | None) -> None:
    register.lock_patient(db, patient)
    require_unchanged(seen, facts_of(patient))
    given = {name: value or None for name, value in details.model_dump(exclude_unset=True).items()}
    changes = {name: value for name, value in given.items() if value != (getattr(patient, name) or None)}
    if "identifier" in changes:
        check_identifier(details.identifier)
        _change_key(db, user, patient, details.identifier)
    check_birth_date(changes.get("birth_date"))
    if "name" in changes:
        patient.name_components = None
    for column, value in changes.items():
        setattr(patient, column, (value or "") if column == "issuer" else value)
    if changes:
        record(db, user, "patient_edited", patient_id=patient.id, changed=[WORDS[one] for one in changes])


def _change_key(db: Session, user: User, patient: Patient, identifier: str) -> None:
    if key_of(identifier) == patient.key:
        return
    if set(register.patients_called(db, patient.site_id, identifier)) - {patient}:
        raise Conflict("Another patient has that id. If they are the same person, merge the two.")
    # To give one of two twins an id of their own is to say that they are two people.
    for twins, other in twins_of(db, patient):
        if other.key == patient.key and not (twins.parted_at or other.merged_into_id):
            twins.parted_at, twins.merge_by_id = now(), None
            record(db, user, "patients_parted", patient_ids=[patient.id, other.id])
