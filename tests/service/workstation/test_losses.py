"""An entry outlasts the connection, the login, the tab and the lease."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from rimscreen.accounts.tables import Token
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Correction, Draft, Flag, FlagEye, Grade, Grading, Review
from tests.service.clinic import embedded
from tests.service.grading import grade, set_rules
from tests.service.photographs import fundus
from tests.service.workstation.steps import (
    eye,
    given_a_study,
    press,
    then_a_masked_study_shows,
    then_it_says,
    then_the_desk_is_empty,
    then_the_grades_are,
    until,
    when_it_is_confirmed,
    when_the_impression_is,
)


@pytest.fixture
def at_the_desk(clinic, admin, team, page, visit):
    set_rules(clinic, name="single")
    given_a_study(clinic, admin)
    visit(team.first)
    then_a_masked_study_shows(page)
    expect(page.locator("#waiting")).to_have_text("0 waiting")


def when_a_finding_is_entered(page):
    press(page, "l", "!", "i")
    page.keyboard.type("Drusen")


def when_another_passes_it(clinic, team):
    clinic.set(Grading, leased_until=now() - timedelta(seconds=1))
    grade(team.second)


def then_a_senior_has_the_finding(clinic):
    flag = clinic.rows(Flag)[-1]
    assert (flag.causes, flag.note) == (["urgent", "incidental", "late_referral"], "Drusen")
    assert [one.eye for one in clinic.rows(FlagEye, flag_id=flag.id, verdict="refer")] == ["L"]


def test_offline_before_the_impression(clinic, team, page, at_the_desk):
    page.context.set_offline(True)
    when_a_finding_is_entered(page)
    press(page, "Enter")
    then_it_says(page, "Your entry is kept")
    when_another_passes_it(clinic, team)
    page.context.set_offline(False)
    then_it_says(page, "What you found has gone to a senior")
    then_the_desk_is_empty(page)
    then_a_senior_has_the_finding(clinic)
    assert len(clinic.rows(Flag)) == 1


@embedded
@pytest.mark.parametrize("next_here", ["first", "second"])
def test_logged_out_before_the_impression(clinic, team, page, visit, at_the_desk, next_here):
    clinic.set(Token, revoked_at=now())
    when_a_finding_is_entered(page)
    press(page, "Enter")
    then_it_says(page, "Your login has ended")
    clinic.set(Token, revoked_at=None)
    when_another_passes_it(clinic, team)
    visit(getattr(team, next_here))
    then_the_desk_is_empty(page)
    then_a_senior_has_the_finding(clinic)
    assert len(clinic.rows(Flag)) == 1
    expect(page.get_by_role("alert")).to_have_count(int(next_here == "first"))


@embedded
def test_a_tab_that_is_closed_for_good(clinic, team, page, at_the_desk):
    when_a_finding_is_entered(page)
    until(page, lambda: [draft.entry["note"] for draft in clinic.rows(Draft)] == ["Drusen"])
    page.close()
    when_another_passes_it(clinic, team)
    then_a_senior_has_the_finding(clinic)


@embedded
def test_a_second_tab_after_the_first_has_passed_the_study(clinic, page, at_the_desk):
    other = page.context.new_page()
    other.goto(page.url)
    when_the_impression_is(other, "n")
    when_it_is_confirmed(other)
    given_a_study(clinic, clinic.user("uploader"), 1)

    when_a_finding_is_entered(page)
    then_it_says(page, "A grade no longer counts")
    expect(page.get_by_label("Incidental finding")).to_have_value("Drusen")
    press(page, "Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Study 2")
    then_it_says(page, "What you found has gone to a senior")
    then_a_senior_has_the_finding(clinic)


@embedded
def test_a_draft_does_not_outlast_its_round(clinic, admin, team, page, visit, at_the_desk):
    page.context.set_offline(True)
    when_a_finding_is_entered(page)
    press(page, "Enter")
    then_it_says(page, "Your entry is kept")
    page.goto("about:blank")
    page.context.set_offline(False)
    visit(team.first)
    then_the_desk_is_empty(page)
    assert [one.note for one in clinic.rows(Grade)] == ["Drusen"]

    given_a_study(clinic, admin, a_OD=fundus("R", 1))
    page.reload()
    then_a_masked_study_shows(page)
    expect(page.get_by_label("Urgent")).not_to_be_checked()
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    when_the_impression_is(page, "n")
    assert clinic.rows(Review)[-1].impression == {"R": "no_refer", "L": "no_refer"}
    assert len(clinic.rows(Flag)) == 1


@embedded
def test_the_last_outline_drawn_offline_is_the_one_kept(clinic, page, at_the_desk):
    when_the_impression_is(page, "r")
    cup = eye(page, "Right").locator(".near polygon.cup")

    def top():
        return min(float(point.split(",")[1]) for point in cup.get_attribute("points").split())

    page.route("**/corrections", lambda route: route.abort())
    press(page, "c")
    for _ in range(4):
        press(page, "ArrowUp")
        page.wait_for_timeout(150)
    drawn = top()
    page.goto("about:blank")
    page.unroute("**/corrections")
    page.go_back()
    then_the_grades_are(page, "Refer", "No refer")
    assert top() == pytest.approx(drawn, abs=0.01)
    assert len(clinic.rows(Correction)) == 1


@embedded
def test_the_page_says_so_when_the_browser_cannot_keep_an_entry(clinic, page, at_the_desk):
    page.evaluate(
        "() => { for (let size = 2 ** 22; size >= 1; size /= 2) {"
        " try { localStorage[size] = 'x'.repeat(size); } catch {} } }"
    )
    page.context.set_offline(True)
    when_a_finding_is_entered(page)
    press(page, "Enter")
    expect(page.get_by_text("it is lost if you leave the page").first).to_be_visible()
    expect(page.get_by_text("Your entry is kept").first).to_be_hidden()
    page.context.set_offline(False)
    then_the_desk_is_empty(page)
    assert [one.note for one in clinic.rows(Grade)] == ["Drusen"]
