"""Whether a file's patient and eye are in doubt, so that it must be held for a person."""

from rimscreen.core.database import storable
from rimscreen.intake.arrivals import PLACEHOLDER, Arrival, differ
from rimscreen.intake.known import Known
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.records.people import in_words
from rimscreen.records.register import agreement, record_meant, study_on, survivors
from rimscreen.records.tables.studies import Photograph, Study


def doubt_about_new(known: Known, arrival: Arrival) -> str | None:
    if arrival.sop_instance_uid and (arrival.site_id, storable(arrival.sop_instance_uid)) in known.uids:
        return "A different file with the same SOPInstanceUID is already here."
    return doubt_about_patient(known, arrival) or _doubt_about_history(known, arrival)


def _doubt_about_history(known: Known, arrival: Arrival) -> str | None:
    """Another photograph would send a screened visit back to graders."""
    if arrival.purpose == "history":
        for patient in survivors(known.db, [one for one in known.records(arrival) if one.id]):
            study = study_on(known.db, arrival.site_id, patient, arrival.visit_date)
            if study and study.round_number:
                return "That visit was screened here, so a new photograph would have it graded again."
    return None


def doubt_about_patient(known: Known, arrival: Arrival) -> str | None:
    identifiers = (arrival.patient_identifier, arrival.issuer, arrival.sop_instance_uid)
    if any(len(identifier or "") > MAX_IDENTIFIER_LENGTH for identifier in identifiers):
        return f"An id in the file is longer than {MAX_IDENTIFIER_LENGTH} characters."
    if arrival.patient_identifier is None:
        return None
    if PLACEHOLDER.fullmatch(arrival.patient_key or "-"):
        return "The patient id is a placeholder, which many patients may share."
    if arrival.visit_date is None:
        return "The file has no visit date. Send it again with one."
    if not (records := known.records(arrival)):
        return None
    if (record := record_meant(known.db, records, arrival.person)) is None:
        return "More than one patient has this id, and the file does not tell whose it is."
    if details := [one for one, agrees in agreement(known.db, record, arrival.person).items() if not agrees]:
        return f"This patient id is already here with another {in_words(details)}."
    return None


def doubt_about_duplicate(known: Known, original: Photograph, arrival: Arrival) -> str | None:
    if original.placement is None:
        return None if original.refusal else "The same photograph is already here, waiting to be settled."
    study = known.db.get_one(Study, original.placement.study_id)
    here = "here" if original.site_id == arrival.site_id else "at another site"
    if arrival.patient_identifier:
        if study.patient_id is None:
            return "The same photograph is already here, without a patient."
        if study.patient not in survivors(known.db, known.records(arrival)):
            return f"The same photograph is already {here}, for another patient."
    if differ(original.placement.eye, arrival.eye):
        return f"The same photograph is already {here}, as the other eye."
    if differ(study.visit_date, arrival.visit_date) and original.taken_on != arrival.visit_date:
        return f"The same photograph is already {here}, with another visit date."
    return None
