"""What `/fhir` shows a user: their sites' publications, masked and recorded as on any page."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload, selectinload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.database import now
from rimscreen.core.problems import Forbidden, NotFound, Problem
from rimscreen.core.programme import Programme
from rimscreen.deliveries import papers
from rimscreen.deliveries.fhir_queries import FhirQuery
from rimscreen.deliveries.fhir_resources import Resource, patient_id, patient_resource, resources_of
from rimscreen.records.register import came_to, seen_by, survivors, with_merged
from rimscreen.records.studies import WITH_RESULT
from rimscreen.records.tables.deliveries import DestinationSite, Publication, ResultDestination
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Placement, Study
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import present_study

KINDS = ("DiagnosticReport", "Observation", "ServiceRequest", "Patient")
EPOCH, TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
MASKED = "A result is hidden from whoever is grading its study."


def search(programme: Programme, user: User, kind: str, query: FhirQuery, base: str) -> Resource:
    with showing(programme, user) as db:
        patients = _patients(db, user, query)
        if kind == "Patient":
            if patients is None:
                raise Problem("Search for a patient by identifier.")
            _note(db, patient_ids=[one.id for one in patients])
            return _bundle(base, kind, [patient_resource(one) for one in patients], {"self": []})
        if patients and len(patients) > 1:
            raise Problem(
                "Several patients have that id. Find the one under Patient, and search by reference."
            )
        asked = [("_lastUpdated", one) for one in query.times] + [("_count", str(query.count))]
        asked += [("patient", patient_id(one)) for one in patients or ()]  # so that no link holds their id
        rows = db.scalars(_matching(db, user, kind, query, patients)).all()
        masked = _masked(db, user, rows)
        found = [
            (place, one, resource)
            for one in rows
            for number, resource in enumerate(_of_kind(one, kind))
            if (place := ((one.changed_at - EPOCH) // TICK, one.id, number)) > _place(query.after)
        ]
        page, links = (
            found[: query.count],
            {"self": asked + [("_after", query.after or "")] * bool(query.after)},
        )
        if len(found) > len(page):
            links["next"] = [*asked, ("_after", "-".join(map(str, page[-1][0])))]
        shown = [(one, resource) for _, one, resource in page if one.study_id not in masked]
        _note(db, study_ids=sorted({one.study_id for one, _ in shown}))
        bundle = _bundle(base, kind, [resource for _, resource in shown], links)
        if len(shown) < len(page):
            warning = {"resource": outcome("suppressed", MASKED, "warning"), "search": {"mode": "outcome"}}
            bundle.setdefault("entry", []).append(warning)
        return bundle


def read(programme: Programme, user: User, kind: str, its_id: str) -> Resource:
    with showing(programme, user) as db:
        if kind == "Patient" and (patient := _patient(db, user, its_id)):
            _note(db, patient_ids=[patient.id])
            return patient_resource(patient)
        publication = _publication(db, user, its_id[:36])
        if resource := next((one for one in _of_kind(publication, kind) if one["id"] == its_id), None):
            _note(db, study_ids=[publication.study_id])
            return resource
        raise NotFound("There is no such resource.")


def read_pdf(programme: Programme, user: User, its_id: str) -> bytes:
    with showing(programme, user) as db:
        publication = _publication(db, user, its_id)
        if not publication.content["report"]:
            raise NotFound("That report is withdrawn.")
        note_view(db, "study_report_printed", publication.study_id, final=True)
        return papers.report_pdf(programme, db, db.get_one(Study, publication.study_id))


def outcome(code: str, message: str, severity: str = "error") -> Resource:
    issue = {"severity": severity, "code": code, "diagnostics": message}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def capabilities(base: str) -> Resource:
    def resource(kind: str, **parameters: str) -> Resource:
        return {
            "type": kind,
            "interaction": [{"code": "read"}, {"code": "search-type"}],
            "searchParam": [{"name": name, "type": its_type} for name, its_type in parameters.items()],
        }

    by = {"patient": "reference", "subject": "reference", "_lastUpdated": "date"}
    resources = [resource(kind, **by) for kind in KINDS if kind != "Patient"]
    resources += [resource("Patient", identifier="token", _id="token")]
    resources += [{"type": "Binary", "interaction": [{"code": "read"}]}]
    security = {"description": "Send a manager's API token as `Authorization: Bearer TOKEN`."}
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": zone.today().isoformat(),
        "kind": "instance",
        "software": {"name": "Rimscreen"},
        "implementation": {"description": "Glaucoma screening results, to read only", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [{"mode": "server", "security": security, "resource": resources}],
    }


def _visible(user: User, *, elsewhere: bool) -> sa.Select[Publication]:
    """An empty study's too, or nobody would learn that its result is withdrawn."""
    scope = at_sites_of(user, Study.site_id)
    scope = scope | came_to(user, Publication.patient_id) if elsewhere else scope
    return sa.select(Publication).join(Study).where(scope).options(joinedload(Publication.patient))


