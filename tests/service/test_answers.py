"""The hospital's answer: by hand and from a sheet, through merges, and in reports and exports."""

import io
from datetime import date, timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from rimscreen.audit.tables import Event
from rimscreen.core.problems import Problem
from rimscreen.follow_up.answer_sheets import read_answers
from rimscreen.records.tables.follow_up import Diagnosis, FollowUp, FollowUpStep
from rimscreen.records.tables.patients import Patient
from rimscreen.reports.statistics import wilson
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import add_study, eyes, grade
from tests.service.reporting import by_name, pdf_of, rows_in, table, words_in
from tests.service.test_carrying import merge, move, referral, undo
from tests.service.test_failsafe import DAY, listed, step, visit
from tests.service.test_referrals import followed_up

HEADER = "patient_id,attended_on,right,left"


def on(days):
    return str(DAY + timedelta(days=days))


def sent(clinic, senior, patient, days=0, **more):
    study_id = visit(clinic, senior, "refer", days, patient=patient, **more)
    assert step(senior, study_id, "referral", "sent", day=on(days + 1)) == 204
    return study_id


def diagnosed(person, study_id):
    answer = person.get(f"studies/{study_id}/follow-up")["answer"]
    return answer and answer["diagnoses"]


def send(person, path, *rows):
    answer = person.api("POST", path, data="\n".join(rows).encode())
    assert answer.status_code == 200, answer.json
    return answer.json


@embedded
def test_a_diagnosis_is_recorded_corrected_and_taken_back_with_its_attendance(clinic, senior, manager):
    sent(clinic, senior, "P1")
    assert manager.api("POST", "studies/1/diagnoses", json={"right": "normal"}).status_code == 409
    assert step(manager, 1, "referral", "closed", reason="died", right="normal") == 400
    Form(manager, "/failsafe/sent", "/studies/1/referral").send(step="attended", day=on(30), right="suspect")
    assert diagnosed(manager, 1) == {"R": "suspect"}

    first, second = (Form(manager, "/studies/1", "/studies/1/diagnoses") for _ in range(2))
    page = first.send(right="glaucoma", left="normal").text
    assert "Glaucoma suspect, recorded by manager-main" in page
    assert "out of date" in second.send(right="normal", left="").text
    manager.post("studies/1/diagnoses", left=None)
    assert diagnosed(senior, 1) == {"R": "glaucoma"}

    step(manager, 1, "referral", "reopened")
    assert (diagnosed(manager, 1), listed(manager)["sent"]) == (None, [1])
    step(manager, 1, "referral", "attended")
    assert diagnosed(manager, 1) == {}
    assert [row["patient_id"] for row in manager.get("answers/awaited")["rows"]] == ["P1"]
    assert "Add diagnoses" in manager.page("/failsafe/answers")


@embedded
def test_nobody_who_may_grade_a_study_again_learns_its_diagnosis(clinic, admin, senior, manager):
    sent(clinic, senior, "P1")
    step(manager, 1, "referral", "attended", day=on(9), right="ocular_hypertension")
    other = clinic.user("senior", name="other")
    manager.post("look-backs", grader=senior.user.name)
    for person in (other, admin):
        assert diagnosed(person, 1) is None
        assert "Ocular hypertension" not in person.page("/studies/1")
        assert person.api("POST", "studies/1/diagnoses", json={"right": "normal"}).status_code == 409
    assert "hypertension" not in str(send(admin, "answers/preview", HEADER, f"P1,{on(9)},normal,"))
    assert diagnosed(manager, 1) == {"R": "ocular_hypertension"}
    grade(other, "refer")
    assert diagnosed(other, 1) == {"R": "ocular_hypertension"}


