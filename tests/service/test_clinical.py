"""A visit's clinical data, and the referral that a raised pressure brings."""

import csv
from datetime import date, timedelta

import pytest

from rimscreen.core.database import now
from rimscreen.intake.manifests import read_manifest
from rimscreen.records.examinations import Clinical
from rimscreen.records.plausibility import doubts_about
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from rimscreen.reports import research
from tests.service.clinic import embedded
from tests.service.grading import add_study, eyes, grade, set_rules, take
from tests.service.photographs import fundus

DAY = date(2024, 3, 1)


def enter(person, study_id, status=200, **fields):
    answer = person.api("POST", f"studies/{study_id}/clinical", json=fields)
    assert answer.status_code == status, answer.json
    return answer.json


def result(person, study_id):
    study = person.get(f"studies/{study_id}")
    return study["outcome"], study["referral"] and study["referral"]["reason"]


def listed(person, name):
    return [row["patient_id"] for row in person.get(f"failsafe/{name}")["rows"]]


def study_of(clinic, identifier):
    (patient,) = clinic.rows(Patient, identifier=identifier)
    return clinic.rows(Study, patient_id=patient.id)[0].id


def unphotographed(admin, identifier, day=DAY, **fields):
    study_id = admin.post("visits", patient_id=identifier, visit_date=str(day))["id"]
    enter(admin, study_id, **fields)
    return study_id


def undo_last(manager):
    manager.post(f"changes/{manager.get('changes')['changes'][0]['id']}/undo")


def test_a_raised_pressure_refers_whatever_is_graded(clinic, manager, senior):
    usual = add_study(clinic, "high", patient="usual", visit_date=DAY)
    enter(manager, usual, right_pressure=23.9)
    for patient, scores, verdict, reason in [
        ("passed", "low", "no_refer", "pressure"),
        ("blurred", "unscored", {"grade": "ungradable", "reason": "blurred"}, "pressure"),
        ("suspect", "low", "refer", "glaucoma"),
    ]:
        study_id = add_study(clinic, scores, patient=patient, visit_date=DAY)
        enter(manager, study_id, left_pressure=24, left_method="rebound")
        assert result(manager, study_id) == (None, None)
        review = take(senior)
        assert review["study_id"] == study_id  # ahead of a higher risk
        assert "Left 24 mmHg by rebound" in senior.page(f"/review/{review['id']}/case")
        senior.post(f"reviews/{review['id']}/grade", eyes=eyes(verdict))
        assert result(manager, study_id) == ("refer", reason)
    senior.post(f"studies/{study_id}/amendments", eyes=eyes(), reason="A large disc.")
    assert result(manager, study_id) == ("refer", "pressure")
    grade(senior)
    assert result(manager, usual) == ("no_refer", None)
    assert not clinic.rows(Flag)


def test_a_pressure_after_grading_refers_and_only_a_senior_takes_that_back(clinic, manager, senior):
    study_id, uploader = add_study(clinic, patient="7", visit_date=DAY), clinic.user("uploader")
    grade(senior)
    assert enter(uploader, study_id, 409, right_pressure=41, left_pressure=14)["code"] == "implausible"
    enter(uploader, study_id, 400, right_pressure=141, confirmed=True)
    enter(uploader, study_id, right_pressure=41, left_pressure=14, confirmed=True)
    assert result(manager, study_id) == ("refer", "pressure")
    enter(uploader, study_id, right_pressure=14)  # their own slip, at once
    assert result(manager, study_id) == ("no_refer", None)

    enter(uploader, study_id, right_pressure=26)
    manager.post(f"studies/{study_id}/referral", step="sent", destination="Eye clinic")
    withdrawal = f"studies/{study_id}/clinical/withdrawal"
    assert senior.api("POST", withdrawal, json={"reason": "No."}).status_code == 409
    enter(uploader, study_id, right_pressure=16)
    assert result(manager, study_id) == ("refer", "pressure")
    assert listed(senior, "corrected-pressures") == ["7"]
    assert "Right 26 mmHg" in senior.page(f"/studies/{study_id}")  # among the corrected entries
    assert manager.api("POST", withdrawal, json={"reason": "Typing."}).status_code == 403
    senior.submit(f"/{withdrawal}", reason="The chart says 16.")
    assert result(manager, study_id) == ("no_refer", None)
    assert (listed(senior, "corrected-pressures"), listed(senior, "withdrawn")) == ([], ["7"])
    assert manager.get(f"studies/{study_id}")["result"]["eyes"]["R"]["grade"] == "no_refer"
    enter(clinic.user("grader"), study_id, 403, note="Mine.")
    enter(clinic.user("uploader", "north"), study_id, 404, note="Mine.")


