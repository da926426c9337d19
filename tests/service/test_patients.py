"""Settling, moving, merging, undoing and erasing; search; and the patient's page."""

from datetime import date

import pytest

from rimscreen.audit.tables import Event
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, grade, set_rules
from tests.service.photographs import dicom, fundus

DAY = "2024-03-01"
MARCH, JUNE = date(2024, 3, 1), date(2024, 6, 1)


def register(person):
    """Each study's photographs and outcome, by patient and month."""
    return {
        (study["patient"] and study["patient"]["identifier"], int((study["visit_date"] or "0000-00")[5:7])): (
            sorted(one["id"] for eye in study["eyes"].values() for one in eye),
            study["outcome"],
        )
        for study in person.get("studies")["studies"]
    }


@pytest.fixture
def manager(clinic, admin):
    return clinic.user("manager")


def test_a_held_file_is_accepted_or_discarded_and_either_is_undone(clinic, admin, manager):
    files = {"a.dcm": dicom(PatientName="Lee^Ann"), "b.dcm": dicom("R", PatientName="Kim^Bo")}
    first, second = admin.upload(files), admin.upload(files)
    (held,) = manager.get("held")["held"]
    assert (held["name"], held["known"]["name"]) == ("Kim Bo", "Lee Ann")

    manager.post(f"changes/{manager.post(f'held/{held_id(manager)}/discard')['id']}/undo")
    change = manager.post(f"held/{held['id']}/accept", patient_id="008", visit_date=DAY)
    manager.post(f"changes/{change['id']}/undo")
    clinic.analyse()
    assert register(manager) == {("007", 3): ([1], None)}
    assert admin.receipt(second)["b.dcm"]["waits"]

    manager.submit(
        f"/settle/held/{held_id(manager)}", patient_id="008", visit_date=DAY, eye="R", patient_number=2
    )
    clinic.analyse()
    assert register(manager) == {("007", 3): ([1], None), ("008", 3): ([2], None)}
    for batch_id, status in ((first, "accepted"), (second, "duplicate"), (admin.upload(files), "duplicate")):
        line = admin.receipt(batch_id)["b.dcm"]
        assert (line["status"], line["patient_id"], line["photograph"]["status"]) == (status, "008", "scored")
    assert manager.api("POST", f"held/{held['id']}/discard").status_code == 409
    assert [len(clinic.rows(Event, kind=kind)) for kind in ("held_settled", "change_undone")] == [3, 2]


def held_id(manager):
    return manager.get("held")["held"][0]["id"]


@embedded
def test_photographs_sent_again_with_their_patients_are_attached_in_one_go(clinic, admin, manager):
    files = {"1_R.jpg": fundus("R"), "1_L.jpg": fundus("L")}
    admin.upload(files)
    clinic.analyse()
    assert len(manager.get("unidentified")["unidentified"]) == 2
    admin.upload(files, pattern="{patient}_{eye}", visit_date=DAY)

    manager.submit("/settle/held/accept", line=[held["id"] for held in manager.get("held")["held"]])

    assert register(manager) == {("1", 3): ([1, 2], None)}
    assert manager.get("unidentified")["unidentified"] == manager.get("held")["held"] == []


def test_a_referral_follows_its_photograph_and_comes_back_on_undoing(clinic, admin, manager):
    set_rules(clinic, name="single")
    grader = clinic.user("grader")
    add_study(clinic, patient="A", visit_date=MARCH)
    grade(grader, right="refer")
    add_study(clinic, patient="B", visit_date=MARCH)
    grade(grader)
    clinic.user("uploader").post("photographs/1/mistakes", kind="patient", note="It is B's")

    change = manager.post("photographs/1/move", patient_id="B", visit_date=DAY)
    assert register(manager) == {("A", 3): ([2], "refer"), ("B", 3): ([1, 3, 4], "refer")}
    assert [study.round_number for study in clinic.rows(Study)] == [2, 2]
    assert manager.get("mistakes")["mistakes"] == []

    manager.post(f"changes/{change['id']}/undo")
    assert register(manager) == {("A", 3): ([1, 2], "refer"), ("B", 3): ([3, 4], None)}
    assert [study.round_number for study in clinic.rows(Study)] == [3, 3]
    assert len(manager.get("mistakes")["mistakes"]) == 1
    assert manager.api("POST", f"changes/{change['id']}/undo").status_code == 409


@embedded
def test_only_the_eye_that_graders_passed_leaves_a_referral_behind(clinic, admin, manager):
    set_rules(clinic, name="single")
    add_study(clinic, patient="A", visit_date=MARCH)
    grade(clinic.user("grader"), right="refer")

    first = manager.post("photographs/2/move", patient_id="B", visit_date=DAY)
    manager.post("photographs/1/move", patient_id="C", visit_date=DAY)
    assert register(manager) == {("B", 3): ([2], None), ("C", 3): ([1], "refer")}

    manager.post("photographs/2/move", patient_id=None)
    assert "later change" in manager.api("POST", f"changes/{first['id']}/undo").json["message"]


