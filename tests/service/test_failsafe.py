"""The failsafe lists, and the actions that clear them."""

import csv
import io
from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Grading
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade
from tests.service.photographs import dicom, fundus

DAY = date(2024, 3, 1)


def listed(person):
    """The ids on each list that has any, but for the letters, of which every result is owed one."""
    lists = [one for one in person.get("failsafe")["lists"] if one["count"] and one["name"] != "letters"]
    found = {
        one["name"]: [row["id"] for row in person.get(f"failsafe/{one['name']}")["rows"]] for one in lists
    }
    assert [len(ids) for ids in found.values()] == [one["count"] for one in lists]
    return found


def visit(clinic, senior, verdict, days=0, patient="P1", **more):
    study_id = add_study(clinic, patient=patient, visit_date=DAY + timedelta(days=days))
    grade(senior, verdict, **more)
    return study_id


def step(person, study_id, track, name, **more):
    return person.api("POST", f"studies/{study_id}/{track}", json={"step": name, **more}).status_code


def test_a_referral_stays_on_a_list_until_it_is_attended_or_closed_with_a_reason(clinic, senior, manager):
    for patient, verdict in [("P1", "refer"), ("P2", "refer"), ("P3", "no_refer")]:
        visit(clinic, senior, verdict, patient=patient)
    assert listed(manager) == {"referrals": [1, 2]}
    assert "/studies/1/report.pdf" in manager.page("/failsafe/referrals")
    assert [step(manager, 3, "referral", "sent"), step(manager, 1, "recall", "closed", reason="died")] == [
        409
    ] * 2

    manager.submit("/studies/1/referral", step="sent", note="To the eye clinic")
    assert listed(manager) == {"referrals": [2], "sent": [1]}
    assert step(manager, 1, "referral", "sent") == 409
    for fault in ({}, {"reason": "other"}, {"reason": "died", "day": "2999-01-01"}):
        assert step(manager, 2, "referral", "closed", **fault) == 400
    assert step(manager, 2, "referral", "closed", reason="declined") == 204
    assert step(senior, 1, "referral", "attended") == 204
    assert listed(manager) == {}

    assert step(manager, 2, "referral", "reopened") == 204
    assert listed(manager) == {"referrals": [2]}
    steps = manager.get("studies/1/follow-up")["steps"]
    assert [(one["step"], one["author"]) for one in steps] == [
        ("sent", "manager-main"),
        ("attended", "senior-main"),
    ]
    assert "To the eye clinic" in manager.page("/studies/1")
    assert len(clinic.rows(Event, kind="follow_up_recorded")) == len(clinic.rows(FollowUpStep)) == 4


def test_a_referral_that_is_withdrawn_and_made_again_must_be_sent_again(clinic, senior, manager):
    visit(clinic, senior, "refer")
    step(manager, 1, "referral", "sent")
    for verdict, lists in [
        ("refer", {"sent": [1]}),
        ("no_refer", {"withdrawn": [1]}),
        ("refer", {"referrals": [1], "withdrawn": [1]}),
    ]:
        senior.post("studies/1/amendments", eyes=eyes(verdict), reason="Looked again")
        assert listed(manager) == lists
    step(manager, 1, "referral", "sent")
    assert listed(manager) == {"sent": [1]}


@embedded
def test_new_photographs_reopen_a_closed_referral_but_not_a_sent_one(clinic, senior, manager):
    for study_id, name in [(1, "closed"), (2, "sent")]:
        visit(clinic, senior, "refer", patient=name)
        step(manager, study_id, "referral", name, reason="under_care")
    for study_id in (1, 2):
        add_late_photograph(clinic, study_id)
    assert listed(manager) == {"referrals": [1], "sent": [2], "grading": [1, 2]}


def test_an_ungradable_patient_is_recalled_and_then_referred(clinic, senior, manager):
    visit(clinic, senior, {"grade": "ungradable", "reason": "media_opacity"})
    assert [row["detail"] for row in manager.get("failsafe/recalls")["rows"]] == ["Right eye: media opacity."]
    assert step(manager, 1, "recall", "booked") == 400
    assert step(manager, 1, "recall", "booked", day=str(now().date() - timedelta(days=9))) == 204
    assert (listed(manager), manager.get("failsafe/booked")["overdue"]) == ({"booked": [1]}, 1)

    visit(clinic, senior, "ungradable", days=90)
    assert listed(manager) == {"referrals": [2]}
    assert manager.get("failsafe/referrals")["rows"][0]["detail"] == "No gradable photographs."

    visit(clinic, senior, "no_refer", days=400)
    visit(clinic, senior, "ungradable", days=800)
    assert listed(manager) == {"referrals": [2], "recalls": [4]}
    assert step(manager, 4, "referral", "sent") == 204
    assert listed(manager) == {"referrals": [2], "sent": [4]}


def test_a_retake_that_is_ungradable_too_is_referred_even_if_its_recall_was_closed(clinic, senior, manager):
    visit(clinic, senior, "ungradable")
    step(manager, 1, "recall", "closed", reason="unreachable")
    assert listed(manager) == {}
    visit(clinic, senior, "ungradable", days=10)
    assert listed(manager) == {"referrals": [1]}


def test_an_urgent_finding_has_a_day_and_so_has_its_referral(clinic, senior, manager):
    visit(clinic, senior, "refer", urgent=True)
    visit(clinic, senior, "refer", patient="P2", note="A naevus")
    assert listed(manager) == {"urgent-referrals": [1], "referrals": [2], "urgent": [1], "flags": [2]}
    clinic.set(FollowUp, since=now() - timedelta(days=2))
    assert [manager.get(f"failsafe/{name}")["overdue"] for name in ("urgent-referrals", "referrals")] == [
        1,
        0,
    ]