@embedded
def test_the_limit_is_a_setting_and_a_look_back_keeps_the_referral(clinic, admin, manager, senior):
    set_rules(clinic, name="single", pressure_limit=22)
    study_id = add_study(clinic, patient="7", visit_date=DAY)
    enter(manager, study_id, right_pressure=22)
    grade(senior)
    set_rules(clinic, name="single", pressure_limit=30)
    enter(manager, study_id, right_method="air_puff", note="Dry eyes.")
    other = clinic.user("grader")
    manager.post("look-backs", grader=senior.user.name)
    grade(other)
    assert result(manager, study_id) == ("refer", "pressure")
    assert len(clinic.rows(FollowUp)) == 1


@embedded
def test_a_slip_during_a_look_back_leaves_the_result_standing(clinic, manager, senior):
    study_id = add_study(clinic, patient="7", visit_date=DAY)
    grade(senior)
    other = clinic.user("grader")
    manager.post("look-backs", grader=senior.user.name)
    enter(manager, study_id, right_pressure=31)
    assert result(manager, study_id) == ("refer", "pressure")
    enter(manager, study_id, right_pressure=13)
    assert result(manager, study_id) == ("no_refer", None)
    grade(other, "refer")
    assert result(manager, study_id) == ("refer", "glaucoma")


@embedded
def test_history_neither_refers_nor_hides_that_nobody_was_referred(clinic, admin):
    unphotographed(admin, "7", right_pressure=15)
    rows = b"file,patient_id,date,eye,iop\n%s,7,2024-04-01,R,30\n"
    admin.upload({"old.csv": rows % b"a.jpg", "a.jpg": fundus("R")}, purpose="history")
    clinic.analyse()
    assert (listed(admin, "unphotographed"), admin.get("visits/2")["raised"]) == (["7"], False)

    admin.upload({"new.csv": rows % b"b.jpg"})
    (row,) = admin.get("failsafe/no-file")["rows"]
    assert "referred nobody. That visit was uploaded as history" in row["detail"]
    assert not clinic.rows(FollowUp)


@embedded
def test_a_stale_form_overwrites_nothing(clinic, admin, manager):
    study_id = add_study(clinic, patient="7", visit_date=DAY)
    blank = '{"the right pressure": "blank", "the note": "blank"}'
    enter(admin, study_id, right_pressure=30)
    manager.submit(f"/studies/{study_id}/clinical", seen=blank, right_pressure="", note="Anxious.")
    assert (
        "out of date" in manager.submit(f"/studies/{study_id}/clinical", seen=blank, right_pressure="12").text
    )
    data = manager.get(f"studies/{study_id}/clinical")["data"]
    assert (data["right_pressure"], data["note"]) == (30, "Anxious.")


