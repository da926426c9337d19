"""Whether a file's patient and eye are in doubt, so that it must be held for a person."""

from sqlalchemy.orm import Session

from rimscreen.core.database import storable
from rimscreen.intake.arrivals import PLACEHOLDER, Arrival, differ, names_differ
from rimscreen.intake.known import Known
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study


def doubt_about_new(known: Known, arrival: Arrival, patient: Patient | None) -> str | None:
    identifiers = (arrival.patient_identifier, arrival.issuer, arrival.sop_instance_uid)
    if any(len(identifier or "") > MAX_IDENTIFIER_LENGTH for identifier in identifiers):
        return f"An id in the file is longer than {MAX_IDENTIFIER_LENGTH} characters."
    if arrival.sop_instance_uid and (arrival.site_id, storable(arrival.sop_instance_uid)) in known.uids:
        return "A different file with the same SOPInstanceUID is already here."
    if arrival.patient_identifier is None:
        return None
    if PLACEHOLDER.fullmatch(arrival.patient_identifier):
        return "The patient id is a placeholder, which many patients may share."
    if arrival.visit_date is None:
        return "The file has no visit date. Send it again with one."
    if patient and differ(patient.birth_date, arrival.birth_date):
        return "This patient id is already here with another birth date."
    if patient and names_differ(patient.name, arrival.patient_name):
        return "This patient id is already here with another name."
    return None


def doubt_about_duplicate(
    db: Session, original: Photograph, arrival: Arrival, patient: Patient | None
) -> str | None:
    if original.placement is None:
        return None if original.refusal else "The same photograph is already here, waiting to be settled."
    study = db.get_one(Study, original.placement.study_id)
    if arrival.patient_identifier:
        if study.patient_id is None:
            return "The same photograph is already here, without a patient."
        if patient is None or study.patient_id not in (patient.id, patient.merged_into_id):
            return "The same photograph is already here, for another patient."
    if differ(original.placement.eye, arrival.eye):
        return "The same photograph is already here, as the other eye."
    if differ(study.visit_date, arrival.visit_date) and original.taken_on != arrival.visit_date:
        return "The same photograph is already here, with another visit date."
    return None