@embedded
def test_an_urgent_grade_that_is_not_yet_final_follows_an_attached_photograph(clinic, admin, manager):
    team = Team(clinic)
    add_study(clinic, left=None)
    grade(team.first, "refer", None, urgent=True)

    assert (
        "Patient A"
        in manager.submit("/photographs/1/move", patient_id="A", visit_date=DAY, new_patient="true").text
    )

    assert [(one.study_id, one.doubtful, one.urgent) for one in clinic.rows(Grading, waits=True)] == [
        (2, True, True)
    ]
    assert team.senior.api("POST", "flags/1/open").status_code < 300


def test_triage_never_closes_photographs_that_a_grader_referred_elsewhere(clinic, admin, manager):
    team = Team(clinic)
    add_study(clinic, patient="A", visit_date=MARCH)
    grade(team.first, right="refer")
    set_rules(clinic, name="triage")

    for photograph_id in (1, 2):
        manager.post(f"photographs/{photograph_id}/move", patient_id="B", visit_date=DAY)

    assert register(manager) == {("B", 3): ([1, 2], None)}
    assert [one.doubtful for one in clinic.rows(Grading, waits=True)] == [True]


def test_two_patients_are_merged_and_parted_again(clinic, admin, manager):
    set_rules(clinic, name="single")
    add_study(clinic, left=None, patient="7", visit_date=MARCH)
    grade(clinic.user("grader"), "refer", None)
    add_study(clinic, patient="7", visit_date=JUNE)
    add_study(clinic, right=None, patient="007", visit_date=MARCH)
    assert manager.api("POST", "patients/1/merge", json={"into_patient_id": "7"}).status_code == 400

    change = manager.post("patients/1/merge", into_patient_id="007")
    admin.upload({"a.dcm": dicom(PatientID="7", StudyDate="20240901"), "b.dcm": dicom(StudyDate="20240601")})
    assert register(manager) == {
        ("007", 3): ([1, 4], "refer"),
        ("007", 6): ([2, 3, 6], None),
        ("007", 9): ([5], None),
    }
    assert manager.get("patients/1")["patient"]["identifier"] == "007"

    manager.post(f"changes/{change['id']}/undo")
    assert register(manager) == {
        ("7", 3): ([1], "refer"),
        ("7", 6): ([2, 3], None),
        ("7", 9): ([5], None),
        ("007", 3): ([4], None),
        ("007", 6): ([6], None),
    }


def test_search(clinic, admin):
    set_rules(clinic, name="single")
    add_study(clinic, patient="A_1", visit_date=MARCH)
    grade(clinic.user("grader"), right="refer")
    add_study(clinic, patient="AB1", visit_date=JUNE)
    add_study(clinic)
    north = clinic.user("uploader", "north")
    north.upload({"a.dcm": dicom(PatientName="Иванова^Zoë")})

    for search, found in [
        ({"patient": "zoe ИВАН"}, [4]),
        ({"patient": "a_"}, [1]),
        ({"patient": "%"}, []),
        ({"site": "north"}, [4]),
        ({"first_date": "2024-03-02"}, [2]),
        ({"last_date": DAY, "site": "main"}, [1]),
        ({"state": "analysing"}, [4]),
        ({"state": "ungraded"}, [3, 2]),
        ({"state": "unidentified"}, [3]),
        ({"outcome": "refer"}, [1]),
    ]:
        assert [study["id"] for study in admin.post("studies/search", **search)["studies"]] == found, search
    assert [study["id"] for study in admin.get("studies?state=graded")["studies"]] == [1]
    page = admin.submit("/studies", patient="a", limit="1").text
    assert ("AB1" in page, "A_1" in page, "Next page" in page) == (True, False, True)
    assert clinic.user("manager").post("studies/search", patient="007")["studies"] == []


@embedded
def test_the_patients_page_shows_each_eye_across_visits_to_those_who_may_see_scores(clinic, admin, manager):
    for day in (JUNE, MARCH):
        add_study(clinic, patient="<b>7", visit_date=day)

    page = manager.page("/patients/1")

    assert (page.count('class="earlier" opacity'), page.count("<title>1 Mar 2024: 0.40")) == (2, 2)
    assert "<b>7" not in page
    assert [study["visit_date"] for study in manager.get("patients/1")["studies"]] == [DAY, "2024-06-01"]
    assert "vCDR" not in clinic.user("grader").page("/patients/1")