@embedded
def test_those_who_grade_learn_nothing_of_an_open_round(clinic, manager, admin):
    team = Team(clinic)
    for patient in ("P1", "P2"):
        add_study(clinic, patient=patient, visit_date=DAY)
    before = team.senior.get("failsafe/grading")
    grade(team.first, "refer", urgent=True)
    for person in (team.senior, admin):
        assert person.get("failsafe/grading") == before
        (flag,) = person.get("failsafe/urgent")["rows"]
        assert (flag["study_id"], flag["patient_id"]) == (None, None)
    assert manager.get("failsafe/urgent")["rows"][0]["patient_id"] == "P1"


def test_waiting_studies_are_paged_by_deadline_and_can_be_put_first(clinic, manager):
    team = Team(clinic)
    for _ in range(5):
        add_study(clinic)
    with clinic.database.write() as db:
        db.execute(sa.update(Grading).where(Grading.study_id > 2).values(due_at=now() - timedelta(days=1)))
    pages = [manager.get("failsafe/grading?limit=2")]
    while pages[-1]["next"]:
        pages.append(manager.get(f"failsafe/grading?limit=2&after={pages[-1]['next']}"))
    assert [[row["id"] for row in page["rows"]] for page in pages] == [[3, 4], [5, 1], [2]]
    assert {(page["count"], page["overdue"]) for page in pages} == {(5, 3)}
    assert manager.get("failsafe/grading?site=north")["count"] == 0

    manager.submit("/studies/2/put-first")
    assert grade(team.first, "refer")["study_id"] == grade(team.second)["study_id"] == 2
    assert listed(team.senior)["arbitration"] == [2]


def manifest(*rows):
    return "\n".join(["file,patient_id,visit_date,eye", *rows]).encode()


def test_files_that_gave_no_photograph_are_listed_until_one_comes(clinic, admin, senior, manager):
    rows = [f"{name}.jpg,{name},{DAY},R" for name in ("missing", "broken", "never", "good")]
    broken = fundus()[:300]
    admin.upload({"manifest.csv": manifest(*rows), "broken.jpg": broken, "good.jpg": fundus(number=1)})
    admin.upload({"cut.jpg": broken[:200]}, patient_id="cut", visit_date=str(DAY))
    clinic.analyse()

    def patients(name, query=""):
        return [row["patient_id"] for row in manager.get(f"failsafe/{name}{query}")["rows"]]

    assert [patients(name) for name in ("no-file", "refused", "one-eye")] == [
        ["missing", "broken", "never"],
        ["cut"],
        ["good"],
    ]
    for number, (patient, eye) in enumerate(
        [("missing", "R"), ("broken", "L"), ("cut", "R"), ("good", "L")], 2
    ):
        admin.upload({f"x_{eye}.jpg": fundus(eye, number=number)}, patient_id=patient, visit_date=str(DAY))
    assert [patients(name) for name in ("no-file", "refused", "one-eye")] == [["broken", "never"], [], []]
    assert len(patients("analysing")) == 4

    outsider = clinic.user("manager", "north")
    asked = {"ids": [3], "reason": "not_photographed"}
    assert outsider.api("POST", "failsafe/no-file/dismiss", json=asked).status_code == 409
    manager.submit("/failsafe/no-file/dismiss", **asked)
    assert (patients("no-file"), patients("no-file", "?dismissed=true")) == (["broken"], ["never"])
    assert "Dismissed by manager-main" in manager.page("/failsafe/no-file?dismissed=true")
    manager.post("failsafe/no-file/restore", ids=[3])
    assert patients("no-file") == ["broken", "never"]


@embedded
def test_a_failed_analysis_is_tried_again_from_its_row(clinic, admin, senior, manager):
    admin.upload({"a.jpg": fundus()})
    clinic.set(AnalysisJob, state="failed", reason="It crashed.")
    assert (listed(manager)["failed"], listed(manager)["unidentified"]) == ([1], [1])
    assert 'action="/photographs/1/retry"' in manager.page("/failsafe/failed")
    manager.submit("/photographs/1/retry")
    clinic.analyse()
    assert listed(manager) == {"unidentified": [1], "grading": [1]}


@embedded
@pytest.mark.parametrize("name", ["=1+1", "<b>x", "Иванова", "王芳"])
def test_names_stay_text_and_leave_with_their_patient(clinic, admin, senior, manager, name):
    admin.upload({"a.dcm": dicom(PatientName=name, PatientID=name, SpecificCharacterSet="ISO_IR 192")})
    clinic.analyse()
    grade(senior, "refer", "refer")
    step(manager, 1, "referral", "sent", note=name)
    for page in (manager.page("/failsafe/sent"), manager.page("/studies/1")):
        assert name.replace("<b>", "&lt;b&gt;") in page
        assert "<b>" not in page
    (row,) = csv.DictReader(
        io.StringIO(manager.api("GET", "failsafe/sent/rows.csv").data.decode("utf-8-sig"))
    )
    assert row["patient_id"] == ("'=1+1" if name == "=1+1" else name)

    admin.post("patients/1/erase", patient_id=name)
    assert (listed(manager), clinic.rows(FollowUpStep)[0].note) == ({}, None)


@embedded
def test_urgency_follows_a_photograph_to_a_study_that_is_still_being_analysed(clinic, admin, manager):
    team = Team(clinic)
    add_study(clinic, patient="wrong", visit_date=DAY)
    grade(team.first, "refer", urgent=True)
    add_study(clinic, "high")
    admin.upload({"x_L.jpg": fundus("L")}, patient_id="right", visit_date=str(DAY))
    manager.post("photographs/1/move", patient_id="right", visit_date=str(DAY))
    clinic.analyse()
    assert {grade(team.second)["study_id"] for _ in "12"} == {1, 3}
