from datetime import timedelta

from playwright.sync_api import expect

from rimscreen.accounts import logins
from rimscreen.accounts.tables import Token, User
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Draft, Grade
from tests.service.clinic import embedded
from tests.service.grading import set_rules
from tests.service.test_accounts import PASSWORD
from tests.service.workstation.steps import (
    given_a_study,
    press,
    then_it_is_accessible,
    then_it_says,
    then_the_desk_is_empty,
    then_the_grades_are,
    until,
    when_the_impression_is,
)


def when_the_password_is(page, password):
    page.get_by_label("Password for first").fill(password)
    press(page, "Enter")


@embedded
def test_an_idle_desk_locks_and_the_entry_is_there_afterwards(clinic, admin, team, page, visit):
    cover = page.get_by_role("dialog", name="Locked")
    clinic.set(User, password_hash=logins.hashed(PASSWORD))
    set_rules(clinic, name="single")
    given_a_study(clinic, admin)
    page.clock.install()
    visit(team.first)
    when_the_impression_is(page, "l")
    press(page, "i")
    page.keyboard.type("Drusen")
    until(page, lambda: [draft.entry["note"] for draft in clinic.rows(Draft)] == ["Drusen"])

    clinic.set(Token, active_at=now() - timedelta(minutes=15), locks_at=now())
    page.clock.fast_forward("16:00")
    expect(cover).to_be_visible()
    press(page, "Escape", "Escape", "n", "Enter")
    when_the_password_is(page, "not this one")
    then_it_says(page, "The password is wrong")
    expect(page.locator("#desk")).to_be_hidden()
    then_it_is_accessible(page)
    when_the_password_is(page, PASSWORD)
    expect(cover).to_be_hidden()
    then_the_grades_are(page, "No refer", "Refer")
    expect(page.get_by_label("Incidental finding")).to_have_value("Drusen")

    # The server locks before the page knows, so the grade waits under the cover.
    with page.expect_response("**/login/activity"):
        page.clock.fast_forward("01:00")
        page.mouse.move(5, 5)
    page.route("**/login/activity", lambda route: route.abort())
    clinic.set(Token, locks_at=now())
    press(page, "Enter")
    expect(cover).to_be_visible()
    assert clinic.rows(Grade) == []
    when_the_password_is(page, PASSWORD)
    then_the_desk_is_empty(page)
    assert [one.note for one in clinic.rows(Grade)] == ["Drusen"]

    # Someone else logs in, in another tab. The page is not theirs to see.
    cookie = team.second.browser.get_cookie("rimscreen").value
    clinic.set(Token, locks_at=now() + timedelta(minutes=15))
    page.context.add_cookies([{"name": "rimscreen", "value": cookie, "url": page.url.removesuffix("review")}])
    page.clock.fast_forward("16:00")
    expect(cover.get_by_text("This login is over")).to_be_visible()