def _matching(
    db: Session, user: User, kind: str, query: FhirQuery, patients: list[Patient] | None
) -> sa.Select[Publication]:
    content, changed_at = Publication.content, Publication.changed_at
    has_one = {
        "DiagnosticReport": content["edition"].as_integer() > 0,
        "Observation": content[("figures", 0, "eye")].as_string().is_not(None),
        "ServiceRequest": content[("referral", "status")].as_string().is_not(None),
    }
    found = _visible(user, elsewhere=patients is not None).where(has_one[kind])
    found = found.where(
        *(changed_at >= one for one in query.since), *(changed_at < one for one in query.before)
    )
    if patients is not None:
        ids = [record.id for one in patients for record in with_merged(db, one)]
        found = found.where(Publication.patient_id.in_(ids))
    if query.after:
        ticks, last_id, _ = _place(query.after)
        last = EPOCH + ticks * TICK
        found = found.where(changed_at >= last, (changed_at > last) | (Publication.id >= last_id))
    # The first may have been shown whole, and one more tells whether there is a next page.
    return found.order_by(changed_at, Publication.id).limit(query.count + 2)


def _place(after: str | None) -> tuple[int, ...]:
    return tuple(map(int, (after or "0-0-0").split("-")))


def _of_kind(publication: Publication, kind: str) -> list[Resource]:
    return [one for one in resources_of(publication) if one["resourceType"] == kind]


def _publication(db: Session, user: User, uuid: str) -> Publication:
    publication = db.scalar(_visible(user, elsewhere=True).where(Publication.uuid == uuid))
    if publication is None:
        raise NotFound("There is no such resource.")
    if _masked(db, user, [publication]):
        raise Forbidden(MASKED)
    return publication


def _masked(db: Session, user: User, publications: Sequence[Publication]) -> set[int]:
    """Presenting them also records that the user has seen the others' scores."""
    photographs = selectinload(Study.placements).joinedload(Placement.photograph).options(*WITH_RESULT)
    theirs = sa.select(Study).where(Study.id.in_({one.study_id for one in publications}))
    studies = db.scalars(theirs.options(joinedload(Study.site), joinedload(Study.patient), photographs)).all()
    return {one.id for one in studies if present_study(user, one, "listed").in_their_hands}


def _patients(db: Session, user: User, query: FhirQuery) -> list[Patient] | None:
    """None if the search names nobody."""
    if query.patient:
        return [one] if (one := _patient(db, user, query.patient)) else []
    if not query.identifier:
        return None
    *system, value = re.split(r"(?<!\\)\|", query.identifier, maxsplit=1)
    key = key_of(re.sub(r"\\(.)", r"\1", value)) or ""
    called = sa.select(Patient).filter_by(key=key, erased_at=None).order_by(Patient.id)
    if any(system):  # one that a destination was given for its sites' register
        links = sa.select(DestinationSite.site_id).join(ResultDestination).filter_by(id_system=system[0])
        sites = [Patient.site_id.in_(sites_sharing(one)) for one in db.scalars(links)]
        called = called.where(sa.or_(sa.false(), *sites))
    ids = [one.id for one in survivors(db, db.scalars(called).all())]
    return list(db.scalars(sa.select(Patient).where(Patient.id.in_(ids), seen_by(user)).order_by(Patient.id)))


def _patient(db: Session, user: User, its_id: str) -> Patient | None:
    """Also one whose only tie to the user's sites is a result that has been withdrawn."""
    number = re.match(r"[0-9]{1,9}(?=-)", its_id)
    published = _visible(user, elsewhere=False).where(Publication.patient_id == Patient.id).exists()
    query = sa.select(Patient).filter_by(id=int(number[0]) if number else 0, erased_at=None)
    patient = db.scalar(query.where(seen_by(user) | published))
    return patient if patient and patient_id(patient) == its_id else None


def _note(db: Session, **ids: list[int]) -> None:
    if any(ids.values()):
        note_view(db, "results_fetched", None, **ids)


def _bundle(
    base: str, kind: str, resources: list[Resource], links: dict[str, list[tuple[str, str]]]
) -> Resource:
    bundle: Resource = {"resourceType": "Bundle", "type": "searchset", "timestamp": now().isoformat()}
    bundle["link"] = [
        {"relation": relation, "url": f"{base}/{kind}?{urlencode(asked)}"}
        for relation, asked in links.items()
    ]
    if resources:
        bundle["entry"] = [
            {"fullUrl": f"{base}/{kind}/{one['id']}", "resource": one, "search": {"mode": "match"}}
            for one in resources
        ]
    return bundle
