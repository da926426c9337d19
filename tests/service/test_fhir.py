"""Results in a FHIR server, and under `/fhir`. Medplum validates every resource."""

from base64 import b64decode
from datetime import date
from urllib.parse import quote

import pypdfium2
import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.follow_up import sweeps
from rimscreen.records import publishing
from rimscreen.records.tables.deliveries import Delivery, DeliveryJob, Publication, Unpublished
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.grading import SeenScore
from tests.service.clinic import Clinic, embedded
from tests.service.delivering import DAY, HealthRecord, amend, deliver, undelivered
from tests.service.grading import add_study, eyes, grade, post, set_rules, take
from tests.service.test_backups import Place, visit

VISIT = date.fromisoformat(DAY)


@pytest.fixture(scope="module")
def record():
    record = HealthRecord()
    record.start()
    yield record
    record.stop()


@pytest.fixture
def system(admin, record, request):
    """The test's own numbering of patients, which the server is a destination for."""
    system = f"urn:test:{abs(hash(request.node.name))}"
    admin.post("destinations", name="Record", url=record.url, password=record.token, id_system=system)
    return system


def told(record, system, identifier, kind="DiagnosticReport"):
    patients = record.find("Patient", identifier=f"{system}|{identifier}")
    assert len(patients) <= 1
    return [one for patient in patients for one in record.find(kind, subject=f"Patient/{patient['id']}")]


def statuses(record, system, identifier):
    kinds = "DiagnosticReport", "Observation", "ServiceRequest"
    return [
        "/".join(sorted({one["status"] for one in told(record, system, identifier, kind)})) for kind in kinds
    ]


def values(observations):
    return {
        (one["code"]["coding"][0]["code"], one["bodySite"]["text"][0]): one["valueQuantity"]["value"]
        if "valueQuantity" in one
        else one["valueCodeableConcept"]["coding"][0]["code"]
        for one in observations
    }


def text_of(report):
    pdf = b64decode(report["presentedForm"][0]["data"])
    return pypdfium2.PdfDocument(pdf)[0].get_textpage().get_text_range()


def fhir(person, path, status=200, **options):
    options.setdefault("headers", {})["Authorization"] = f"Bearer {person.token}"
    answer = person.browser.open(path if path.startswith("http") else f"/fhir/{path}", **options)
    assert answer.status_code == status, answer.text
    return answer.json or answer.data


def found(person, path):
    """Through every page."""
    bundle = fhir(person, path)
    rest = [
        one for link in bundle["link"] if link["relation"] == "next" for one in found(person, link["url"])
    ]
    return [entry["resource"] for entry in bundle.get("entry", [])] + rest


def test_a_result_joins_the_servers_own_patient_and_follows_every_change(
    clinic, admin, senior, record, system
):
    own = {"resourceType": "Patient", "identifier": [{"system": system, "value": "A&1"}], "gender": "other"}
    record.call("POST", "Patient", json=own)
    assert "takes transactions" in admin.post("destinations/1/test")["message"]
    add_study(clinic, "high", patient="A&1", visit_date=VISIT)
    with clinic.database.write() as db:
        pressure = {"right_pressure": 19, "right_method": "air_puff", "raised": False}
        db.add(Examination(study_id=1, author_id=admin.user.id, **pressure))
    assert clinic.rows(DeliveryJob) == []
    grade(senior, "refer")
    deliver(clinic)
    assert undelivered(admin) == []
    assert statuses(record, system, "A&1") == ["final", "final", "active"]
    assert record.find("Patient", identifier=f"{system}|A&1")[0]["gender"] == "other"
    (report,), observations = (
        told(record, system, "A&1", kind) for kind in ("DiagnosticReport", "Observation")
    )
    assert {one["reference"] for one in report["result"]} == {
        f"Observation/{one['id']}" for one in observations
    }
    ratios = {"131257": 0.4, "131258": 0.4, "131256": 0.16}
    rest = {("grade", "R"): "refer", ("grade", "L"): "no_refer", ("79892-6", "R"): 19}
    assert values(observations) == pytest.approx(
        {(code, eye): value for code, value in ratios.items() for eye in "RL"} | rest, abs=0.01
    )
    assert report["conclusion"] == "Glaucoma suspect: refer."
    assert "Glaucoma suspect: refer" in text_of(report)

    clinic.set(Delivery, version=0)  # as if the answer had been lost
    clinic.set(DeliveryJob, state="waiting")
    deliver(clinic)
    assert len(told(record, system, "A&1", "Observation")) == len(observations)

    amend(senior, 1, "no_refer")
    deliver(clinic)
    assert statuses(record, system, "A&1") == ["amended", "amended", "revoked"]
    assert [one["id"] for one in told(record, system, "A&1")] == [report["id"]]

    admin.post("patients/1", identifier="A2")
    deliver(clinic)
    assert statuses(record, system, "A&1") == ["entered-in-error"] * 3
    assert "presentedForm" not in told(record, system, "A&1")[0]
    assert statuses(record, system, "A2") == ["final", "final", ""]

    add_study(clinic, patient="KEPT", visit_date=date(2020, 1, 1))
    merge = admin.post("patients/1/merge", into_patient_id="KEPT")
    deliver(clinic)
    assert [statuses(record, system, one)[0] for one in ("A2", "KEPT")] == ["entered-in-error", "final"]
    admin.post(f"changes/{merge['id']}/undo")
    deliver(clinic)
    assert [statuses(record, system, one)[0] for one in ("A2", "KEPT")] == ["amended", "entered-in-error"]
    assert undelivered(admin) == []


