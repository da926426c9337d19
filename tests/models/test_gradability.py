import cv2
import numpy as np
import pytest
from skimage import data
from sklearn.datasets import load_sample_image

from rimscreen_models import gate
from rimscreen_models.pictures import Picture
from rimscreen_models.views import View


@pytest.fixture(scope="module")
def disc(analyser, fundus):
    reading = analyser.read(Picture(fundus, *fundus.shape[1::-1]))
    return View.around(np.array(reading.disc.outlines.disc))


def framed(pixels, shade):
    return np.pad(pixels, ((500, 300), (900, 200), (0, 0)), constant_values=shade)


def dated(pixels):
    return cv2.putText(
        pixels.copy(), "2024-03-01 OD", (20, 70), cv2.FONT_HERSHEY_SIMPLEX, 2, (255, 255, 0), 4
    )


FRAMINGS = {
    "no border": lambda pixels: pixels[200:-200, 400:-400],
    "wide border": lambda pixels: framed(pixels, 0),
    "white frame": lambda pixels: framed(pixels, 255),
    "white surround": lambda pixels: np.where(pixels.max(axis=2, keepdims=True) < 20, np.uint8(255), pixels),
    "grey surround": lambda pixels: np.maximum(
        pixels, (pixels.max(axis=2, keepdims=True) < 20) * np.uint8(128)
    ),
    "cut top and bottom": lambda pixels: pixels[150:-150],
    "burned-in date": dated,
    "small": lambda pixels: cv2.resize(pixels, (720, 480), interpolation=cv2.INTER_AREA),
    "large": lambda pixels: cv2.resize(pixels, (6144, 4096), interpolation=cv2.INTER_CUBIC),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_framing_changes_nothing(score, same_as_clean, fundus, framing):
    same_as_clean(score(FRAMINGS[framing](fundus)))


@pytest.mark.parametrize("discs", [1.1, 1.5, 2.5, 4])
def test_a_crop_round_the_disc_is_scored(score, fundus, disc, discs):
    result = score(View(disc.x, disc.y, disc.side * discs).cut(fundus, 200))
    assert result.status == "scored", result.reason
    assert result.assessment.profile.vcdr == pytest.approx(score(fundus).assessment.profile.vcdr, abs=0.06)


def test_a_mirrored_photograph_is_the_other_eye_with_the_same_profile(score, retina):
    left, right = score(retina), score(retina[:, ::-1])
    assert (left.eye, right.eye, right.eye_source) == ("L", "R", "image")
    assert right.assessment.profile.cdr == pytest.approx(left.assessment.profile.cdr, abs=0.03)


def test_a_stated_eye_is_kept_and_flagged_if_the_picture_disagrees(score, fundus):
    result = score(fundus[::-1, ::-1], "upside_down_OD.bmp")
    assert (result.eye, result.eye_source) == ("R", "name")
    assert "eye_disagrees" in result.assessment.flags


SPOILT = {
    "red-free": (lambda pixels, disc: np.dstack([pixels[..., 1]] * 3), gate.NOT_COLOUR),
    "tinted red-free": (lambda pixels, disc: pixels * np.uint8([0, 1, 0]), gate.FALSE_COLOUR),
    "swapped": (lambda pixels, disc: pixels[..., ::-1], gate.FALSE_COLOUR),
    "near black": (lambda pixels, disc: pixels // 16, gate.TOO_DARK),
    "washed out": (lambda pixels, disc: cv2.convertScaleAbs(pixels, alpha=4, beta=60), gate.WASHED_OUT),
    "blurred": (lambda pixels, disc: cv2.GaussianBlur(pixels, (0, 0), disc.side / 11), gate.BLURRED),
    "no disc": (lambda pixels, disc: pixels[:, : int(disc.x - disc.side)], gate.NO_DISC),
    "a third gone": (lambda pixels, disc: pixels[:, : int(disc.x + disc.side / 6)], gate.CUT_OFF),
    "top gone": (lambda pixels, disc: pixels[int(disc.y - disc.side / 4) :], gate.CUT_OFF),
    "thumbnail": (lambda pixels, disc: cv2.resize(pixels, (180, 120), interpolation=3), gate.TOO_SMALL),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_an_unreadable_disc_gets_its_reason_and_no_number(score, fundus, disc, fault):
    spoil, reason = SPOILT[fault]
    result = score(spoil(fundus, disc))
    assert (result.status, result.reason, result.assessment) == ("ungradable", reason, None)
    assert 0 <= result.quality < score(fundus).quality / 2


OTHER_PICTURES = {
    "flower": lambda: load_sample_image("flower.jpg"),
    "temple": lambda: load_sample_image("china.jpg"),
    "logo": lambda: data.logo()[..., :3],
    "document": lambda: np.dstack([data.page()] * 3),
    "noise": lambda: np.random.default_rng(0).integers(256, size=(500, 500, 3), dtype=np.uint8),
    "orange": lambda: np.full((500, 500, 3), (200, 90, 40), np.uint8),
    "one pixel": lambda: np.full((1, 1, 3), (200, 90, 40), np.uint8),
    "a thread": lambda: np.full((2, 20000, 3), (200, 90, 40), np.uint8),
}


@pytest.mark.parametrize("name", OTHER_PICTURES)
def test_any_other_picture_is_ungradable(score, name):
    result = score(OTHER_PICTURES[name]())
    assert (result.status, result.assessment) == ("ungradable", None)
