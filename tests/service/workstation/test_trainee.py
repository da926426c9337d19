from playwright.sync_api import expect

from rimscreen.records.tables.grading import Grade, Review
from rimscreen.records.tables.studies import Study
from tests.service.grading import add_study, grade, set_rules
from tests.service.workstation.steps import (
    given_a_study,
    press,
    then_it_is_accessible,
    then_it_says,
    then_the_desk_is_empty,
    when_it_is_confirmed,
    when_the_impression_is,
)

NOTE = "The rim is notched below."


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def then_it_tells(page, words):
    expect(page.get_by_role("status").filter(has_text=words)).to_be_visible()


def test_a_trainee_takes_a_test_set_and_is_signed_off(clinic, admin, team, page, visit):
    set_rules(clinic, name="single")
    for number, verdict in enumerate(["refer", "no_refer"]):
        given_a_study(clinic, admin, number, patient=f"Quill{number}")
        grade(team.second, verdict)

    visit(team.senior, "/training")
    page.get_by_label("New test set's name").fill("First discs")
    click(page, "Add test set")
    click(page, "Draw at random")
    then_it_tells(page, "Added 2 cases")
    referred = page.get_by_role("form").filter(has=page.get_by_role("link", name="Study 1"))
    referred.get_by_label("Teaching note").fill(NOTE)
    referred.get_by_role("button", name="Save").click()
    then_it_tells(page, "Saved")
    click(page, "Open it to graders")
    then_it_tells(page, "can now take it")
    then_it_is_accessible(page)
    click(page, "Training", "link")
    click(page, "first", "link")
    click(page, "Make a trainee")
    then_it_tells(page, "is a trainee")

    visit(team.first, "/training")
    click(page, "Take it")
    expect(page.get_by_role("heading", level=1)).to_have_text("Case 1 of 2")
    assert page.locator("#desk img").evaluate_all("all => all.map(one => one.naturalWidth > 0)") == [True] * 4
    assert "Quill" not in page.content()
    press(page, "s")
    then_it_says(page, "not part of a test")
    press(page, "r")
    then_it_is_accessible(page)
    when_it_is_confirmed(page)
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Case 2 of 2")
    press(page, "r", "Enter")
    marks = page.get_by_role("region", name="Marks")
    expect(marks).to_contain_text("Sensitivity: 1 of 1 eye referred")
    expect(marks).to_contain_text("Specificity: 2 of 3 eyes passed")
    expect(page.get_by_text(NOTE)).to_be_visible()
    then_it_is_accessible(page)
    assert (len(clinic.rows(Review)), len(clinic.rows(Grade))) == (2, 2)

    given_a_study(clinic, admin, 2)
    visit(team.first)
    when_the_impression_is(page, "r")
    when_it_is_confirmed(page)
    then_the_desk_is_empty(page)
    assert clinic.rows(Study)[2].outcome is None
    grade(team.second)
    grade(team.senior)

    visit(team.senior, "/training")
    then_it_is_accessible(page)
    click(page, "first", "link")
    expect(page.get_by_role("row", name="First discs")).to_contain_text("100%")
    expect(page.get_by_role("region", name="Overruled")).to_contain_text("Study 3")
    then_it_is_accessible(page)
    click(page, "Sign off")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Signed off")
    add_study(clinic)
    grade(team.first)
    assert clinic.rows(Study)[3].outcome == "no_refer"