def test_a_moved_result_is_withdrawn_before_its_patient_can_be_erased(clinic, admin, senior, record, system):
    add_study(clinic, "high", patient="WRONG", visit_date=VISIT)
    grade(senior, "refer")
    deliver(clinic)
    admin.post("destinations/1/pause")
    for number in (1, 2):
        admin.post(f"photographs/{number}/move", patient_id="RIGHT", visit_date=DAY)
    deliver(clinic)
    assert undelivered(senior) == ["To Record. It is paused."] * 2  # one for each study
    refusal = admin.api("POST", "patients/1/erase", json={"patient_id": "WRONG"})
    assert (refusal.status_code, "yet to reach Record" in refusal.json["message"]) == (409, True)

    admin.post("destinations/1/resume")
    deliver(clinic)
    assert statuses(record, system, "WRONG") == ["entered-in-error"] * 3
    assert statuses(record, system, "RIGHT") == ["", "", "active"]  # the referral does not wait for graders
    assert [one["status"] for one in found(admin, "DiagnosticReport")] == ["entered-in-error"]
    admin.post("patients/1/erase", patient_id="WRONG")
    assert [one.identifier for one in clinic.rows(Publication)] == ["RIGHT"]

    grade(senior, "refer")
    deliver(clinic)
    assert statuses(record, system, "RIGHT") == ["final", "final", "active"]

    add_study(clinic, patient="GONE", visit_date=VISIT)
    grade(senior)
    admin.post("patients/3/erase", patient_id="GONE")
    deliver(clinic)
    assert (told(record, system, "GONE"), undelivered(admin)) == ([], [])


@embedded
def test_a_finding_that_awaits_a_senior_is_not_reported_as_clear(clinic, admin, senior):
    add_study(clinic, patient="7", visit_date=VISIT)
    grade(clinic.user("grader"), note="A naevus")
    assert "awaits a senior" in found(admin, "DiagnosticReport")[0]["conclusion"]
    senior.post("flags/1/settle", action="Harmless")
    assert found(admin, "DiagnosticReport")[0]["conclusion"] == "No referral from this visit."


@embedded
def test_nothing_of_an_open_round_is_sent(clinic, admin, senior, record, system):
    first, second = (clinic.user("grader", name=name) for name in ("first", "second"))
    add_study(clinic, patient="7", visit_date=VISIT)
    grade(senior)
    set_rules(clinic, name="double")
    admin.post("look-backs", grader="senior-main")
    sweeps.sweep(clinic.programme)
    grade(first, "refer", note="Provisional words")
    deliver(clinic)
    (report,) = told(record, system, "7")
    assert (report["status"], report["conclusion"]) == ("final", "No referral from this visit.")
    assert "provisional" not in text_of(report).lower()
    assert "No referral" in text_of(report)

    grade(second, "refer")
    add_study(clinic, patient="8", visit_date=VISIT)
    grade(first, "refer")
    deliver(clinic)
    assert statuses(record, system, "7") == ["amended", "amended", "active"]
    assert record.find("Patient", identifier=f"{system}|8") == []


