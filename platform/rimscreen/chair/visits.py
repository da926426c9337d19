"""Finding or adding the patient in the chair, and starting their visit."""

from datetime import date

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.registers import lock_registers, sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, Problem
from rimscreen.core.stale import Facts
from rimscreen.intake.batches import check_visit
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.pathway.examining import get_visit
from rimscreen.records import register
from rimscreen.records.people import Person, disagreements, fill_in, in_words
from rimscreen.records.search import patients_like
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Study
from rimscreen.settling.destinations import Destination, patient_at, said_of
from rimscreen.settling.editing import MAX_NAME_LENGTH, Contact, Details, change_details

MOST_FOUND = 20


class PatientSearch(Entry):
    site: str | None = None
    visit_date: date | None = Field(None, description="Today, if it is left out.")
    patient: str = Field("", max_length=200, description="A whole id, part of one, or words of a name.")


class NewVisit(Contact):
    site: str | None = None
    visit_date: date
    patient_id: str = Field(min_length=1, max_length=MAX_IDENTIFIER_LENGTH)
    patient_number: int | None = Field(
        None,
        ge=1,
        le=MAX_ID,
        description="The `id` of a patient who was found. Without it, the patient is added.",
    )
    name: str | None = Field(None, max_length=MAX_NAME_LENGTH)
    birth_date: date | None = None


class ChairDetails(Contact):
    """A field that is left out stays as it is. Only a manager changes a stated name or birth date."""

    name: str | None = Field(None, max_length=MAX_NAME_LENGTH)
    birth_date: date | None = None


def find_patients(db: Session, user: User, site_id: int, text: str) -> list[Patient]:
    """By a whole id, anyone in the site's register. Otherwise, only those seen at the user's sites."""
    if not key_of(text):
        return []
    like = sa.select(Patient).where(patients_like(text), register.seen_by(user), Patient.erased_at.is_(None))
    like = like.where(Patient.site_id.in_(sites_sharing(site_id)), Patient.merged_into_id.is_(None))
    others = db.scalars(like.order_by(Patient.id.desc()).limit(MOST_FOUND))
    return list(dict.fromkeys([*register.patients_called(db, site_id, text), *others]))


def start_visit(db: Session, user: User, new: NewVisit) -> Study:
    """Started twice, it is the same visit. It is neither listed nor counted until it has a photograph."""
    site = site_for(db, user, new.site)
    lock_registers(db, [site.id])
    check_visit(new.patient_id, new.visit_date)
    asked = Destination(
        new.patient_id, patient_number=new.patient_number, name=new.name or None, birth_date=new.birth_date
    )
    said = said_of(asked)
    holders = register.patients_called(db, site.id, new.patient_id)
    if holders and not new.patient_number:
        differs = disagreements(holders[0], said)
        raise Conflict(
            f"A patient already has that id{f', with another {in_words(differs)}' if differs else ''}. "
            "Search for the id and look at them. If this is someone else, check the id.",
            code="patient_exists",
        )
    patient = patient_at(db, site.id, asked, said)
    assert patient
    if differs := disagreements(patient, said):
        raise Conflict(f"That patient has another {in_words(differs)}.", code="disagreement")
    contact = new.model_dump(include=set(Contact.model_fields))
    if fill_in(patient, Person(name=said.name, birth_date=said.birth_date, **contact)) or not holders:
        record(db, user, "patient_edited" if holders else "patient_added", patient_id=patient.id)
    if study := register.study_on(db, site.id, patient, new.visit_date):
        return study
    study = Study(site_id=site.id, patient=patient, visit_date=new.visit_date, state="empty")
    db.add(study)
    db.flush()
    return study


def patient_of(db: Session, visit: Study) -> Patient:
    if visit.patient is None or visit.visit_date is None:
        raise Problem("That study has no patient. A manager can attach it to one.")
    return register.surviving(db, visit.patient)


def edit_details(db: Session, user: User, study_id: int, details: ChairDetails, seen: Facts | None) -> None:
    patient = patient_of(db, get_visit(db, user, study_id))
    given = details.model_dump(exclude_unset=True)
    register.lock_patient(db, patient)
    if any(
        getattr(patient, name) not in (None, given[name]) for name in ("name", "birth_date") if name in given
    ):
        raise Conflict("Only a manager can change a patient's name or birth date.")
    change_details(db, user, patient, Details(**given), seen)