def test_a_manifest_brings_clinical_data_even_with_no_photograph(clinic, admin, senior):
    manifest = (
        b"file,patient_id,date,eye,IOP (mmHg),tonometer,VA,family history,sex,address,note\n"
        b'a.jpg,high,2024-03-01,R,"30,5",Goldmann,6/9,yes,F,"1 High St\nLeeds",\n'
        b"b.jpg,high,2024-03-01,L,18 mmHg,,06-Sep,,,,\n"
        b"c.jpg,slip,2024-03-01,R,180,,,,,,\n"
        b"lost.jpg,lost,2024-03-01,R,28,,,,,,\n"
        b"later.jpg,later,2024-03-01,R,15,,,,,,\n"
        b"lost2.jpg,undated,,R,35,,,,,,\n"
        b"d.jpg,eyeless,2024-03-01,,27,,,,,,\n"
    )
    files = {
        f"{name}.jpg": fundus(eye, at) for at, (name, eye) in enumerate(zip("abcd", "RLRL", strict=True))
    }
    receipt = admin.receipt(admin.upload({"manifest.csv": manifest} | files))
    clinic.analyse()
    assert "06-Sep, was not understood" in receipt["b.jpg"]["reason"]
    assert (receipt["c.jpg"]["status"], "180" in receipt["c.jpg"]["reason"]) == ("held", True)
    high = study_of(clinic, "high")
    data = Clinical(**admin.get(f"studies/{high}/clinical")["data"])
    assert data.stated() | {"note": None} == {
        **{"right_pressure": 30.5, "right_method": "applanation", "right_acuity": "6/9", "left_pressure": 18},
        **{"family_history": True, "note": None},
    }
    (patient,) = clinic.rows(Patient, identifier="high")
    assert (patient.sex, patient.address) == ("F", "1 High St\nLeeds")
    assert admin.get(f"studies/{study_of(clinic, 'eyeless')}/clinical")["raised"]

    lost = study_of(clinic, "lost")
    assert (result(admin, lost), listed(admin, "referrals")) == (("refer", "pressure"), ["lost"])
    for path in (f"/studies/{lost}", f"/studies/{lost}/report.pdf", "/studies", "/reports", "/failsafe"):
        assert admin.browser.get(path).status_code == 200
    assert not clinic.rows(Patient, identifier="later")
    with clinic.database.read() as db:
        part = research.part_of(db, [research.PlannedVisit(lost, 1, 1, 2024, None, 1)], [])
    (row,) = csv.DictReader([research.HEADER, *part.decode().splitlines()])
    assert (row["eye"], row["status"], row["pressure"], row["dilated"]) == (
        "R",
        "not_photographed",
        "28.0",
        "",
    )
    assert "35 mmHg has referred nobody" in str(admin.get("failsafe/no-file"))

    enter(admin, high, right_pressure=20.5)
    admin.upload({"manifest.csv": manifest} | files)
    assert admin.get(f"studies/{high}/clinical")["data"]["right_pressure"] == 20.5


@embedded
def test_a_held_files_pressure_comes_and_goes_with_it(clinic, admin):
    manifest = b"file,patient_id,date,eye,iop\na.jpg,7,2024-02-31,R,31\n"
    (line,) = [
        one
        for one in admin.receipt(admin.upload({"manifest.csv": manifest, "a.jpg": fundus("R")})).values()
        if one["waits"]
    ]
    assert "31 mmHg" in line["reason"]
    admin.post(f"held/{line['id']}/accept", patient_id="7", visit_date=str(DAY))
    assert [one.right_pressure for one in clinic.rows(Examination)] == [31]
    undo_last(admin)
    assert not clinic.rows(Examination)


@pytest.mark.parametrize("goes", [True, False])
def test_a_move_asks_whose_the_pressure_is(clinic, admin, senior, goes):
    wrong = add_study(clinic, patient="wrong", visit_date=DAY)
    enter(admin, wrong, right_pressure=30)
    grade(senior)
    place = {"patient_id": "right", "visit_date": str(DAY)}
    admin.post("photographs/1/move", **place)
    right = study_of(clinic, "right")
    assert listed(admin, "referrals") == ["wrong"]
    assert admin.api("POST", "photographs/2/move", json=place).json["code"] == "whose_clinical_data"
    assert "Right 30 mmHg" in admin.submit("/photographs/2/move", **place).text
    admin.post("photographs/2/move", **place, with_clinical=goes)
    assert listed(admin, "referrals") == ["right" if goes else "wrong"]
    assert admin.get(f"studies/{right}/clinical")["raised"] == goes
    undo_last(admin)
    assert listed(admin, "referrals") == ["wrong"]
    assert [one.study_id for one in clinic.rows(Examination)] == [wrong]
    assert (result(admin, wrong), result(admin, right)) == (("refer", "pressure"), (None, None))


@pytest.mark.parametrize(("photographed", "day"), [(True, DAY), (False, DAY), (False, DAY - timedelta(400))])
def test_a_merge_and_its_undoing_keep_each_pressure_with_its_patient(
    clinic, admin, senior, photographed, day
):
    kept = add_study(clinic, patient="kept", visit_date=DAY)
    enter(admin, kept, right_pressure=15)
    grade(senior)
    if photographed:
        other = add_study(clinic, patient="other", visit_date=day)
        enter(admin, other, right_pressure=29)
        grade(senior)
    else:
        other = unphotographed(admin, "other", day, right_pressure=29)
    (patient,) = clinic.rows(Patient, identifier="other")
    admin.post(f"patients/{patient.id}", address="2 Low St")
    admin.post(f"patients/{patient.id}/merge", into_patient_id="kept")
    assert listed(admin, "referrals") == ["kept"]
    assert clinic.rows(Patient, identifier="kept")[0].address == "2 Low St"
    enter(admin, kept if day == DAY else other, note="After the merge.")
    undo_last(admin)
    assert listed(admin, "referrals") == ["other"]
    assert clinic.rows(Patient, identifier="kept")[0].address is None
    pressures = [admin.get(f"studies/{one}/clinical")["data"]["right_pressure"] for one in (kept, other)]
    assert (pressures, result(admin, other)) == ([15, 29], ("refer", "pressure"))
    assert result(admin, kept)[0] != "refer"


