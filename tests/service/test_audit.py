"""What the audit trail records, and how it is searched."""

import csv
import io
from datetime import timedelta

import pytest

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.trail.verification import faults
from rimscreen.views import lately
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, grade, set_rules, take
from tests.service.photographs import dicom, fundus
from tests.service.test_access import private_routes
from tests.service.test_held_pictures import when_the_workers_have_run

DAY = "2024-03-01"


@pytest.fixture
def manager(clinic):
    return clinic.user("manager")


def events(person, **search):
    return person.post("audit/search", **{"limit": 1000} | search)["events"]


def kinds(person, **search):
    return [event["kind"] for event in events(person, **search)]


def test_a_patients_story_is_found_through_a_move_and_a_merge_and_outlives_them(clinic, admin, manager):
    grader = clinic.user("grader")
    set_rules(clinic, name="single")
    admin.upload({"a_R.jpg": fundus()})
    clinic.analyse()
    grade(grader, "refer")
    manager.post("photographs/1/move", patient_id="OLD", visit_date=DAY)
    admin.upload({"b.dcm": dicom(PatientID="NEW", PatientName="Иванова^Анна")})
    admin.upload({"c.jpg": fundus(number=3)}, patient_id="OTHER", visit_date=DAY)
    manager.post("patients/1/merge", into_patient_id="NEW")

    story = events(manager, patient="иванова")
    assert {"file_received", "grade_given", "outcome_set", "photograph_moved", "patients_merged"} <= {
        event["kind"] for event in story
    }
    (analysis,) = (event for event in story if event["kind"] == "photograph_analysed")
    assert analysis["details"]["model"] == clinic.programme.bundle.version
    assert kinds(manager, patient="OLD", user="grader-main") == [
        "follow_up_opened",
        "outcome_set",
        "grade_given",
        "review_started",
    ]
    assert kinds(manager, patient="OTHER", user="grader-main") == kinds(manager, patient="nobody") == []

    admin.post("patients/2/erase", patient_id="NEW")
    assert kinds(manager, patient="NEW") == []
    assert {"patient_erased", "grade_given"} <= set(kinds(manager, patient_number=2))
    assert list(faults(clinic.programme)) == []


@embedded
def test_every_route_that_shows_a_patient_is_in_their_trail(clinic, admin, monkeypatch):
    monkeypatch.setattr(lately, "LATELY", timedelta(0))  # as if each picture were fetched by itself
    set_rules(clinic, name="single")
    files = {f"Quill{eye}.dcm": dicom(eye, PatientName="Quill", PatientID="Quill") for eye in "RL"}
    admin.upload(files)
    admin.upload({"Quill.dcm": dicom("R", number=2, PatientName="Quilt", PatientID="Quill")})
    admin.upload({"manifest.csv": b"file,patient_id,visit_date\nQuill.jpg,Quill,2099-01-01"})
    clinic.analyse()
    when_the_workers_have_run(clinic)
    admin.post("photographs/1/mistakes", kind="eye")
    take(admin)

    seen, shown = {event["id"] for event in events(admin, patient="Quill")}, []
    for method, path in [*private_routes(clinic), ("GET", "/held/3/view.jpg")]:
        answer = admin.browser.get(path) if method == "GET" else None
        if (
            answer
            and answer.status_code == 200
            and (b"Quill" in answer.data or path.endswith((".jpg", "/report.pdf")))
        ):
            new = {
                one["id"] for one in events(admin, patient="Quill") if one["kind"] != "trail_searched"
            } - seen
            assert new, path
            seen |= new
            shown.append(path)
    assert {"/photographs/1/full.jpg", "/api/v1/batches/1/receipt.csv", "/review/1/case"} <= set(shown)
    assert {"/failsafe/held", "/failsafe/no-file", "/api/v1/mistakes", "/patients/1"} <= set(shown)
    assert {"/studies/1/report.pdf", "/held/3/view.jpg"} <= set(shown)


@embedded
def test_a_pages_pictures_are_covered_by_its_view(clinic, admin, manager):
    admin.upload({"a.jpg": fundus()})
    clinic.analyse()
    manager.page("/studies")
    for person in (manager, admin, admin):
        assert person.browser.get("/photographs/1/view.jpg").status_code == 200
    assert [event.actor_id for event in clinic.rows(Event, kind="picture_viewed")] == [admin.user.id]


def test_a_manager_sees_only_their_own_sites_events(clinic, admin, manager):
    north = clinic.user("manager", "north")
    admin.upload({"a.jpg": fundus()}, patient_id="A", visit_date=DAY)
    admin.upload({"b.jpg": fundus(number=2)}, patient_id="B", visit_date=DAY, site="north")
    admin.page("/studies")
    manager.page("/studies/1")
    admin.post("protocol", name="single")

    assert [event["details"] for event in events(north, kind="studies_listed")] == [{"study_ids": [2]}]
    assert [event["details"] for event in events(admin, kind="studies_listed")] == [{"study_ids": [2, 1]}]
    for search in ({"patient": "A"}, {"patient_number": 1}, {"study_id": 1}, {"kind": "study_viewed"}):
        assert (kinds(north, **search), bool(kinds(manager, **search))) == ([], True)
    assert "study_viewed" not in kinds(north) + kinds(north, user="manager-main") + kinds(admin, site="north")
    assert "protocol_changed" in kinds(north)
    assert kinds(manager, user="manager-main")[-2:] == ["study_viewed", "user_added"]
    assert north.api("GET", "audit?site=main").status_code == 404


def test_pages_dates_and_the_csv_agree(clinic, admin, manager):
    name = clinic.user("grader", name="иван").user.name
    clinic.user("uploader", "north")
    for number in range(3):
        admin.upload({"a.jpg": fundus(number=number)}, patient_id="=1+1", visit_date=DAY)
    admin.page("/studies")
    for person in (admin, manager):
        whole = [event["id"] for event in events(person)]
        paged, after = [], whole[0]
        while after:
            page = person.get(f"audit?limit=4&after={after}")
            paged, after = paged + [event["id"] for event in page["events"]], page["next"]
        assert paged == whole[1:]

    today = now().date()
    assert kinds(manager, last_date=str(today - timedelta(days=2))) == []
    assert kinds(manager, first_date=str(today - timedelta(days=1)), last_date=str(today), user=name)
    assert "Study viewed" not in manager.submit("/audit", patient="=1+1").text.split("<tbody>")[1]
    assert f"user {name}" in manager.page("/audit?kind=user_added")

    expected = events(manager, patient="=1+1")
    text = manager.submit("/audit.csv", patient="=1+1").data.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["digest"] for row in rows[1:]] == [event["digest"] for event in expected]
    assert "=1+1" not in text
    assert len(clinic.rows(Event, kind="trail_exported")) == 1


@embedded
def test_an_admin_who_reads_of_a_grade_cannot_give_the_blind_one(clinic, admin):
    team = Team(clinic)
    add_study(clinic)
    grade(team.first, "refer", urgent=True)
    assert admin.get("reviews/workload")["waiting"] == 1
    assert "flag_raised" in admin.api("GET", "audit.csv").text
    assert take(admin) is None
