"""One patient, from the chair to the hospital's answer, over two visits at two clinics."""

from datetime import timedelta

from playwright.sync_api import expect

from rimscreen.core import zone
from rimscreen.core.formats import day
from rimscreen.records.routine import months_after
from rimscreen.records.tables.studies import Study
from tests.service.browsing import log_in
from tests.service.photographs import blank, fundus
from tests.service.reporting import pdf_of, words_in
from tests.service.servers import eventually
from tests.service.test_chair import choose
from tests.service.workstation.steps import press, then_it_is_accessible, when_the_impression_is

ID, NAME = "485 777 3456", "Zofia Wójcik"


def click(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").last.click()


def then_the_page_says(page, words):
    expect(page.get_by_role("main")).to_contain_text(words)


def when_she_is_looked_for(page, text, visit_date=None):
    page.get_by_label("Patient's id or name").fill(text)
    if visit_date:
        page.get_by_label("Visit date").fill(str(visit_date))
    click(page, "Find")


def when_both_eyes_are_photographed(page, number):
    choose(page, "Right", fundus("R", number))
    choose(page, "Left", fundus("L", number))
    then_the_page_says(page, "Both eyes are good")
    assert "risk" not in page.get_by_role("main").inner_text().lower()


def when_her_pressures_are(page, right, left):
    for side, pressure in (("Right", right), ("Left", left)):
        page.get_by_role("group", name=f"{side} eye").get_by_label("Pressure").fill(str(pressure))


def when_the_grade_is_confirmed(page):
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting for you")


def when_the_letters_are_posted(page, manager):
    """Returns their words."""
    page.get_by_role("button", name="Print 1 letter").click()
    address = page.get_by_role("link", name="Download the PDF").get_attribute("href")
    words = words_in(pdf_of(manager.browser.get(address)))
    click(page, "Mark as sent")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("Not yet marked")
    return words


def test_a_patient_is_looked_after_over_two_visits_at_two_clinics(clinic, admin, senior, installation, page):
    main, north = clinic.user("uploader"), clinic.user("uploader", "north")
    manager, grader = clinic.user("manager"), clinic.user("grader", "north")
    north_manager = clinic.user("manager", "north")
    admin.post("registers/join", site="north", register_of="main")
    installation.serve()
    first_day = zone.today() - timedelta(days=400)

    # At the first clinic she is new, and one photograph has to be taken again.
    log_in(page, installation, main, "/")
    when_she_is_looked_for(page, ID, first_day)
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_label("Birth date").fill("1955-06-07")
    page.get_by_label("Address", exact=True).fill("1 Mill Lane\nLeeds")
    page.get_by_label("Family doctor").fill("The Mill Practice")
    click(page, "Add and start the visit")
    choose(page, "Left", blank())
    expect(page.get_by_role("region", name="Left eye")).to_contain_text("too dark")
    then_it_is_accessible(page)
    when_both_eyes_are_photographed(page, 1)
    when_her_pressures_are(page, 22, 20)
    page.get_by_label("Family history").select_option("Yes")
    click(page, "Next patient")
    then_the_page_says(page, "The visit is finished.")

    # The grader passes her, but wants her back early.
    log_in(page, installation, senior, "/")
    expect(page.get_by_role("list", name="Clinical data")).to_contain_text("Right 22 mmHg; left 20 mmHg")
    page.get_by_role("button", name="Photograph 2").click()
    page.get_by_role("button", name="Photograph 1").click()
    when_the_impression_is(page, "n")
    page.get_by_label("Next visit").select_option("12")
    when_the_grade_is_confirmed(page)

    # She and her doctor are told. A year on she is overdue, and misses an appointment.
    log_in(page, installation, manager, "/letters")
    words = when_the_letters_are_posted(page, manager)
    assert all(part in words for part in (NAME, "1 Mill Lane", "The Mill Practice", "22 mmHg"))
    page.goto(f"{installation.url}/due")
    expect(page.get_by_role("row", name=NAME)).to_contain_text(f"{day(months_after(first_day, 12))} Overdue")
    click(page, "Record…")
    page.get_by_label("What happened").select_option("Did not attend")
    click(page, "Record it")
    then_the_page_says(page, "Missed 1 appointment")

    # She comes to the other clinic, which finds her by her id.
    log_in(page, installation, north, "/")
    when_she_is_looked_for(page, ID.replace(" ", ""))
    then_the_page_says(page, NAME)
    click(page, "Start the visit")
    when_both_eyes_are_photographed(page, 2)
    click(page, "Next patient")
    then_the_page_says(page, "The visit is finished.")
    second = clinic.rows(Study)[-1].id
    log_in(page, installation, manager, "/due")
    then_the_page_says(page, "Nobody is due")

    # Her discs have not changed, so she is passed and told so.
    log_in(page, installation, north_manager, f"/studies/{second}")
    change = page.get_by_role("region", name="Change between visits")
    eventually(lambda: page.reload() and change.get_by_text("Within noise").count() == 2)
    log_in(page, installation, grader, "/")
    when_the_impression_is(page, "n")
    press(page, "h")
    expect(page.locator(".then:visible").first).to_have_css("animation-name", "flicker")
    when_the_grade_is_confirmed(page)
    log_in(page, installation, north_manager, "/letters")
    assert "no sign of glaucoma" in when_the_letters_are_posted(page, north_manager)

    # Her pressures are entered late. They refer her, and she is owed a new letter.
    log_in(page, installation, north, "/")
    page.get_by_role("link", name=NAME).click()
    when_her_pressures_are(page, 30, 23)
    click(page, "Save and stay")
    then_the_page_says(page, "the patient is referred")
    log_in(page, installation, north_manager, "/letters")
    assert "The pressure inside one or both" in when_the_letters_are_posted(page, north_manager)
    page.goto(f"{installation.url}/studies/{second}")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Raised pressure")
    expect(page.get_by_text("SpaGen").first).to_be_hidden()
    referral = words_in(pdf_of(north_manager.browser.get(f"/studies/{second}/report.pdf")))
    assert all(part in referral for part in ("Right 30 mmHg; left 23 mmHg", "please see this patient"))

    # The hospital sees her, and the programme counts the case.
    click(page, "Mark as sent")
    page.get_by_label("Where to").fill("St Anne's")
    click(page, "Mark as sent")
    then_the_page_says(page, "Referral sent on")
    click(page, "Mark as attended")
    page.get_by_role("combobox", name="Right eye").select_option("glaucoma")
    page.get_by_role("combobox", name="Left eye").select_option("ocular_hypertension")
    click(page, "Mark as attended")
    then_the_page_says(page, "Referral attended on")
    page.goto(f"{installation.url}/reports")
    expect(page.get_by_role("row", name="With an outcome 1 1 100.0%")).to_be_visible()
    page.goto(f"{installation.url}/failsafe/sent")
    expect(page.get_by_role("main")).not_to_contain_text(NAME)
