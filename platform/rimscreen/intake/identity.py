"""Which patient and study a file belongs to. Where that is in doubt, the file is held for a person."""

import re

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.intake.arrivals import Arrival
from rimscreen.studies.tables import Patient, Photograph, Study

MAX_IDENTIFIER_LENGTH = 128
PLACEHOLDER = re.compile(r"0+|[\W_]+|anon|anonymous|anonymi[sz]ed|unknown|none|null|n/a|test", re.IGNORECASE)


def doubt_about_new(db: Session, site_id: int, arrival: Arrival) -> str | None:
    if arrival.contradiction:
        return arrival.contradiction
    identifiers = (arrival.patient_identifier, arrival.issuer, arrival.sop_instance_uid)
    if any(len(identifier or "") > MAX_IDENTIFIER_LENGTH for identifier in identifiers):
        return f"An id in the file is longer than {MAX_IDENTIFIER_LENGTH} characters."
    if arrival.sop_instance_uid:
        same_uid = (Photograph.site_id == site_id) & (Photograph.sop_instance_uid == arrival.sop_instance_uid)
        # A whole file may follow one that was cut short.
        if db.scalar(sa.select(sa.exists().where(same_uid, Photograph.refusal.is_(None)))):
            return "A different file with the same SOPInstanceUID is already here."
    if arrival.patient_identifier is None:
        return None
    if PLACEHOLDER.fullmatch(arrival.patient_identifier):
        return "The patient id is a placeholder, which many patients may share."
    if arrival.visit_date is None:
        return "The file has no visit date. Send it again with one."
    if patient := _find_patient(db, site_id, arrival):
        if _differ(patient.birth_date, arrival.birth_date):
            return "This patient id is already here with another birth date."
        if _differ(_name_parts(patient.name), _name_parts(arrival.patient_name)):
            return "This patient id is already here with another name."
    return None


def doubt_about_duplicate(db: Session, original: Photograph, arrival: Arrival) -> str | None:
    if original.placement is None:
        return None
    study = db.get_one(Study, original.placement.study_id)
    if arrival.patient_identifier:
        if study.patient is None:
            return "The same photograph is already here, without a patient."
        if study.patient.identifier != arrival.patient_identifier:
            return "The same photograph is already here, for another patient."
    if _differ(original.placement.eye, arrival.eye):
        return "The same photograph is already here, as the other eye."
    if _differ(study.visit_date, arrival.visit_date):
        return "The same photograph is already here, with another visit date."
    return None


def study_for(db: Session, site_id: int, arrival: Arrival) -> Study:
    """The patient's study of that day. A photograph with no patient gets a study of its own."""
    patient = None
    if arrival.patient_identifier:
        patient = _find_patient(db, site_id, arrival) or Patient(
            site_id=site_id, issuer=arrival.issuer, identifier=arrival.patient_identifier
        )
        patient.name = patient.name or arrival.patient_name
        patient.birth_date = patient.birth_date or arrival.birth_date
        db.add(patient)
        db.flush()
        that_day = (Study.patient_id == patient.id) & (Study.visit_date == arrival.visit_date)
        if study := db.scalar(sa.select(Study).where(that_day)):
            return study
    study = Study(site_id=site_id, patient=patient, visit_date=arrival.visit_date)
    db.add(study)
    db.flush()
    return study


def _find_patient(db: Session, site_id: int, arrival: Arrival) -> Patient | None:
    query = sa.select(Patient).filter_by(
        site_id=site_id, issuer=arrival.issuer, identifier=arrival.patient_identifier
    )
    return db.scalar(query)


def _differ(known: object, stated: object) -> bool:
    return bool(known and stated and known != stated)


def _name_parts(name: str | None) -> set[str]:
    return set(re.findall(r"\w+", (name or "").casefold()))
