"""Graders' stories, in a real browser, against the real web process."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from rimscreen.accounts.tables import Token
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Correction, Flag, Grade
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import grade, set_rules
from tests.service.photographs import blank, fundus
from tests.service.workstation.steps import (
    eye,
    given_a_study,
    press,
    then_a_masked_study_shows,
    then_it_is_accessible,
    when_it_is_confirmed,
    when_the_impression_is,
)


def enlarged(jpeg, side):
    file = io.BytesIO()
    Image.open(io.BytesIO(jpeg)).resize((side, side)).save(file, "JPEG")
    return file.getvalue()


def test_from_primary_to_arbitration_and_amendment(clinic, admin, team, page, visit):
    given_a_study(clinic, admin)

    visit(team.first)
    then_a_masked_study_shows(page)
    then_it_is_accessible(page)
    when_the_impression_is(page, "n")
    assert eye(page, "Right").bounding_box()["x"] < eye(page, "Left").bounding_box()["x"]
    expect(eye(page, "Right")).to_contain_text("Narrowest rim")
    press(page, "2", "f", "2", "7", "Escape", "!", "i")
    page.keyboard.type("<b>naevus")
    then_it_is_accessible(page)
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    when_it_is_confirmed(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting for you")

    visit(team.second)
    when_the_impression_is(page, "Shift+L")
    expect(page.locator("main")).not_to_contain_text("naevus")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Why is the left eye ungradable?")
    press(page, "m")
    when_it_is_confirmed(page)

    visit(team.senior)
    when_the_impression_is(page, "r")
    expect(eye(page, "Right").locator(".other-grade").first).to_contain_text("Disc haemorrhage")
    expect(eye(page, "Left").locator(".other-grade").last).to_contain_text("Media opacity")
    expect(page.locator(".said")).to_have_text("first, urgent: <b>naevus")
    when_it_is_confirmed(page)
    assert clinic.rows(Study)[0].outcome == "refer"
    primary = clinic.rows(Grade)[0].eyes[0]
    assert (primary.impression, primary.verdict) == ("no_refer", "refer")
    assert primary.findings == ["disc_haemorrhage", "rim_thinning_inferior"]

    page.get_by_role("link", name="1 for a senior").click()
    page.get_by_role("link", name="Urgent findings").click()
    expect(page.get_by_role("row", name="Shown when opened")).to_be_visible()
    then_it_is_accessible(page)
    page.get_by_role("button", name="Open").click()
    page.get_by_text("Amend the outcome").click()
    then_it_is_accessible(page)
    page.get_by_role("group", name="Right eye").get_by_label("No refer").check()
    page.get_by_label("Reason for the amendment").fill("An old haemorrhage, already seen")
    page.get_by_role("button", name="Amend").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("A finding awaits a senior")
    assert clinic.rows(Study)[0].outcome == "no_refer"
    page.get_by_label("What was done about it").fill("Phoned the clinic")
    page.get_by_role("button", name="Settle flag").click()
    expect(page.get_by_role("region", name="Empty lists")).to_contain_text("Urgent findings")


@embedded
def test_looking_closely_and_correcting(clinic, admin, team, page, visit):
    def vcdr_changes_from(before):
        expect(vcdr).not_to_have_text(before)
        return vcdr.inner_text()

    set_rules(clinic, name="single")
    given_a_study(clinic, admin, 1, "007", "2023-03-01")
    grade(team.second)
    given_a_study(clinic, admin, 2, "007")
    visit(team.first)
    when_the_impression_is(page, "n")
    shot = eye(page, "Right").locator(".shot:visible")
    near, vcdr = shot.locator(".near"), shot.locator(".vcdr")

    shot.locator('rect[data-direction="270"]').hover()
    expect(shot.get_by_role("status")).to_contain_text("270° inferior")
    lit, disc = (near.locator(f"polygon.{name}").bounding_box() for name in ("lit", "disc"))
    assert lit["y"] + lit["height"] > disc["y"] + disc["height"]
    width = near.locator("img").bounding_box()["width"]
    press(page, "w", "g", "]")
    assert near.locator("img").bounding_box()["width"] == pytest.approx(1.4 * width, rel=0.01)
    expect(near.locator(".lens")).to_have_css("filter", re.compile(r"red-free.*brightness\(1\.1\)"))
    press(page, "o")
    expect(near.locator("polygon.disc")).to_be_hidden()
    press(page, "o", "g", "z", "v")
    expect(shot).to_contain_text("Earlier visit, 1 Mar 2023: no refer")
    press(page, "v", "?")
    then_it_is_accessible(page)
    press(page, "Escape")

    original = vcdr.inner_text()
    x, y = near.locator("polygon.cup").evaluate(
        "(cup) => [...cup.points].map((point) => new DOMPoint(point.x, point.y)"
        ".matrixTransform(cup.getScreenCTM())).map(({ x, y }) => [x, y]).sort((a, b) => b[1] - a[1])[0]"
    )
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y + 10, steps=3)
    page.mouse.up()
    dragged = vcdr_changes_from(original)
    assert float(dragged) > float(original)
    expect(shot).to_contain_text(f"The model's own: vCDR {original}")
    press(page, "Shift+C")
    expect(vcdr).to_have_text(original)
    press(page, "c", "Shift+ArrowDown", "Shift+ArrowDown", "Escape")
    assert float(vcdr_changes_from(original)) < float(original)

    press(page, "t")
    expect(near.locator("img")).to_have_attribute("style", re.compile("rotate"))
    press(page, "2", "Shift+X")
    expect(eye(page, "Left").locator(".shot:visible")).to_have_attribute("data-photograph", "3")
    expect(eye(page, "Left")).to_contain_text("The model's own")
    expect(eye(page, "Left").get_by_role("radio", name="Refer", exact=True)).to_be_checked()
    when_it_is_confirmed(page)
    kept = clinic.rows(Correction)[-1]
    assert (kept.turned, kept.vcdr < float(original), clinic.rows(Study)[1].outcome) == (True, True, "refer")

    visit(admin, "/settings")
    then_it_is_accessible(page)


@embedded
def test_no_entry_is_lost_to_a_dropped_connection_or_an_expired_login(clinic, admin, team, page, visit):
    for number in range(2):
        given_a_study(clinic, admin, number)
    visit(team.first)
    when_the_impression_is(page, "r")
    page.context.set_offline(True)
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Your entry is kept")
    assert clinic.rows(Grade) == []
    page.context.set_offline(False)

    when_the_impression_is(page, "n")
    press(page, "9", "i")
    page.keyboard.type("Drusen")
    page.reload()
    expect(page.get_by_label("Incidental finding")).to_have_value("Drusen")
    expect(page.locator("#waiting")).to_have_text("0 waiting")
    clinic.set(Token, revoked_at=now())
    press(page, "Enter")
    page.get_by_role("link", name="Log in again").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Log in")
    clinic.set(Token, revoked_at=None)
    visit(team.first)

    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting for you")
    assert [(one.verdicts, one.note) for one in clinic.rows(Grade)] == [
        ({"R": "refer", "L": "no_refer"}, None),
        ({"R": "no_refer", "L": "refer"}, "Drusen"),
    ]
    assert [flag.note for flag in clinic.rows(Flag)] == ["Drusen"]


@embedded
def test_a_run_of_normal_studies_takes_two_keys_each(clinic, admin, team, page, visit):
    set_rules(clinic, name="single")
    for number in range(7):  # enough for the page to lease ahead
        given_a_study(clinic, admin, number)
    visit(team.first)
    for _ in range(7):
        when_the_impression_is(page, "n")
        when_it_is_confirmed(page)
    assert [study.outcome for study in clinic.rows(Study)] == ["no_refer"] * 7

    given_a_study(clinic, admin, 7, a_OS=fundus("L", 7), unnamed=blank())
    press(page, "Enter")
    then_a_masked_study_shows(page)
    press(page, "r")
    expect(page.get_by_role("alert")).to_contain_text("First say which eye")
    press(page, "<")
    expect(eye(page, "Right").get_by_label("No refer")).to_be_visible()
    press(page, "s")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting for you")
    assert grade(team.second, "ungradable")["study_id"] == 8


@embedded
def test_an_eye_that_is_not_shown_cannot_be_passed_and_a_stale_review_keeps_its_flag(
    clinic, admin, team, page, visit
):
    given_a_study(clinic, admin, a_OD=enlarged(fundus("R"), 2400), a_OS=fundus("L"))
    page.route("**/photographs/1/*", lambda route: route.abort())
    visit(team.first)
    when_the_impression_is(page, "n")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("right eye's photograph is not shown")
    page.unroute("**/photographs/1/*")
    press(page, "z")
    expect(eye(page, "Right").locator(".near img")).to_have_js_property("naturalWidth", 2400)

    press(page, "!", "s")
    expect(page.get_by_role("alert")).to_contain_text("goes to a senior with your grade")
    given_a_study(clinic, admin, a_OD=fundus("R", 1))
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Study 1 was not graded")
    expect(eye(page, "Right").get_by_role("button", name="Photograph 2")).to_be_visible()
    assert (clinic.rows(Grade), [flag.causes for flag in clinic.rows(Flag)]) == ([], [["urgent"]])
