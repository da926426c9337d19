"""Pictures that are not of a fundus, for the networks to turn down."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from skimage import data

from rimscreen_models.training import spoil
from rimscreen_models.training.spoil import Shades
from rimscreen_models.views import VIEW_SIZE, Pixels, View

SCENES = (
    "astronaut", "brick", "camera", "chelsea", "coffee", "coins", "colorwheel", "grass", "gravel",
    "hubble_deep_field", "immunohistochemistry", "moon", "page", "rocket", "text",
)  # fmt: skip


def decoy(rng: Generator) -> Shades:
    picture = (_scene, _scene, _scene, _outer_eye, _shapes)[rng.integers(5)](rng)
    if rng.random() < 0.4:  # in a fundus's colours, so that colour alone does not decide
        picture = picture * rng.uniform((0.8, 0.35, 0.1), (1.2, 0.7, 0.5)).astype(np.float32)
    return picture


@cache
def _load(name: str) -> Pixels:
    pixels = getattr(data, name)()
    return np.asarray(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3), np.uint8)


def _scene(rng: Generator) -> Shades:
    pixels = _load(SCENES[rng.integers(len(SCENES))])
    height, width = pixels.shape[:2]
    x, y = rng.uniform(0.25, 0.75, 2) * (width, height)
    view = View(x, y, min(height, width) * spoil.log_uniform(rng, 0.15, 1.1))
    return spoil.as_shades(view.cut(pixels, turn=spoil.distortion(rng, 180, 0.1)[0]))


def _paint(picture: Shades, away: Shades, radius: float, colour: Shades) -> Shades:
    cover = ((radius - away) * 80).clip(0, 1)
    return np.asarray(picture + (colour - picture) * cover, np.float32)


def _outer_eye(rng: Generator) -> Shades:
    x, y = rng.uniform(0.35, 0.65, 2)
    iris = rng.uniform(0.12, 0.4)
    away = spoil.distance(VIEW_SIZE, x, y)
    skin = rng.uniform((0.7, 0.45, 0.3), (0.95, 0.65, 0.55)) * (0.5 + 0.5 * spoil.cloud(rng, VIEW_SIZE, 5))
    ball = np.full_like(skin, rng.uniform(0.6, 0.95))
    ball = _paint(ball, away, iris, rng.uniform(0.1, 0.6, 3) * (0.6 + spoil.cloud(rng, VIEW_SIZE, 40)))
    pupil = np.array([0.9, 0.4, 0.15]) * rng.choice([0.05, rng.uniform(0.5, 1)])  # perhaps a red reflex
    ball = _paint(ball, away, iris * rng.uniform(0.25, 0.7), pupil)
    glint = spoil.distance(VIEW_SIZE, x + rng.normal(0, 0.04), y + rng.normal(0, 0.04))
    ball = _paint(ball, glint, rng.uniform(0.01, 0.04), np.ones(3))
    return _paint(skin, spoil.distance(VIEW_SIZE, x, y, 0.65), iris * rng.uniform(1.2, 1.7), ball)


def _shapes(rng: Generator) -> Shades:
    picture = np.full((VIEW_SIZE, VIEW_SIZE, 3), rng.random(3), np.float32)
    for _ in range(rng.integers(0, 5)):
        away = spoil.distance(VIEW_SIZE, rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.8))
        picture = _paint(picture, away, rng.uniform(0.04, 0.4), rng.random(3))
    for _ in range(rng.integers(0, 12)):
        words = "".join(map(chr, rng.integers(48, 123, 12)))
        corner = rng.integers(0, VIEW_SIZE, 2).tolist()
        page = spoil.as_pixels(picture)
        cv2.putText(page, words, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 1), (0, 0, 0))
        picture = spoil.as_shades(page)
    return picture
