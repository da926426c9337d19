"""In each state a key means one thing, and none is dropped in silence."""

import pytest
from playwright.sync_api import expect

from rimscreen.records.tables.grading import Correction, Flag, Grade, Review
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import set_rules
from tests.service.photographs import blank, fundus
from tests.service.workstation.steps import (
    eye,
    given_a_study,
    press,
    suggesting,
    then_a_masked_study_shows,
    then_it_is_accessible,
    then_it_says,
    then_the_desk_is_empty,
    then_the_grades_are,
    when_it_is_confirmed,
    when_the_impression_is,
)

pytestmark = embedded


@pytest.fixture
def alone(clinic, team):
    set_rules(clinic, name="single")
    return team.first


def test_each_run_of_keys_gives_the_grade_that_was_meant(clinic, admin, alone, page, visit):
    runs = {
        "Shift+L Enter m 2": ["refer", "ungradable media_opacity"],
        "r Shift+L b": ["refer", "ungradable blurred"],
        "Shift+L r e": ["refer", "ungradable exposure"],
        "u b": ["ungradable blurred", "ungradable blurred"],
        "u m u b": ["ungradable blurred", "ungradable blurred"],
        "u Escape b": ["refer", "refer"],
        "r l": ["refer", "refer"],
        "b n": ["no_refer", "no_refer"],
        "3 a 8": ["ungradable artefact", "no_refer"],
        "l f 2 0 Escape 2": ["refer rim_thinning_inferior", "refer"],
        "i x Enter n": ["no_refer", "no_refer"],
    }
    for number in range(len(runs)):
        given_a_study(clinic, admin, number)
    visit(alone)
    for keys in runs:
        then_a_masked_study_shows(page)
        press(page, *keys.split())
        expect(page.get_by_role("button", name="Confirm")).to_be_visible()
        when_it_is_confirmed(page)
    saved = [
        [" ".join(filter(None, [one.verdict, one.reason, *one.findings])) for one in grade.eyes]
        for grade in clinic.rows(Grade)
    ]
    assert dict(zip(runs, saved, strict=True)) == runs
    assert [flag.note for flag in clinic.rows(Flag)] == ["x"]


def test_enter_straight_after_n_confirms_unless_the_model_objects(clinic, admin, alone, page, visit):
    given_a_study(clinic, admin)
    suggesting(clinic, "no_refer")
    visit(alone)
    then_a_masked_study_shows(page)
    press(page, "n", "Enter")
    then_the_desk_is_empty(page)

    given_a_study(clinic, admin, 1)
    suggesting(clinic, "refer")
    press(page, "Enter")
    then_a_masked_study_shows(page)
    held = []
    page.route("**/impression", lambda route: held.append(route))
    with page.expect_request("**/impression"):
        press(page, "n", "Enter")
    page.unroute("**/impression")
    then_it_says(page, "The model suggests referral")
    assert [study.outcome for study in clinic.rows(Study)] == ["no_refer", None]


def test_a_key_that_does_nothing_says_why(clinic, admin, alone, page, visit):
    for number in range(2):
        given_a_study(clinic, admin, number)
    visit(alone)
    then_a_masked_study_shows(page)
    for key, words in {
        "y": "Y did nothing",
        "5": "5 did nothing",
        "4": "cannot be absent",
        "c": "after your impression",
        "p": "Neither eye has another",
        "v": "no earlier visit",
        "Enter": "Give your impression first",
    }.items():
        press(page, key)
        then_it_says(page, words)
    when_the_impression_is(page, "r")
    press(page, "s")
    then_it_says(page, "You have entered a referral")

    page.context.set_offline(True)
    press(page, "Enter", "l")
    then_it_says(page, "L did nothing")
    page.context.set_offline(False)
    expect(page.get_by_role("heading", level=1)).to_have_text("Study 2")
    then_a_masked_study_shows(page)
    assert clinic.rows(Review)[-1].impression is None


