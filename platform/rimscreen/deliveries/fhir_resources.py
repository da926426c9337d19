"""A publication as FHIR R4 resources. A server is sent the same ones that `/fhir` shows."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from rimscreen.deliveries import words
from rimscreen.deliveries.words import Term
from rimscreen.records.examinations import METHODS
from rimscreen.records.published import Published, PublishedFigure
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EYES
from rimscreen.views.grading_words import REFERRAL_REASONS, VERDICTS

Resource = dict[str, Any]

MEDIA_TYPE = "application/fhir+json"
HL7, UCUM = "http://terminology.hl7.org/CodeSystem", "http://unitsofmeasure.org"
SYSTEMS = {
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    "LN": "http://loinc.org",
    "SCT": "http://snomed.info/sct",
    words.OWN: "urn:uuid:6f0c1c0e-52d4-4c53-9a57-0b1f7a3e8d21",
}
GENDERS = {"F": "female", "M": "male", "O": "other"}
REFERRAL = Term("3457005", "SCT", "Patient referral")
BY_RIMSCREEN = {"display": "Glaucoma screening programme (Rimscreen)"}


def patient_id(patient: Patient) -> str:
    """With more than its number, which another installation, or a restored one, gives to someone else."""
    return f"{patient.id}-{hashlib.sha256(patient.created_at.isoformat().encode()).hexdigest()[:24]}"


def patient_resource(patient: Patient) -> Resource:
    own = {"id": patient_id(patient), "active": patient.merged_into_id is None}
    return _person(patient, None) | own


def resources_of(publication: Publication, subject: str | None = None) -> Iterator[Resource]:
    content = Published.model_validate(publication.content)
    subject = subject or f"Patient/{patient_id(publication.patient)}"
    for kind, part, particulars in _parts(publication, content):
        its_id = f"{publication.uuid}{part}"
        common = {
            "resourceType": kind,
            "id": its_id,
            "meta": {"lastUpdated": publication.changed_at.isoformat()},
            "identifier": [{"system": SYSTEMS[words.OWN], "value": its_id}],
            "subject": {"reference": subject},
        }
        yield _stated(common | particulars)


def patient_transaction(publication: Publication, id_system: str) -> Resource:
    """Finds the server's own record of the patient, or else adds one. It is never written over.

    It goes first and alone, since some servers allow a transaction with a condition only a few entries.
    """
    escaped = re.sub(r"([\\|,$])", r"\\\1", publication.identifier)
    match = urlencode({"identifier": f"{id_system}|{escaped}"}, quote_via=quote)
    entry: Resource = {
        "fullUrl": words.name_for(publication, "patient").urn,
        "resource": _person(publication, id_system),
    }
    entry["request"] = {"method": "POST", "url": "Patient", "ifNoneExist": match}
    return {"resourceType": "Bundle", "type": "transaction", "entry": [entry]}


def transaction(publication: Publication, subject: str | Resource, pdf: bytes | None) -> Resource:
    """Every part is put under an id of ours, so a repeat changes nothing.

    The subject is a reference to the server's own Patient, or else ours, to put with the rest.
    """
    entries = []
    if not isinstance(subject, str):
        entries.append(_put(subject, words.name_for(publication, "patient").urn))
        subject = words.name_for(publication, "patient").urn
    resources = list(resources_of(publication, subject))
    urns = {_path(one): words.name_for(publication, one["id"]).urn for one in resources}
    for resource in resources:
        del resource["meta"]
        for reference in (*resource.get("result", ()), *resource.get("reasonReference", ())):
            reference["reference"] = urns[reference["reference"]]
        for form in resource.get("presentedForm", ()):
            assert pdf
            del form["url"]
            form["data"] = b64encode(pdf).decode()
        entries.append(_put(resource, urns[_path(resource)]))
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _path(resource: Resource) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _put(resource: Resource, urn: str) -> Resource:
    return {"fullUrl": urn, "resource": resource, "request": {"method": "PUT", "url": _path(resource)}}


def _parts(publication: Publication, content: Published) -> Iterator[tuple[str, str, Resource]]:
    for figure in content.figures:
        yield "Observation", _part(figure), _observation(content, figure)
    if content.edition:
        yield "DiagnosticReport", "", _report(publication, content)
    if content.referral:
        yield "ServiceRequest", "-referral", _request(publication, content)


def _part(figure: PublishedFigure) -> str:
    return f"-{figure.measure}-{EYES[figure.eye]}"


def _about(content: Published, stands: bool) -> Resource:
    return {
        "status": "entered-in-error" if not stands else "amended" if content.edition > 1 else "final",
        "effectiveDateTime": content.visit_date and content.visit_date.isoformat(),
        "issued": content.issued_at and content.issued_at.isoformat(),
        "performer": [BY_RIMSCREEN],
    }


def _report(publication: Publication, content: Published) -> Resource:
    report = content.report
    resource = _about(content, bool(report)) | {
        "category": [{"coding": [{"system": f"{HL7}/v2-0074", "code": "OTH"}], "text": "Ophthalmology"}],
        "code": _concept(words.REPORT, words.TITLE),
        "conclusion": words.conclusion(report) if report else words.WITHDRAWN,
    }
    if report is None:
        return resource
    standing = [one for one in content.figures if one.value is not None]
    form = {"contentType": "application/pdf", "url": f"Binary/{publication.uuid}", "title": words.TITLE}
    return resource | {
        "result": [{"reference": f"Observation/{publication.uuid}{_part(one)}"} for one in standing],
        "conclusionCode": [
            _concept(Term(report.outcome, words.OWN, words.OUTCOMES[report.outcome])),
            *(_concept(Term(reason, words.OWN, REFERRAL_REASONS[reason])) for reason in report.reasons),
        ],
        "presentedForm": [form],
    }


def _observation(content: Published, figure: PublishedFigure) -> Resource:
    side, is_pressure = EYES[figure.eye], figure.measure == "pressure"
    term = words.PRESSURES[figure.eye] if is_pressure else words.MEASURES[figure.measure]
    category = {"system": f"{HL7}/observation-category", "code": "exam" if is_pressure else "imaging"}
    resource = _about(content, figure.value is not None) | {
        "category": [{"coding": [category]}],
        "code": _concept(term, None if is_pressure else f"{term.meaning}, {side} eye"),
        "bodySite": _concept(words.EYES[figure.eye]),
    }
    if isinstance(figure.value, str):
        meaning = next(word for code, word in VERDICTS.items() if code == figure.value)
        resource["valueCodeableConcept"] = _concept(Term(figure.value, words.OWN, meaning))
    elif figure.value is not None:
        unit, code = ("mmHg", "mm[Hg]") if is_pressure else ("ratio", "{ratio}")
        resource["valueQuantity"] = {"value": figure.value, "unit": unit, "system": UCUM, "code": code}
        resource["method"] = figure.method and {"text": METHODS[figure.method]}
    return resource


def _request(publication: Publication, content: Published) -> Resource:
    referral = content.referral
    assert referral
    return {
        "status": referral.status,
        "intent": "order",
        "priority": referral.priority,
        "code": _concept(REFERRAL, "Referral to an eye clinic"),
        "authoredOn": referral.made_at.isoformat(),
        "requester": BY_RIMSCREEN,
        "reasonCode": [_concept(Term(referral.reason, words.OWN, REFERRAL_REASONS[referral.reason]))],
        "reasonReference": content.report and [{"reference": f"DiagnosticReport/{publication.uuid}"}],
    }


def _person(person: Patient | Publication, system: str | None) -> Resource:
    identifier = {
        "type": {"coding": [{"system": f"{HL7}/v2-0203", "code": "MR"}]},
        "system": system,
        "value": person.identifier,
        "assigner": person.issuer and {"display": person.issuer},
    }
    family, *given = (person.name_components or "").partition("=")[0].split("^")[:3]
    name = {"text": person.name, "family": family.strip(), "given": [one for one in given if one.strip()]}
    return _stated(
        {
            "resourceType": "Patient",
            "identifier": [_stated(identifier)],
            "name": person.name and [_stated(name)],
            "gender": person.sex and GENDERS[person.sex],
            "birthDate": person.birth_date and person.birth_date.isoformat(),
        }
    )


def _concept(term: Term, text: str | None = None) -> Resource:
    coding = {"system": SYSTEMS[term.scheme], "code": term.code, "display": term.meaning}
    return {"coding": [coding], "text": text or term.meaning}


def _stated(element: Resource) -> Resource:
    """FHIR allows no empty value."""
    return {name: value for name, value in element.items() if value not in (None, "", [])}
