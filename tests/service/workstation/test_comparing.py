import pytest
from playwright.sync_api import expect

from tests.service.clinic import embedded
from tests.service.comparing import by_another_camera, compare, set_cup
from tests.service.grading import grade, set_rules
from tests.service.photographs import fundus
from tests.service.workstation.steps import (
    eye,
    given_a_study,
    press,
    then_a_masked_study_shows,
    then_it_is_accessible,
    when_the_impression_is,
)


@embedded
def test_one_key_flickers_against_an_earlier_visit_and_then_sets_it_beside(clinic, admin, team, visit, page):
    set_rules(clinic, name="single")
    for day, right, left in (
        ("2022-03-01", by_another_camera("R"), fundus("R", 1)),  # that left eye is somebody else's
        ("2023-03-01", fundus("R", 2), by_another_camera("L")),
    ):
        given_a_study(clinic, admin, patient="A", visit_date=day, a_OD=right, a_OS=left)
        grade(team.second)
    given_a_study(clinic, admin, patient="A")
    for photograph_id, ratio in ((1, 0.3), (3, 0.6), (5, 0.6)):
        set_cup(clinic, photograph_id, ratio)
    visit(team.first)
    then_a_masked_study_shows(page)
    right, left = (eye(page, side).locator(".shot:visible") for side in ("Right", "Left"))
    then, now = right.locator(".then.chosen svg"), right.locator(".near .overlay")
    expect(right.locator(".change:visible")).to_contain_text("Aligning")

    compare(clinic)
    press(page, "h")
    expect(right.locator(".then:visible")).to_have_css("animation-name", "flicker")
    expect(right.locator(".then:visible")).to_contain_text("1 Mar 2023")
    assert then.bounding_box() == right.locator(".near").bounding_box()
    expect(page.locator(".rim-change")).to_have_count(0)

    press(page, "h", "w")
    expect(right.locator(".then:visible")).to_have_css("animation-name", "none")
    assert then.bounding_box()["x"] < now.bounding_box()["x"]
    assert then.bounding_box()["width"] == pytest.approx(now.bounding_box()["width"], abs=0.1)
    page.wait_for_function(
        "([then, now]) => then.getAttribute('viewBox') === now.getAttribute('viewBox')",
        arg=[then.element_handle(), now.element_handle()],
    )

    when_the_impression_is(page, "n")
    expect(right.locator(".change:visible")).to_contain_text(["Within noise", "Rim thinner"])
    press(page, "Shift+H")
    expect(right.locator(".change:visible")).to_contain_text(["Since 1 Mar 2022"])
    expect(left.locator(".then:visible")).to_contain_text("could not be aligned")
    then_it_is_accessible(page)

    press(page, "h")
    expect(page.locator(".then:visible")).to_have_count(0)
    expect(right.get_by_text("Likelihood ratio")).to_be_hidden()
    press(page, "m")
    expect(right.get_by_text("Likelihood ratio")).to_be_visible()