def test_a_sheet_is_previewed_and_recorded_once_and_guesses_nothing(clinic, admin, senior, manager):
    for patient in ("A 1", "twice", "born", "shut", "torn", "hand", "absent"):
        sent(clinic, senior, patient)
    second = sent(clinic, senior, "twice", 100)
    admin.post("patients/3", birth_date="1950-02-03")
    step(manager, 4, "referral", "closed", reason="no_show")
    step(manager, 6, "referral", "attended", day=on(40), right="suspect")
    expected = {
        f"a1,{on(20)},POAG,NAD,": ("new", ""),
        f"a1,{on(20)},glaucoma,,": ("known", ""),
        f"twice,{on(120)},normal,normal,": ("refused", "1 Mar 2024 and 9 Jun 2024"),
        f"born,{on(20)},normal,normal,1950-03-02": ("refused", "another birth date"),
        "born,04/03/2024,normal,normal,": ("refused", "day first or month first"),
        f"born,{on(0)},normal,normal,": ("refused", "was sent on 2 Mar 2024"),
        f"shut,{on(20)},normal,normal,": ("refused", "was closed"),
        f"torn,{on(20)},normal,normal,": ("refused", "Another row"),
        f"torn,{on(21)},OHT,normal,": ("refused", "Another row"),
        f"hand,{on(38)},glaucoma,,": ("refused", "recorded as glaucoma suspect"),
        f"hand,{on(38)},suspect,cataract,": ("new", "stays on 10 Apr 2024"),
        f"absent,{on(20)},,,": ("refused", "nothing shows that the patient came"),
        f"absent,{on(20)},DNA,DNA,": ("refused", "none of these"),
        f"absent,{on(20)},?glaucoma,normal,": ("refused", "none of these"),
        f"nobody,{on(20)},normal,normal,": ("refused", "No patient"),
    }
    sheet = [f"{HEADER},DOB", *expected]
    preview = send(manager, "answers/preview", *sheet)
    for line, (row, (status, reason)) in zip(preview["lines"], expected.items(), strict=True):
        assert line["status"] == status and reason in (line["reason"] or ""), (row, line)
    assert diagnosed(manager, 1) is None
    assert {
        line["study_id"] for line in send(clinic.user("manager", "north"), "answers", *sheet)["lines"]
    } == {None}
    assert manager.api("POST", "answers?digest=old", data="\n".join(sheet)).json["code"] == "stale_page"

    assert send(manager, f"answers?digest={preview['digest']}", *sheet)["lines"] == preview["lines"]
    assert diagnosed(manager, 1) == {"R": "glaucoma", "L": "normal"}
    assert diagnosed(manager, 6) == {"R": "suspect", "L": "other_disease"}
    manager.post("studies/1/diagnoses", right="normal")
    kept = [len(clinic.rows(one)) for one in (Diagnosis, FollowUpStep)]
    assert send(manager, "answers", *sheet)["counts"]["new"] == 0
    assert [len(clinic.rows(one)) for one in (Diagnosis, FollowUpStep)] == kept
    assert sorted(listed(manager)["sent"]) == [2, 3, 5, 7, second]
    assert "glaucoma" not in str([one.details for one in clinic.rows(Event, kind="diagnosis_recorded")])

    # The list's own CSV, filled in, tells a patient's two referrals apart.
    header, *rows = rows_in(manager.api("GET", "failsafe/sent/rows.csv"))
    (row,) = (one for one in rows if one[header.index("study_id")] == str(second))
    filled = [",".join([*header, "Date seen", "RE", "LE"]), ",".join([*row, on(120), "normal", "normal"])]
    assert send(manager, "answers", *filled)["lines"][0]["study_id"] == second
    assert 2 in listed(manager)["sent"] and second not in listed(manager)["sent"]


@embedded
def test_one_id_in_two_registers_is_named_until_the_row_tells_them_apart(clinic, admin, senior):
    sent(clinic, senior, "7")
    clinic.user("uploader", "north")
    with clinic.database.write() as db:
        db.add(Patient(site_id=2, identifier="7"))
    rows = [f"7,{on(9)},normal,normal,{site}" for site in ("Royal Infirmary", "north", "Main")]
    lines = send(admin, "answers/preview", f"{HEADER},site", *rows)["lines"]
    assert [(line["reason"] or "new")[:10] for line in lines] == ["More than ", "No patient", "new"]