def test_a_double_click_acts_once(clinic, admin, alone, page, visit):
    def double_click(name, until):
        box = page.get_by_role("button", name=name).bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            until()

    def then_study(number):
        return lambda: expect(page.get_by_role("heading", level=1)).to_have_text(f"Study {number}")

    for number in range(3):
        given_a_study(clinic, admin, number)
    visit(alone)
    double_click("No refer", expect(page.get_by_role("button", name="Confirm")).to_be_visible)
    double_click("Confirm", then_study(2))
    double_click("Skip", then_study(3))
    when_the_impression_is(page, "n")
    assert [review.state for review in clinic.rows(Review)] == ["graded", "skipped", "open"]
    assert clinic.rows(Flag) == []


def test_passing_a_black_photograph_asks_first(clinic, admin, alone, page, visit):
    given_a_study(clinic, admin, a_OD=blank(), a_OS=fundus("L"))
    visit(alone)
    when_the_impression_is(page, "l")
    press(page, "Enter", "Enter")
    then_it_says(page, "No optic disc was found in the right eye")
    then_it_says(page, "Answer the question first")
    then_it_is_accessible(page)
    press(page, "n")
    then_the_grades_are(page, "No refer", "Refer")
    assert clinic.rows(Grade) == []
    press(page, "Enter", "y")
    then_the_desk_is_empty(page)
    assert clinic.rows(Grade)[0].verdicts == {"R": "no_refer", "L": "refer"}


def test_a_cup_outside_its_disc_asks_first(clinic, admin, alone, page, visit):
    def drag_the_cup_past_the_disc():
        cup, disc = (near.locator(f"polygon.{name}") for name in ("cup", "disc"))
        x, y = cup.evaluate(
            "(cup) => [...cup.points].map((point) => new DOMPoint(point.x, point.y)"
            ".matrixTransform(cup.getScreenCTM())).map(({ x, y }) => [x, y]).sort((a, b) => b[1] - a[1])[0]"
        )
        box = disc.bounding_box()
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x, box["y"] + box["height"] + 15, steps=3)
        page.mouse.up()
        then_it_says(page, "The cup reaches outside the disc")

    given_a_study(clinic, admin)
    visit(alone)
    when_the_impression_is(page, "n")
    near = eye(page, "Right").locator(".near")
    before = near.locator("polygon.cup").get_attribute("points")
    drag_the_cup_past_the_disc()
    press(page, "Escape")
    expect(near.locator("polygon.cup")).to_have_attribute("points", before)
    drag_the_cup_past_the_disc()
    assert clinic.rows(Correction) == []
    press(page, "y")
    expect(eye(page, "Right")).to_contain_text("The model's own")
    assert len(clinic.rows(Correction)) == 1


def test_entries_follow_their_photographs_through_two_moves(clinic, admin, team, page, visit):
    given_a_study(clinic, admin)
    visit(team.first)
    when_the_impression_is(page, "r")
    press(page, "f", "7", "Shift+F", "9", "Escape", "!")

    eye(page, "Right").get_by_role("button", name="Other eye").click()
    then_it_says(page, "that grade is discarded")
    page.get_by_role("button", name="Move only this one").click()
    then_it_says(page, "The left eye now has the findings of all its photographs")
    then_the_grades_are(page, "Ungradable", "Refer")
    if eye(page, "Left").locator(".shot:visible").get_attribute("data-photograph") == "1":
        press(page, "p")
    eye(page, "Left").get_by_role("button", name="Other eye").click()
    press(page, "y")
    then_the_grades_are(page, "No refer", "Refer")
    page.reload()
    then_the_grades_are(page, "No refer", "Refer")
    assert clinic.rows(Flag) == []
    when_it_is_confirmed(page)
    (grade,) = clinic.rows(Grade)
    assert ([one.findings for one in grade.eyes], grade.urgent) == (
        [["large_cup"], ["disc_haemorrhage"]],
        True,
    )
