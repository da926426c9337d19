"""An arbitrator sees all that the graders saw and drew."""

import re

import pytest
from playwright.sync_api import expect

from rimscreen.records.tables.grading import Grading, Review
from tests.service.clinic import embedded
from tests.service.grading import circle, eyes, grade, post, take
from tests.service.workstation.steps import (
    eye,
    given_a_study,
    press,
    then_it_is_accessible,
    then_it_says,
    then_the_desk_is_empty,
    then_the_grades_are,
    when_it_is_confirmed,
    when_the_impression_is,
)

pytestmark = embedded
TURNED = re.compile("rotate")


@pytest.fixture
def disputed(clinic, admin, team, visit):
    clinic.user("senior", name="spare")
    given_a_study(clinic, admin)
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes("refer"))
    post(team.first, review, "corrections", photograph_id=1, outlines={"disc": circle(50), "cup": circle(38)})
    post(team.first, review, "corrections", photograph_id=2, turned=True)
    grade(team.first, "refer")
    late = take(team.second)
    post(team.second, late, "draft", eyes=eyes(left="refer"), note="Drusen")
    post(team.second, late, "release")
    grade(team.second)
    visit(team.senior)


def test_graders_corrections_and_late_entries_are_shown_and_may_be_overruled(team, page, disputed):
    right, left = eye(page, "Right"), eye(page, "Left")
    expect(left.locator(".near img")).to_have_attribute("style", TURNED)
    expect(left).to_contain_text("first turned this picture over")
    expect(left.locator(".other-grade").last).to_contain_text("Not counted, second Refer")
    expect(page.locator(".said")).to_have_text("second: Drusen")
    when_the_impression_is(page, "r")
    expect(right).to_contain_text("first redrew the outlines (shown): vCDR 0.76")
    expect(right.locator(".vcdr")).to_have_text("0.76")
    then_it_is_accessible(page)

    press(page, "e", "t")
    expect(left.locator(".versions")).to_contain_text("first marked the picture upside down: vCDR")
    expect(left.locator(".near img")).not_to_have_attribute("style", TURNED)
    when_it_is_confirmed(page)
    study = team.senior.get("studies/1")
    assert study["result"]["eyes"]["R"]["assessment"]["profile"]["vcdr"] == pytest.approx(0.76, abs=0.005)
    assert study["result"]["eyes"]["L"]["assessment"] == study["eyes"]["L"][0]["assessment"]


def test_a_change_of_eye_asks_before_it_discards_the_grades(clinic, page, disputed):
    when_the_impression_is(page, "r")
    press(page, "x")
    then_it_says(page, "Swap both eyes? Both grades are then discarded")
    press(page, "x", "Enter", "n")
    then_the_grades_are(page, "Refer", "No refer")
    assert [one.stage for one in clinic.rows(Grading)] == ["arbitration"]

    press(page, "x", "y")
    then_it_says(page, "Study 1 will be graded afresh by others")
    then_the_desk_is_empty(page)
    assert clinic.rows(Review, state="open") == []


def test_it_fits_a_narrow_window(page, disputed):
    page.set_viewport_size({"width": 768, "height": 950})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    expect(page.get_by_role("button", name="Skip")).to_be_in_viewport(ratio=1)
    assert page.evaluate(fits)
    when_the_impression_is(page, "u")
    expect(page.get_by_role("button", name="Confirm")).to_be_in_viewport(ratio=1)
    assert page.evaluate(fits)