def test_sheets_as_hospitals_write_them():
    def read(data, order="day_first"):
        return [
            (row.patient_id, row.attended_on, row.fault or row.diagnosed) for row in read_answers(data, order)
        ]

    day, both = date(2024, 4, 3), {"R": "glaucoma", "L": "suspect"}
    wide = "Clinic outcomes;;;\nMRN;Date seen;Diagnosis (right);Left eye\n"
    wide += "'007;3/4/2024;Glaucoma;Glaucoma (suspect)\n"
    assert read(wide.encode("utf-16")) == [("007", day, both)]
    assert read(b"Patient ID,Date,Eye,Diagnosis\n1,3 Apr 2024,OU,H40.1\n2,3 Apr 2024,OS,normal") == [
        ("1", day, {"R": "glaucoma", "L": "glaucoma"}),
        ("2", day, {"L": "normal"}),
    ]
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in (HEADER.split(","), [12, day, "glaucoma", "suspect"]):
        book.active.append(row)
    book.save(out)
    assert read(out.getvalue(), None) == [("12", day, both)]
    for text, message in {
        "patient_id,visit_date,right,left\n1,2024-04-03,normal,normal": "no column attended_on",
        "patient_id,date,diagnosis\n1,2024-04-03,normal": "right and left, or eye and diagnosis",
        f"{HEADER},right diagnosis\n1,2024-04-03,normal,normal,normal": "two columns",
        f"{HEADER}\n1,03/04/2024,normal,normal\n2,03/31/2024,normal,normal": "in doubt",
        HEADER: "no rows",
        "file,eye\na.jpg,R": "no header row",
    }.items():
        with pytest.raises(Problem, match=message):
            read(text.encode())


@embedded
def test_an_urgent_referral_is_chased_after_two_weeks_whenever_it_became_urgent(clinic, senior, manager):
    sent(clinic, senior, "routine"), sent(clinic, senior, "urgent", urgent=True, note="Very thin")
    due = {row["patient_id"]: row["due_at"][:10] for row in manager.get("failsafe/sent")["rows"]}
    assert due == {"routine": on(91), "urgent": on(15)}
    merge(manager, 2, "routine")
    assert [row["due_at"][:10] for row in manager.get("failsafe/sent")["rows"]] == [on(15)]


@embedded
@pytest.mark.parametrize(
    "states",
    [("sent", "open"), ("open", "sent"), ("sent", "sent"), ("attended", "sent"), ("sent", "attended")],
)
def test_each_referral_is_as_it_was_after_a_same_day_merge_is_undone(clinic, senior, manager, states):
    for study_id, state in enumerate(states, 1):
        visit(clinic, senior, "refer", patient=f"P{study_id}")
        if state != "open":
            step(manager, study_id, "referral", "sent", day=on(study_id), destination=f"Clinic {study_id}")
        if state == "attended":
            step(manager, study_id, "referral", "attended", right="glaucoma")

    def standing():
        each = [(manager.get(f"studies/{one}")["referral"], diagnosed(manager, one)) for one in (1, 2)]
        return each, followed_up(manager), manager.get("failsafe/sent")["rows"]

    before = standing()
    change = merge(manager, 1, "P2")
    assert diagnosed(manager, 2) == ({"R": "glaucoma"} if "attended" in states else None)
    undo(manager, change)
    assert standing() == before
    assert [(one.id, one.study_id) for one in clinic.rows(FollowUp, ended_at=None)] == [(1, 1), (2, 2)]


def test_a_diagnosis_stays_with_the_person_whom_the_hospital_saw(clinic, senior, manager):
    sent(clinic, senior, "seen")
    step(manager, 1, "referral", "attended", right="normal")
    changes = [move(manager, 1, "other"), move(manager, 2, "other")]
    assert (referral(manager, 2), diagnosed(manager, 2)) == (("glaucoma", "open"), None)
    for change in reversed(changes):
        undo(manager, change)
    assert (referral(manager, 1), diagnosed(manager, 1)) == (("glaucoma", "attended"), {"R": "normal"})
    assert followed_up(manager) == {}

    add_study(clinic, patient="kept", visit_date=DAY + timedelta(days=400))
    change = merge(manager, 1, "kept")
    manager.post("studies/1/diagnoses", right="glaucoma", left="glaucoma")
    undo(manager, change)
    assert diagnosed(manager, 1) == {"R": "normal"}


