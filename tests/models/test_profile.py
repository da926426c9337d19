import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rimscreen_models.profile import measure
from rimscreen_models.results import DIRECTIONS
from rimscreen_models.tracing import mask_of, outlines_of, trace
from rimscreen_models.views import View
from tests.models.shapes import ellipse, outlines


def test_concentric_circles():
    profile = measure(outlines(ellipse(100, 100), ellipse(40, 40)), "R")
    assert profile.cdr == pytest.approx([0.4] * 24)
    assert profile.rim == pytest.approx([0.3] * 24, abs=1e-4)
    assert (profile.vcdr, profile.hcdr, profile.cdar) == pytest.approx((0.4, 0.4, 0.16))


def test_an_elliptical_cup_follows_the_polar_equation():
    profile = measure(outlines(ellipse(100, 100), ellipse(30, 70)), "L")
    angles = np.radians(DIRECTIONS)
    assert profile.cdr == pytest.approx(0.21 / np.hypot(0.7 * np.cos(angles), 0.3 * np.sin(angles)), abs=1e-4)
    assert (profile.vcdr, profile.hcdr) == pytest.approx((0.7, 0.3))


@pytest.mark.parametrize(
    ("eye", "shift", "direction", "hour"),
    [
        ("R", (-30, 0), 0, 9),
        ("L", (-30, 0), 180, 9),
        ("L", (30, 0), 0, 3),
        ("R", (0, -30), 90, 12),
        ("L", (0, 30), 270, 6),
        ("R", (-15, 26), 300, 7),
        ("L", (15, 26), 300, 5),
    ],
)
def test_directions_and_clock_hours(eye, shift, direction, hour):
    profile = measure(outlines(ellipse(100, 100), ellipse(50, 50) + shift), eye)
    assert (profile.narrowest_direction, profile.narrowest_clock_hour) == (direction, hour)
    assert profile.cdr[direction // 15] == pytest.approx(50 / 70, abs=1e-3)
    assert profile.narrowest_rim == pytest.approx(0.1, abs=1e-3)


def test_a_notch_is_kept():
    cup = ellipse(50, 50)
    cup[172:189] = ellipse(95, 95)[172:189]
    profile = measure(outlines(ellipse(100, 100), cup), "R")
    assert profile.cdr[18] > 0.9
    assert max(profile.cdr[17], profile.cdr[19]) < 0.55


def test_no_cup():
    profile = measure(outlines(ellipse(100, 80)), "R")
    assert (profile.cdr, profile.vcdr, profile.cdar) == ([0] * 24, 0, 0)
    assert profile.centre == pytest.approx((200, 150))


@pytest.mark.parametrize("drawn", [outlines([]), outlines(ellipse(50, 50), ellipse(9, 9, x=400))])
def test_outlines_that_are_no_disc_are_an_error(drawn):
    with pytest.raises(ValueError, match="disc"):
        measure(drawn, "R")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(5, 120), st.floats(5, 120), st.floats(-40, 40), st.floats(-40, 40), st.floats(0.2, 20))
def test_a_mirrored_rescaled_eye_is_the_other_eye_with_the_same_profile(across, down, x, y, scale):
    drawn = outlines(ellipse(90, 100, points=64), np.add(ellipse(across, down, points=50), (x, y)))
    right = measure(drawn, "R")
    left = measure(outlines(*(np.multiply(part, (-scale, scale)) for part in (drawn.disc, drawn.cup))), "L")
    assert left.cdr == pytest.approx(right.cdr, abs=1e-6)
    assert all(0 <= value <= 1 for value in [*right.cdr, right.vcdr, right.hcdr, right.cdar])


def test_tracing_is_finer_than_a_pixel_and_ignores_specks():
    y, x = np.mgrid[:96, :96] + 0.5
    chance = 1 / (1 + np.exp(np.hypot(x - 40.3, y - 50.6) - 20.25))
    chance[2:5, 90:93] = 1
    assert np.hypot(*(trace(chance) - (40.3, 50.6)).T) == pytest.approx(20.25, abs=0.05)


def test_a_mask_keeps_the_outlines_areas():
    mask = mask_of(outlines(ellipse(38, 41), ellipse(15, 20)), 400, 300)
    assert (mask > 0).sum() == pytest.approx(np.pi * 38 * 41, rel=0.005)
    assert (mask == 2).sum() == pytest.approx(np.pi * 15 * 20, rel=0.015)
    assert measure(outlines_of(mask), "R").vcdr == pytest.approx(20 / 41, abs=0.01)


@pytest.mark.parametrize("side", [90, 200, 700])
def test_a_view_leads_back_to_the_picture(side):
    pixels = mask_of(outlines(ellipse(20, 20, x=61.3, y=48.8)), 640, 480) * 255
    view = View(70, 40, side)  # it runs past the edges
    found = view.to_picture(trace(view.cut(pixels) / 255), 192)
    assert found.mean(axis=0) == pytest.approx((61.3, 48.8), abs=0.5)
