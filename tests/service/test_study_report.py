"""A study's one-page PDF."""

from datetime import date

import numpy as np
import pytest

from rimscreen.audit.tables import Event
from rimscreen.records.tables.patients import Patient
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, circle, eyes, grade, post, set_rules, take
from tests.service.photographs import blank, dicom, fundus
from tests.service.reporting import fonts_in, left_to_right, pdf_of, words_in

MEASURED = ("Vertical CDR", "risk score")


def printed(person, study_id=1):
    pdf = pdf_of(person.api("GET", f"studies/{study_id}/report.pdf"))
    assert len(pdf) == 1
    return words_in(pdf)


@pytest.fixture
def team(clinic, admin):
    """With one study waiting, which will be read twice."""
    team = Team(clinic)
    set_rules(clinic, sample_rate=1)
    admin.upload({f"{eye}.dcm": dicom(eye, PatientName="Quill", PatientBirthDate="19500607") for eye in "RL"})
    clinic.analyse()
    return team


def test_it_is_provisional_until_the_outcome_is_final(clinic, team):
    manager = clinic.user("manager")
    grade(team.first, {"grade": "refer", "findings": ["disc_haemorrhage"]}, note="Naevus.", urgent=True)
    early = printed(manager)
    assert "PROVISIONAL" in early and "urgent" in early and "suspect" not in early
    grade(team.second, "refer")

    answer = manager.browser.get("/studies/1/report.pdf")
    words = words_in(pdf_of(answer))
    vcdr = manager.get("studies/1")["eyes"]["R"][0]["assessment"]["profile"]["vcdr"]
    for expected in (
        *("Quill", "007", "7 Jun 1950", "1 Mar 2024", "Glaucoma suspect", "two graders agreed", "Naevus."),
        *("Disc haemorrhage", f"Vertical CDR {vcdr:.2f}", clinic.programme.bundle.version, "not a diagnosis"),
    ):
        assert expected in words
    assert "provisional" not in words.lower()
    assert answer.data.count(b"/DCTDecode") == words.count("Rim profile") == 2
    assert "Quill" not in str(pdf_of(answer).get_metadata_dict()) + str(answer.headers)
    assert [event.study_id for event in clinic.rows(Event, kind="study_report_printed")] == [1, 1]
    assert "/studies/1/report.pdf" in manager.page("/studies/1")


@embedded
def test_it_shows_a_grader_only_what_the_study_page_would(clinic, admin, team):
    grade(team.first, {"grade": "refer", "findings": ["laminar_dots"]}, note="Zebra", urgent=True)
    review = take(team.second)
    masked = printed(team.second)
    assert "hidden from a grader" in masked
    assert not any(word in masked for word in (*MEASURED, "Zebra", "Laminar", "urgent", "first", "Refer"))
    post(team.second, review, "impression", eyes=eyes())
    unmasked = printed(team.second)
    assert all(word in unmasked for word in MEASURED)
    assert not any(word in unmasked for word in ("Zebra", "Laminar", "urgent", "first", "Refer"))
    post(team.second, review, "release")

    printed(admin)
    assert take(admin) is None  # who has now seen the scores, and cannot grade blind
    for outsider, status in ((clinic.user("uploader"), 403), (clinic.user("manager", "north"), 404)):
        assert outsider.api("GET", "studies/1/report.pdf").status_code == status


