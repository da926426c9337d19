"""Finding a patient and their study of one day. Whoever may add or change either has locked the register."""

from collections.abc import Iterable, Sequence
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.registers import lock_registers, sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core.lookups import finds
from rimscreen.core.problems import Conflict
from rimscreen.records.people import Detail, Person, compare
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Study


def records_called(db: Session, site_id: int, identifier: str) -> Sequence[Patient]:
    """Those with this id in the site's register, merged or not."""
    called = sa.select(Patient).filter_by(key=key_of(identifier) or "", erased_at=None)
    return db.scalars(called.where(Patient.site_id.in_(sites_sharing(site_id))).order_by(Patient.id)).all()


def patients_called(db: Session, site_id: int, identifier: str) -> list[Patient]:
    """Whom this id means at the site. That is more than one patient only for twins."""
    return survivors(db, records_called(db, site_id, identifier))


def agreement(db: Session, record: Patient, said: Person) -> dict[Detail, bool]:
    """What a merged record leaves blank is as the kept patient has it."""
    return compare(surviving(db, record), said) | compare(record, said)


def record_meant(db: Session, records: Sequence[Patient], said: Person) -> Patient | None:
    """Of the records with one id, the one to check a file against. None if it could be either twin's."""
    records = sorted(records, key=lambda record: record.merged_into_id is not None)
    compared = {record: agreement(db, record, said).values() for record in records}
    fitting = [record for record, agree in compared.items() if all(agree)]
    if len(survivors(db, records)) == 1:
        return (fitting or records)[0]
    told = [record for record in fitting if compared[record]]
    return told[0] if len(survivors(db, told)) == 1 else None


def lock_patient(db: Session, *patients: Patient) -> None:
    """Before merging, editing or erasing them. A record merged into one may be of another register."""
    locked: set[int] = set()
    while sites := {one.site_id for patient in patients for one in with_merged(db, patient)} - locked:
        locked |= sites
        lock_registers(db, locked)
    for patient in patients:
        db.refresh(patient)
        if patient.merged_into_id or patient.erased_at:
            raise Conflict("The patient has already been merged or erased.")


def seen_by(user: User) -> sa.ColumnElement[bool]:
    """The patients whom the user's sites added or have photographed."""
    return at_sites_of(user, Patient.site_id) | came_to(user, Patient.id)


def came_to(user: User, patient_id: sa.SQLColumnExpression[int | None]) -> sa.ColumnElement[bool]:
    """A retake counts, though its photographs have gone to the study that it completed."""
    visit = aliased(Study)
    came = (visit.state != "empty") | visit.retake_of_id.is_not(None)
    theirs = sa.select(visit.id).where(visit.patient_id == patient_id, at_sites_of(user, visit.site_id), came)
    return finds(theirs.correlate_except(visit))


def with_merged(db: Session, patient: Patient) -> list[Patient]:
    """The patient, those merged into them, and so on."""
    patients = [patient]
    for one in patients:
        patients += db.scalars(sa.select(Patient).filter_by(merged_into_id=one.id))
    return patients


def surviving(db: Session, patient: Patient) -> Patient:
    """The patient, or the one that they were merged into."""
    while patient.merged_into_id:
        patient = db.get_one(Patient, patient.merged_into_id)
    return patient


def survivors(db: Session, records: Iterable[Patient]) -> list[Patient]:
    return list(dict.fromkeys(surviving(db, record) for record in records))


def study_on(db: Session, site_id: int, patient: Patient, visit_date: date | None) -> Study | None:
    return db.scalar(
        sa.select(Study).filter_by(site_id=site_id, patient_id=patient.id, visit_date=visit_date)
    )


def study_for(db: Session, site_id: int, patient: Patient | None, visit_date: date | None) -> Study:
    """The patient's study of that day at that site. A photograph with no patient gets a study of its own."""
    if patient and patient.id:
        patient = surviving(db, patient)
        if study := study_on(db, site_id, patient, visit_date):
            original = db.get(Study, study.retake_of_id) if study.retake_of_id else None
            if original and original.patient_id == patient.id and original.state != "empty":
                return original
            study.retake_of_id = None
            return study
    study = Study(site_id=site_id, patient=patient, visit_date=visit_date)
    db.add(study)
    db.flush()
    return study
