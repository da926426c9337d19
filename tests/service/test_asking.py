"""An act that is hard to undo is of what the page showed, or asks first."""

import pytest
from playwright.sync_api import expect

from rimscreen.records.tables.studies import Study
from rimscreen.reports.tables import IssuedReport
from tests.service.browsing import Form, log_in
from tests.service.clinic import embedded
from tests.service.grading import add_study, grade, set_rules
from tests.service.photographs import blank, fundus

DAY = "2024-03-01"


@pytest.fixture
def web(clinic, installation):
    installation.serve("web", "--processes", 1)
    return installation


@embedded
def test_a_report_is_issued_for_the_dates_typed_once_it_has_been_shown(clinic, admin, web, page):
    add_study(clinic)
    log_in(page, web, admin, "/reports")
    first, last = page.get_by_label("Visits from"), page.get_by_label("To", exact=True)
    issue = page.get_by_role("button", name="Issue this report")
    first.fill("2024-03-31")
    last.fill("2024-03-01")
    for button in (page.get_by_role("button", name="Show"), issue):
        with page.expect_navigation():
            button.click()
        expect(page.get_by_role("alert")).to_contain_text("31 Mar 2024, is after the last")
        expect(first).to_have_value("2024-03-31")
        expect(last).to_have_value("2024-03-01")

    first.fill("2024-02-01")
    issue.click()
    expect(page.get_by_role("status")).to_contain_text("Nothing is issued yet")
    assert clinic.rows(IssuedReport) == []

    issue.click()
    expect(page.get_by_role("status")).to_contain_text("The report is issued")
    assert [one.scope[0] for one in clinic.rows(IssuedReport)] == ["1 Feb 2024 to 1 Mar 2024"]


@embedded
def test_an_uploader_is_asked_before_an_eye_is_absent_and_can_take_it_back(clinic, web, page):
    uploader = clinic.user("uploader")
    uploader.upload({"a_R.jpg": fundus("R")}, patient_id="P7", visit_date=DAY)
    clinic.analyse()
    log_in(page, web, uploader, "/batches/1")

    page.get_by_role("button", name="The eye is absent").click()
    expect(page.get_by_role("heading", name="Is the left eye of patient P7 absent?")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator(":popover-open")).to_have_count(0)
    assert clinic.rows(Study)[0].absent_eye is None

    page.get_by_role("button", name="The eye is absent").click()
    page.get_by_role("button", name="Yes, it is absent").click()
    expect(page.get_by_role("region", name="Reported absent")).to_contain_text("P7")
    assert clinic.rows(Study)[0].absent_eye == "L"

    page.get_by_role("button", name="The eye is not absent").click()
    expect(page.get_by_role("region", name="Photograph again")).to_contain_text("P7")
    assert clinic.rows(Study)[0].absent_eye is None


def test_an_absent_eye_can_be_taken_back_after_a_grader_confirms_it(clinic, admin):
    set_rules(clinic, name="single")
    admin.upload({"a_R.jpg": fundus("R")}, patient_id="P7", visit_date=DAY)
    clinic.analyse()
    admin.post("studies/1/absent-eye", eye="L")
    grade(clinic.user("grader"), "no_refer", "absent")

    found = admin.get("batches/1/retakes")
    assert (found["retakes"], [one["eye"] for one in found["absent"]]) == ([], ["L"])
    assert "taken back" in Form(admin, "/batches/1", "/studies/1/absent-eye").send(eye="").text
    assert clinic.rows(Study)[0].absent_eye is None


def test_a_stale_page_does_not_replace_one_absent_eye_with_the_other(clinic, admin):
    admin.upload({"a_R.jpg": blank()}, patient_id="P7", visit_date=DAY)
    clinic.analyse()
    stale = Form(admin, "/batches/1", "/studies/1/absent-eye")
    admin.post("studies/1/absent-eye", eye="L")

    assert "the eye reported absent is now the left (it was neither)" in stale.send(eye="R").text
    assert clinic.rows(Study)[0].absent_eye == "L"


@embedded
def test_a_stale_page_does_not_move_a_photograph_back(clinic, admin):
    admin.upload({"a_R.jpg": fundus("R")}, patient_id="P7", visit_date=DAY)
    stale = Form(admin, "/studies/1", "/photographs/1/move")
    admin.post("photographs/1/move", patient_id="P7", visit_date="2023-01-02")

    assert "study is now 2 (it was 1)" in stale.send(eye="L").text
    assert [study.state == "empty" for study in clinic.rows(Study)] == [True, False]
