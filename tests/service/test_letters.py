"""Result letters: who is owed one, how they are printed and sent, and what they say."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from PIL import Image

from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.follow_up import look_backs
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient
from rimscreen.reports.letters import writing
from rimscreen.reports.letters.passages import KINDS, PASSAGES
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import add_study, eyes, grade
from tests.service.reporting import fonts_in, pdf_of, words_in

DAY = date(2024, 3, 1)
HOME = {"address": "1 Mill Lane\nLeeds", "doctor": "The Mill Practice", "doctor_address": "2 High Street"}


def screened(clinic, senior, patient, right="no_refer", day=DAY, **more):
    study_id = add_study(clinic, patient=patient, visit_date=day)
    grade(senior, right, **more)
    return study_id


def describe(clinic, identifier, **details):
    (patient,) = clinic.rows(Patient, identifier=identifier)
    with clinic.database.write() as db:
        for name, value in details.items():
            setattr(db.get_one(Patient, patient.id), name, value)


def waiting(manager):
    return [(row["patient_id"], row["detail"]) for row in manager.get("failsafe/letters")["rows"]]


def story(clinic, study_id):
    return [(one.kind, one.state) for one in clinic.rows(Letter, study_id=study_id) if one.state != "dropped"]


def read(person, path):
    return words_in(pdf_of(person.api("GET", path)))


def post_all(manager):
    number = manager.post("mailings")["id"]
    words = read(manager, f"mailings/{number}.pdf")
    manager.post(f"mailings/{number}", step="sent")
    return words


def amend(senior, study_id, right, **more):
    senior.post(f"studies/{study_id}/amendments", eyes=eyes(right), reason="Looked again", **more)


def test_a_letter_waits_until_it_is_sent_is_kept_and_is_owed_again_when_amended(
    clinic, manager, senior, monkeypatch
):
    monkeypatch.setattr(writing, "SHEETS_AT_ONCE", 2)
    study_id = add_study(clinic, patient="A", visit_date=DAY)
    assert manager.api("GET", f"studies/{study_id}/letter.pdf").json["code"] == "no_outcome"
    grade(senior)
    describe(clinic, "A", name="Ann Quill", **HOME)
    screened(clinic, senior, "B", "refer")
    assert "no sign of glaucoma" in read(senior, f"studies/{study_id}/letter.pdf")
    assert waiting(manager) == [("A", None), ("B", None)]

    Form(manager, "/letters", "/mailings").send_at_once(2, site="main")
    manager.post("mailings/1", step="put_back")
    with ThreadPoolExecutor(2) as pool:
        twice = list(pool.map(manager.post, ["mailings"] * 2))
    assert [(one["id"], one["count"]) for one in twice] == [(2, 2)] * 2
    for _ in range(2):  # the printer jammed
        pages = [words_in([page]) for page in pdf_of(manager.api("GET", "mailings/2.pdf"))]
    assert len(pages) == 3 and "referring you" in pages[2] and "Dear patient" in pages[2]
    assert all(one in pages[0] for one in ("Dear Ann Quill", "1 Mill Lane", "1 March 2024"))
    assert all(one in pages[1] for one in ("The Mill Practice", "Left eye: no sign of glaucoma", "Id: A"))
    assert [detail for _, detail in waiting(manager)] == [
        "Printed in mailing 2, but not yet marked as sent."
    ] * 2

    manager.post("mailings/2", step="put_back")
    assert manager.api("POST", "mailings/2", json={"step": "sent"}).status_code == 409
    post_all(manager)
    manager.post("mailings/3", step="sent")
    assert manager.api("POST", "mailings/3", json={"step": "put_back"}).status_code == 409
    assert waiting(manager) == [] and manager.api("POST", "mailings", json={}).json["code"] == "no_letters"

    describe(clinic, "A", address="9 New Road")
    amend(senior, study_id, "refer")
    assert story(clinic, study_id) == [("no_refer", "sent"), ("refer_glaucoma", "owed")]
    words = post_all(manager)
    assert "replaces" in words and "9 New Road" in words
    kept = read(manager, "letters/1.pdf")
    assert "1 Mill Lane" in kept and "no sign of glaucoma" in kept and "Do not post" in kept
    assert "Quill" not in read(manager, "mailings/3.pdf")
    amend(senior, study_id, "no_refer")
    assert "withdrawn the referral" in read(manager, f"studies/{study_id}/letter.pdf")

    clinic.user("admin").post("patients/1/erase", patient_id="A")
    assert [one.content for one in clinic.rows(Letter, study_id=study_id)] == [None] * 3
    assert manager.api("GET", "letters/1.pdf").status_code == 404


@embedded
def test_what_changes_between_printing_and_posting_is_left_out(clinic, manager, senior):
    amended, dead, told, _ = (screened(clinic, senior, name) for name in ("AA1", "BB2", "CC3", "DD4"))
    manager.post(f"letters/{told}", step="told")
    assert manager.post("mailings")["count"] == 3
    amend(senior, amended, "refer")
    note = manager.post("patients/2/recall", circumstance="died")
    words = read(manager, "mailings/1.pdf")
    assert "DD4" in words and "AA1" not in words and "BB2" not in words
    assert "2 letters have been left out" in manager.page("/mailings/1")
    assert manager.api("GET", f"studies/{dead}/letter.pdf").json["code"] == "died"

    manager.post("mailings/1", step="sent")
    assert waiting(manager) == [("AA1", None)]
    manager.post(f"letters/{amended}", step="put_back")  # it was taken out of the pile
    assert "replaces" not in post_all(manager)
    manager.post(f"patients/2/recall/{note['id']}/undo")
    manager.post(f"letters/{told}", step="again")
    assert manager.api("POST", f"letters/{told}", json={"step": "again"}).status_code == 409
    assert waiting(manager) == [("BB2", None), ("CC3", None)]


@embedded
def test_no_all_clear_goes_out_while_it_may_change(clinic, admin, manager, senior):
    flagged = screened(clinic, senior, "A", note="A pale patch")
    assert waiting(manager) == [("A", "Held until a senior has settled a finding.")]
    assert "Draft" in read(manager, f"studies/{flagged}/letter.pdf")
    assert manager.api("POST", "mailings", json={}).status_code == 409
    senior.post("flags/1/settle", action="Refer", refer="urgent")
    words = post_all(manager)
    assert "something else" in words and "is urgent" in words

    later = screened(clinic, senior, "A", day=zone.today())
    words = read(manager, f"studies/{later}/letter.pdf")
    assert "still stands" in words and f"around {zone.today():%B} {zone.today().year + 2}" in words
    second = clinic.user("senior", name="second")
    admin.post("look-backs", grader=senior.user.name)
    look_backs.feed(clinic.database, seconds=60)
    assert waiting(manager) == [("A", "Held until the study has been graded again.")]
    assert second.api("GET", f"studies/{later}/letter.pdf").status_code == 409
    grade(second), grade(second)
    assert story(clinic, flagged) == [("refer_other_disease", "sent")]
    assert waiting(manager) == [("A", None)]


def test_after_a_move_one_person_is_owed_the_result_and_the_other_a_correction(clinic, manager, senior):
    wrong = screened(clinic, senior, "WRONG", "refer")
    post_all(manager)
    for number in (1, 2):
        manager.post(f"photographs/{number}/move", patient_id="RIGHT", visit_date=str(DAY))
    assert story(clinic, wrong) == [("refer_glaucoma", "sent"), ("withdrawn", "owed")]
    manager.post("mailings")
    pages = [words_in([page]) for page in pdf_of(manager.api("GET", "mailings/2.pdf"))]
    assert sorted(("WRONG" in one, "correction" in one, "referring you" in one) for one in pages) == [
        (False, False, True),
        (True, True, False),
    ]


@embedded
def test_a_merge_or_a_new_date_takes_nothing_back_but_an_undone_merge_does(clinic, manager, senior):
    told = screened(clinic, senior, "A")
    post_all(manager)
    untold = screened(clinic, senior, "A", "refer", day=date(2025, 1, 1))
    screened(clinic, senior, "B", day=date(2023, 1, 1))
    manager.post("patients/1/merge", into_patient_id="B")
    assert "Your number: A" not in post_all(manager)
    manager.post("changes/1/undo")
    assert story(clinic, told) == [("no_refer", "sent")]
    assert story(clinic, untold) == [("refer_glaucoma", "owed")]
    assert sorted((name, bool(detail)) for name, detail in waiting(manager)) == [("A", False), ("B", True)]
    post_all(manager)

    for number in (1, 2):
        manager.post(f"photographs/{number}/move", patient_id="A", visit_date="2024-03-02")
    grade(senior)
    words = post_all(manager)
    assert "2 March 2024" in words and "replaces" in words
    assert len(clinic.rows(Letter, kind="withdrawn", state="sent")) == 1


@embedded
def test_edited_and_translated_words_stay_text_in_every_script(clinic, admin, senior):
    study_id = screened(clinic, senior, "12-34")
    path, markup = f"studies/{study_id}/letter.pdf", '#panic("x") *b* <i> $1 \\u{41 // =no'
    describe(clinic, "12-34", name="{due} #x")
    admin.post("letterhead", name="North #Vale Eyes", contact="Tel 0100\n\nThe Street")
    Image.new("RGB", (900, 200), "navy").save(logo := io.BytesIO(), "JPEG")
    assert admin.api("POST", "letterhead/logo", data=logo.getvalue()).json["has_logo"]
    assert admin.api("POST", "letterhead/logo", data=b"<svg/>").status_code == 400
    admin.post("wording", passages={"no_refer": f"Fine\r\n\r\n{markup} {{visit_date}}"})
    words = read(admin, path)
    assert all(
        one in words for one in (f"{markup} 1 March 2024", "Dear {due} #x,", "North #Vale Eyes", "Tel 0100")
    )
    for bad in (
        {"passages": {"closing": "{nom}"}},
        {"passages": {"x": ""}},
        {"passages": {}, "language": "?"},
    ):
        assert admin.api("POST", "wording", json=bad).status_code == 400

    for typed, name, text, font in [
        ("ar-EG", "Arabic", "لم نجد أي علامة {patient_id}", "NotoSansArabic-Regular"),
        ("हिन्दी", "hi", "कोई लक्षण नहीं मिला", "NotoSansDevanagari-Regular"),
        ("Mandarin", "chinese", "未发现青光眼", "DroidSansFallback"),
    ]:
        describe(clinic, "12-34", language=typed, name=None)
        admin.post("wording", language=name, passages={"no_refer": text})
        assert "Yours sincerely" in read(admin, path)  # never half of each
        admin.post("wording", language=name, passages=dict.fromkeys(PASSAGES, text))
        answer = admin.api("GET", path)
        assert font in fonts_in(answer.data) and "Yours sincerely" not in words_in(pdf_of(answer))
    assert "Dear doctor" in read(admin, f"{path}?to=doctor")

    admin.post("wording", passages={"no_refer": ""})
    assert [one["name"] for one in admin.get("wording?language=ar")["passages"] if one["outdated"]] == [
        "no_refer"
    ]
    specimens = pdf_of(admin.submit("/wording/preview", language="en", closing="Unsaved"))
    assert len(specimens) == 2 * len(KINDS) == words_in(specimens).count("Unsaved")
    assert "{" not in words_in(specimens) and "Unsaved" not in admin.page("/wording")


@embedded
def test_the_referral_has_the_letterhead_full_names_and_the_next_step(clinic, admin, senior):
    admin.post("letterhead", name="North Vale Eyes", contact="Tel 0100")
    clinic.set(User, full_name="Sam Reader")
    referred, early = screened(clinic, senior, "A", "refer"), screened(clinic, senior, "B", review_months=6)
    words = read(admin, f"studies/{referred}/report.pdf")
    assert all(one in words for one in ("North Vale Eyes", "Tel 0100", "by Sam Reader", "see this patient"))
    assert "Next step. Early review, due on 1 Sep 2024" in read(admin, f"studies/{early}/report.pdf")


@embedded
@pytest.mark.parametrize("role", ["manager", "senior"])
def test_only_a_manager_of_the_site_reaches_its_letters(clinic, manager, senior, role):
    screened(clinic, senior, "A")
    manager.submit("/mailings", site="main")
    other = clinic.user(role, "north" if role == "manager" else "main", "other")
    calls = [
        ("GET", "mailings/1"),
        ("GET", "mailings/1.pdf"),
        ("GET", "letters/1.pdf"),
        ("GET", "patients/1/recall"),
    ]
    for method, path in [*calls, ("POST", "mailings/1"), ("POST", "letters/1")]:
        answer = other.api(method, path, json={"step": "put_back"} if method == "POST" else None)
        assert answer.status_code == (404 if role == "manager" else 403), path
