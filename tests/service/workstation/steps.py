"""Steps of graders' stories, in a real browser, against the real web process."""

import sqlalchemy as sa
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from rimscreen.records.tables.analyses import Analysis
from tests.service.photographs import fundus
from tests.service.servers import PATIENCE


def given_a_study(clinic, admin, number=0, patient=None, visit_date="2024-03-01", **files):
    files = files or {"a_OD": fundus("R", number), "a_OS": fundus("L", number)}
    named = {f"{name}.jpg": data for name, data in files.items()}
    admin.upload(named, patient_id=patient or f"P{number}", visit_date=visit_date)
    clinic.analyse()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def eye(page, side):
    return page.get_by_role("region", name=f"{side} eye")


def then_a_masked_study_shows(page):
    expect(page.get_by_role("group", name="Impression")).to_be_visible()
    expect(page.locator(".overlay polygon, .readings")).to_have_count(0)


def when_the_impression_is(page, key):
    then_a_masked_study_shows(page)
    press(page, key)
    expect(page.get_by_role("button", name="Confirm")).to_be_visible()


def when_it_is_confirmed(page):
    heading = page.get_by_role("heading", level=1).inner_text()
    press(page, "Enter")
    expect(page.locator("#last")).to_contain_text(f"Saved {heading.lower()}:")
    expect(page.get_by_role("heading", level=1)).not_to_have_text(heading)


def then_it_is_accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def then_it_says(page, words):
    expect(page.get_by_role("alert").filter(has_text=words)).to_be_visible()


def then_the_grades_are(page, right, left):
    for side, grade in (("Right", right), ("Left", left)):
        expect(eye(page, side).get_by_role("radio", name=grade, exact=True)).to_be_checked()


def then_the_desk_is_empty(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting for you")


def suggesting(clinic, suggestion):
    """Whatever model is shipped."""
    with clinic.database.write() as db:
        for analysis in db.scalars(sa.select(Analysis)):
            analysis.assessment = analysis.assessment | {"suggestion": suggestion}


def until(page, condition):
    """For what the server has, of which the page shows nothing."""
    for _ in range(PATIENCE * 20):
        if condition():
            return
        page.wait_for_timeout(50)
    raise AssertionError("It never happened")
