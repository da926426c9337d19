from playwright.sync_api import expect

from rimscreen.records.tables.grading import Draft
from tests.service.clinic import embedded
from tests.service.grading import set_rules
from tests.service.workstation.steps import (
    given_a_study,
    press,
    suggesting,
    then_a_masked_study_shows,
    until,
    when_it_is_confirmed,
    when_the_impression_is,
)


@embedded
def test_an_early_review_is_chosen_by_key_outlasts_a_reload_and_can_be_amended(
    clinic, admin, team, page, visit
):
    set_rules(clinic, name="single")
    given_a_study(clinic, admin)
    suggesting(clinic, "no_refer")
    visit(team.first)
    then_a_masked_study_shows(page)
    press(page, "Shift+E", "Shift+E")
    until(page, lambda: [one.entry["review_months"] for one in clinic.rows(Draft)] == [6])
    page.reload()
    expect(page.get_by_label("Next visit")).to_have_value("6")
    when_the_impression_is(page, "n")
    when_it_is_confirmed(page)
    assert admin.get("patients/1/recall")["due_on"] == "2024-09-01"

    visit(team.senior, "/studies/1")
    page.get_by_text("Amend the outcome").click()
    expect(page.get_by_label("Next visit")).to_have_value("6")
    page.get_by_label("Next visit").select_option(label="Routine recall")
    page.get_by_label("Reason for the amendment").fill("No need")
    page.get_by_role("button", name="Amend", exact=True).click()
    expect(page.get_by_text("The outcome is amended.")).to_be_visible()
    assert admin.get("patients/1/recall")["due_on"] == "2026-03-01"