def test_results_are_read_by_patient_and_by_time_of_change(clinic, admin, senior, manager, record):
    for patient, verdict in [("007", "refer"), ("7", "no_refer"), ("B", "ungradable"), (None, "refer")]:
        add_study(clinic, patient=patient, visit_date=VISIT)
        grade(senior, verdict)
    add_study(clinic, patient="UNGRADED", visit_date=VISIT)
    record.validated(fhir(senior, "metadata"))
    for kind, count in [("DiagnosticReport", 3), ("Observation", 24), ("ServiceRequest", 1)]:
        whole = [one["resource"] for one in record.validated(fhir(manager, kind))["entry"]]
        assert (found(manager, f"{kind}?_count={1 + count // 5}"), len(whole)) == (whole, count)
        assert fhir(manager, f"{kind}/{whole[0]['id']}") == whole[0]

    (report,) = found(manager, "DiagnosticReport?patient.identifier=007")
    patient = record.validated(fhir(manager, report["subject"]["reference"]))
    assert found(manager, "Patient?identifier=|007") == [patient]
    assert found(manager, "Patient?identifier=urn:other|007") == []
    posted = fhir(manager, "ServiceRequest/_search", method="POST", data={"patient": patient["id"]})
    assert len(posted["entry"]) == 1
    assert fhir(manager, report["presentedForm"][0]["url"]).startswith(b"%PDF")
    assert {one.photograph_id for one in clinic.rows(SeenScore, user_id=manager.user.id)} == set(range(1, 7))
    assert clinic.rows(Event, kind="results_fetched")[0].details == {"study_ids": [1, 2, 3]}

    latest = found(manager, "DiagnosticReport")[-1]["meta"]["lastUpdated"]
    assert found(manager, f"DiagnosticReport?_lastUpdated=gt{latest}") == []
    amend(senior, 2, "refer")
    (amended,) = found(manager, f"DiagnosticReport?_lastUpdated=gt{quote(latest)}")
    assert amended["status"] == "amended"
    assert len(found(manager, f"DiagnosticReport?_lastUpdated=ge2024-01-01&_lastUpdated=le{latest}")) == 2

    for path in ("Observation?code=1", "Observation?_lastUpdated=today", "Observation?patient=", "Patient"):
        assert record.validated(fhir(manager, path, 400))["resourceType"] == "OperationOutcome"
    outsider = clinic.user("manager", "north")
    assert found(outsider, "Observation") == found(outsider, f"Observation?patient={patient['id']}") == []
    for path in (f"DiagnosticReport/{report['id']}", f"Binary/{report['id']}", f"Patient/{patient['id']}"):
        fhir(outsider, path, 404)
        fhir(senior, path, 403)
        fhir(clinic.visitor(), path, 401)


@embedded
def test_a_result_is_masked_from_whoever_is_grading_it_again(clinic, admin, senior):
    add_study(clinic, patient="7", visit_date=VISIT)
    grade(senior)
    clinic.user("grader")
    admin.post("look-backs", grader="senior-main")
    sweeps.sweep(clinic.programme)
    review = take(admin)
    for _ in ("before their impression", "and after it, which unmasks only the scores"):
        assert [one["resourceType"] for one in found(admin, "Observation")] == ["OperationOutcome"]
        fhir(admin, f"Binary/{clinic.rows(Publication)[0].uuid}", 403)
        assert admin.api("GET", "patients/1/record.zip").status_code == 409
        post(admin, review, "impression", eyes=eyes())
    assert '"risk"' in admin.api("GET", "studies/1").text


@embedded
def test_a_report_with_two_real_photographs_is_small_enough(
    clinic, admin, senior, record, system, shared_data
):
    files = {
        name: (shared_data / "camera" / name).read_bytes() for name in ("odir-110_OD.jpg", "odir-118_OS.jpg")
    }
    admin.upload(files, patient_id="7", visit_date=DAY)
    clinic.analyse()
    grade(senior)
    deliver(clinic)
    assert undelivered(admin) == []
    assert len(told(record, system, "7")[0]["presentedForm"][0]["data"]) < 600_000