@embedded
def test_a_retakes_pressure_joins_the_study_without_replacing_its_own(clinic, admin, senior):
    first = add_study(clinic, None, patient="7", visit_date=DAY)
    enter(admin, first, right_pressure=20)
    grade(senior, None)
    (patient,) = clinic.rows(Patient)
    again = admin.post("visits", patient_id="7", patient_number=patient.id, visit_date="2024-03-10")["id"]
    admin.api("POST", f"visits/{again}/slots/R", data=fundus("R"))
    enter(admin, again, right_pressure=26)
    admin.post(f"visits/{again}/finish")
    clinic.analyse()
    enter(admin, again, right_pressure=27)
    days = admin.get(f"studies/{first}/clinical")["days"]
    assert [(one["taken_on"], one["data"]["right_pressure"]) for one in days] == [
        (None, 20),
        ("2024-03-10", 27),
    ]
    assert result(admin, first) == ("refer", "pressure")
    assert [one["eye"] for one in admin.get(f"visits/{again}")["photographs"]] == ["R"]


def test_a_visit_with_no_photograph_is_listed_and_can_be_erased(clinic, admin, senior):
    usual = unphotographed(admin, "usual", right_pressure=15, note="Would not sit.")
    raised = unphotographed(admin, "raised", right_pressure=30)
    assert (listed(admin, "unphotographed"), listed(admin, "referrals")) == (["usual"], ["raised"])
    assert take(senior) is None
    clinic.set(Examination, created_at=now() - timedelta(hours=2))
    enter(admin, raised, right_pressure=None)
    assert listed(admin, "corrected-pressures") == ["raised"]
    senior.submit(f"/studies/{raised}/clinical/withdrawal", reason="Another patient's.")
    assert listed(admin, "referrals") == []
    for patient in clinic.rows(Patient):
        admin.post(f"patients/{patient.id}/erase", patient_id=patient.identifier)
    assert not clinic.rows(Examination)
    enter(admin, usual, 404, note="Too late.")


@pytest.mark.parametrize(
    ("columns", "cells", "extras", "held"),
    [
        ("IOP (R);IOP (L)", "24;9,5", {"iop_right": 24, "iop_left": 9.5}, False),
        ("IOP OD (mmHg);VF", "21.0;Outside normal limits", {"iop_right": 21, "field": "abnormal"}, False),
        ("iop_right;iop_left", "\uff12\uff16.\uff15;2.65E+01", {"iop_right": 26.5, "iop_left": 26.5}, False),
        ("iop;dilated", "0;N", {"dilated": False, "unread": 1}, False),
        ("iop;note", "declined;", {"unread": 1}, False),
        ("iop;note", "21/28;", {"unread": 1}, True),
        ("iop;note", ">50;", {"unread": 1}, True),
        ("iop;note", "HI;", {"unread": 1}, True),
    ],
)
def test_clinical_columns_are_read_or_questioned(columns, cells, extras, held):
    (row,) = read_manifest(f"file;patient_id;{columns}\na.jpg;7;{cells}\n".encode(), None).rows
    assert {name: len(value) if name == "unread" else value for name, value in row.extras.items()} == extras
    assert bool(row.fault) == held


def test_acuities_as_clinics_write_them_are_not_questioned():
    for acuity in (
        "6/9",
        "6/7.5-2",
        "20/400",
        "3/60",
        "0.18",
        "-0,1",
        "logMAR 1.0",
        "85",
        "CF 1m",
        "npl",
        "6/6 ph",
    ):
        assert not doubts_about(Clinical(right_acuity=acuity)), acuity
    for acuity in ("69/", "6/1", "60/6", "06-Sep", "6/9/2024", "612", "good"):
        assert doubts_about(Clinical(right_acuity=acuity)), acuity