@embedded
@pytest.mark.parametrize("turned", [False, True])
def test_a_graders_outlines_replace_the_models_and_lie_on_the_disc(clinic, admin, team, turned):
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes())
    photograph = team.first.get("studies/1")["eyes"]["R"][0]
    x, y = np.mean(photograph["outlines"]["disc"], axis=0).tolist()
    drawn = {"outlines": {"disc": circle(50, x, y), "cup": circle(44, x, y)}, "turned": turned}
    assert post(team.first, review, "corrections", photograph_id=photograph["id"], **drawn).status_code == 204
    grade(team.first, "refer")
    grade(team.second, "refer")
    pdf = pdf_of(admin.api("GET", "studies/1/report.pdf"))
    assert "Vertical CDR 0.88" in words_in(pdf) and "Redrawn by a grader" in words_in(pdf)

    pixels = np.asarray(pdf[0].render(scale=2).to_pil().convert("RGB"), float)[:, :595]
    rows, columns = np.nonzero(np.abs(pixels - (0x4D, 0xF0, 0xFF)).sum(axis=2) < 40)
    row, column, radius = int(rows.mean()), int(columns.mean()), np.ptp(columns) // 2
    green = pixels[row - radius // 2 : row + radius // 2, :, 1].mean(axis=0)
    inside, outside = green[column - radius // 2 : column + radius // 2], green[column + 18 * radius // 10]
    assert inside.mean() > outside + 15  # a disc is paler than the retina round it


@embedded
def test_a_referral_that_stands_is_printed_with_the_grades_that_made_it(clinic, admin, team):
    for person in (team.first, team.second):
        grade(person, {"grade": "refer", "findings": ["large_cup"]})
    admin.upload({"again.dcm": dicom("R", PatientName="Quill", InstanceNumber=2)})
    clinic.analyse()
    words = printed(admin)
    assert all(word in words for word in ("PROVISIONAL", "Glaucoma suspect", "Large cup"))
    for person in (team.first, team.second):
        grade(person)
    words = printed(admin)
    assert "earlier referral stands" in words and "Large cup" in words
    team.senior.post("studies/1/amendments", eyes=eyes(), reason="An artefact.")
    words = printed(admin)
    assert "No referral" in words and "An artefact." in words and "suspect" not in words


@embedded
def test_it_prints_whatever_a_study_lacks(clinic, admin):
    set_rules(clinic, name="single")
    admin.upload({"a_OD.jpg": blank(), "b_OS.jpg": fundus()}, patient_id="1", visit_date="2024-03-01")
    assert "not been analysed" in printed(admin)
    clinic.analyse()
    grade(clinic.user("grader"), {"grade": "ungradable", "reason": "exposure"})
    assert all(word in printed(admin) for word in ("Ungradable: exposure", "Not measured", "Name not given"))
    admin.upload({"c.jpg": fundus(number=1)})
    clinic.analyse()
    assert all(word in printed(admin, 2) for word in ("Unidentified", "No photograph"))


@embedded
def test_it_says_that_a_patient_who_is_ungradable_twice_is_referred(clinic, admin):
    set_rules(clinic, name="single")
    grader = clinic.user("grader")
    for month in (1, 6):
        add_study(clinic, patient="1", visit_date=date(2024, month, 1))
        grade(grader, "ungradable")
    assert "Referred" not in printed(admin, 1)
    assert "Referred: no gradable photographs" in printed(admin, 2)


@embedded
def test_names_print_as_written_in_fonts_that_are_embedded(clinic, admin, team):
    for name in ("=1+1", "<b>x & #y", "Жукова Їжак Әлия", "王小明 劉䶮", "Nguyễn Thị", "김민준 さくら"):
        clinic.set(Patient, name=name)
        assert name in printed(admin)
    for script, name in {"Arabic": "محمد", "Hebrew": "שרה", "Devanagari": "किरण", "Thai": "สมชาย"}.items():
        clinic.set(Patient, name=name)
        answer = admin.api("GET", "studies/1/report.pdf")
        assert f"NotoSans{script}-Regular" in fonts_in(answer.data) and "U+" not in words_in(pdf_of(answer))
    clinic.set(Patient, name="שרה Z כן", identifier="X-א")
    assert left_to_right(pdf_of(admin.api("GET", "studies/1/report.pdf")), "שרהZכןXא") == "ןכZהרשXא"


@embedded
def test_it_stays_on_one_page_however_much_was_typed(clinic, admin, team):
    for person in (team.first, team.second):
        grade(person, "refer", note="Wide " * 90)
    clinic.set(Patient, name="م" * 5000, identifier="W" * 5000)
    pdf = pdf_of(admin.api("GET", "studies/1/report.pdf"))
    page, (width, height) = pdf[0].get_textpage(), pdf[0].get_size()
    above_the_foot = " ".join(page.get_text_bounded(38, 50, width - 38, height).split())
    assert len(pdf) == 1 and all(part in above_the_foot for part in ("cut short", "Site", "not a diagnosis"))