def test_reports_and_the_export_give_what_the_hospital_found(clinic, admin, senior):
    cases = [  # the model's score and the diagnosis of the right eye, which graders referred
        ("high", "glaucoma", 10),
        ("high", "suspect", 20),
        ("low", "normal", 30),
        ("low", "glaucoma", 40),
        ("high", None, 50),
    ]
    for number, (score, condition, days) in enumerate(cases, 1):
        add_study(clinic, right=score, patient=f"P{number}", visit_date=DAY)
        grade(senior, "refer")
        step(admin, number, "referral", "sent", day=on(1))
        left = condition and ("normal" if number > 1 else "not_examined")
        step(admin, number, "referral", "attended", day=on(1 + days), right=condition, left=left)
    sent(clinic, senior, "waits"), visit(clinic, senior, "refer", patient="unsent")
    visit(clinic, senior, "no_refer", patient="well")
    senior.post("studies/3/amendments", eyes=eyes(), reason="The hospital found nothing")

    header, *rows = rows_in(admin.api("GET", f"exports/{admin.post('exports')['id']}.csv"))
    right = [row[header.index("diagnosis")] for row in rows if row[header.index("eye")] == "R"]
    assert sorted(filter(None, right)) == ["glaucoma", "glaucoma", "normal", "suspect"]
    admin.post("patients/1/erase", patient_id="P1")  # who still counts
    assert admin.api("POST", "studies/1/diagnoses", json={"right": "normal"}).status_code == 404

    report = admin.get("reports/programme")
    everyone = by_name(report, "attendance")["All referrals"]
    assert [everyone[key] for key in ("referred", "sent", "attended", "median_days")] == [7, 6, 5, 30]
    found = {name: row["studies"] for name, row in by_name(report, "diagnoses").items() if row["studies"]}
    assert found == {"Glaucoma": 2, "Glaucoma suspect": 1, "Normal": 1, "All with a diagnosis": 4}
    assert [(row["screened"], row["cases"]) for row in table(report, "cases")] == [(8, 2)]
    values = table(report, "predictive_values")
    assert [(row["eyes"], row["cases"]) for row in values] == [(4, 2), (2, 1), (3, 0), (5, 1)]
    graders = values[0]["glaucoma"]
    assert (graders["low"], graders["high"]) == pytest.approx(wilson(0.5, 4))
    assert (values[0]["or_suspect"]["value"], graders["too_few"]) == (0.75, True)
    assert "Only the referred reach a hospital" in admin.page("/reports")
    assert "Only the referred reach a hospital" in words_in(pdf_of(admin.api("GET", "reports/programme.pdf")))
    assert ["Cases found"] in rows_in(admin.api("GET", "reports/programme.csv"))


@embedded
def test_a_manager_previews_a_sheet_and_records_it(clinic, senior, manager, installation, page):
    for patient in ("<b>1", "2"):
        sent(clinic, senior, patient)
    installation.serve("web")
    cookie = manager.browser.get_cookie("rimscreen")
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": installation.url}])
    page.goto(installation.url)
    page.get_by_role("link", name="Hospital's answers").click()
    sheet = f"{HEADER}\n<b>1,{on(9)},glaucoma,normal\n2,{on(9)},DNA,".encode()
    page.get_by_label("Spreadsheet, as").set_input_files(
        {"name": "answers.csv", "mimeType": "text/csv", "buffer": sheet}
    )
    expect(page.get_by_role("row", name="<b>1")).to_contain_text("To record")
    expect(page.get_by_role("row", name="DNA")).to_contain_text("Left out")
    assert diagnosed(manager, 1) is None
    page.get_by_role("button", name="Record 1 row").click()
    expect(page.get_by_role("status")).to_contain_text("1 row recorded, 1 row left out.")
    assert diagnosed(manager, 1) == {"R": "glaucoma", "L": "normal"}
