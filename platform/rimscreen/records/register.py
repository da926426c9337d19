"""Finding a patient and their study of one day. Whoever may add either has locked the site."""

from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import Site
from rimscreen.core.database import lock
from rimscreen.core.problems import Conflict
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study


def find_patient(db: Session, site_id: int, issuer: str, identifier: str) -> Patient | None:
    return db.scalar(sa.select(Patient).filter_by(site_id=site_id, issuer=issuer, identifier=identifier))


def lock_patient(db: Session, patient: Patient) -> None:
    """Before merging or erasing them, either of which can happen only once."""
    lock(db, Site, Site.id == patient.site_id)
    db.refresh(patient)
    if patient.merged_into_id or patient.erased_at:
        raise Conflict("The patient has already been merged or erased.")


def surviving(db: Session, patient: Patient) -> Patient:
    """The patient, or the one that they were merged into."""
    while patient.merged_into_id:
        patient = db.get_one(Patient, patient.merged_into_id)
    return patient


def study_on(db: Session, patient: Patient, visit_date: date | None) -> Study | None:
    return db.scalar(sa.select(Study).filter_by(patient_id=patient.id, visit_date=visit_date))


def study_for(db: Session, site_id: int, patient: Patient | None, visit_date: date | None) -> Study:
    """The patient's study of that day. A photograph with no patient gets a study of its own."""
    if patient and patient.id:
        patient = surviving(db, patient)
        if study := study_on(db, patient, visit_date):
            original = db.get(Study, study.retake_of_id) if study.retake_of_id else None
            if original and original.patient_id == patient.id and original.state != "empty":
                return original
            study.retake_of_id = None
            return study
    study = Study(site_id=site_id, patient=patient, visit_date=visit_date)
    db.add(study)
    db.flush()
    return study