@embedded
def test_a_mistyped_id_puts_nothing_in_a_strangers_record(clinic, admin, senior, record, system):
    for identifier, born in [("12", "1990-05-06"), ("21", "1950")]:
        own = {"identifier": [{"system": system, "value": identifier}], "birthDate": born}
        record.call("POST", "Patient", json={"resourceType": "Patient"} | own)
    add_study(clinic, patient="12", visit_date=VISIT)
    admin.post("patients/1", birth_date="1950-01-02")
    grade(senior, "refer")
    deliver(clinic)
    assert "another birth date" in undelivered(admin)[0]

    admin.post("patients/1", identifier="21")
    deliver(clinic)
    assert [statuses(record, system, one) for one in ("12", "21")] == [[""] * 3, ["final", "final", "active"]]
    admin.post("patients/1", birth_date="1951-01-02")
    amend(senior, 1, "no_refer")
    deliver(clinic)
    assert statuses(record, system, "21") == ["amended", "amended", "revoked"]


def test_a_restored_copy_sends_nothing_until_resumed_and_then_doubles_nothing(
    clinic, admin, senior, record, system, settings, analyser, tmp_path
):
    visit(admin, "7")
    clinic.analyse()
    here, there = Place(settings, analyser), Place({"data": tmp_path / "restored"}, analyser)
    here.run("backup", tmp_path / "backup")
    grade(senior)
    deliver(clinic)

    assert "paused, and get no results: Record" in str(there.run("restore", tmp_path / "backup"))
    there.programme.prepare()
    restored = Clinic(there.programme, analyser)
    again = restored.user("admin", name="again")
    grade(again, "refer")
    deliver(restored)
    assert undelivered(again) == ["To Record. It is paused."]
    again.post("destinations/1/resume")
    deliver(restored)
    assert [one["conclusion"] for one in told(record, system, "7")] == ["Glaucoma suspect: refer."]
    for place in (here, there):
        place.programme.database.engine.dispose()


def test_a_site_that_is_put_back_can_be_sent_what_it_missed(clinic, admin, senior, record, system):
    clinic.user("manager", "north")
    settings = {"name": "Record", "url": record.url, "id_system": system}
    for patient in ("AMENDED", "SAME"):
        add_study(clinic, patient=patient, visit_date=VISIT)
        grade(senior)
    deliver(clinic)
    admin.api("PUT", "destinations/1", json=settings | {"sites": ["north"]})
    amend(senior, 1, "refer")
    deliver(clinic)
    assert statuses(record, system, "AMENDED") == ["final", "final", ""]

    admin.api("PUT", "destinations/1", json=settings | {"sites": ["main"]})
    assert admin.post("destinations/1/earlier", since=DAY)["studies"] == 1
    deliver(clinic)
    assert statuses(record, system, "AMENDED") == ["amended", "amended", "active"]


@embedded
def test_old_results_can_be_read_but_are_sent_only_when_asked_for(clinic, admin, senior, record):
    add_study(clinic, patient="OLD", visit_date=VISIT)
    grade(senior, "refer")
    with clinic.database.write() as db:  # as the upgrade leaves it
        db.execute(sa.delete(Publication))
        db.add(Unpublished(study_id=1))
    admin.post("destinations", name="Record", url=record.url, password=record.token)
    publishing.sweep(clinic.database)
    admin.post("patients/1", name="Renamed")
    (report,) = found(admin, "DiagnosticReport")
    assert clinic.rows(DeliveryJob) == clinic.rows(Unpublished) == []

    since = now().date().replace(year=2025, day=1).isoformat()
    assert [admin.post("destinations/1/earlier", since=since)["studies"] for _ in range(2)] == [1, 0]
    deliver(clinic)
    assert record.call("GET", f"DiagnosticReport/{report['id']}")["subject"] == report["subject"]
    assert record.call("GET", report["subject"]["reference"])["name"] == [{"text": "Renamed"}]
