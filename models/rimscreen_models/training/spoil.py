"""What other cameras, small pupils and cataracts do to a picture. Pictures here are floats, 0 to 1."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rimscreen_models.views import Pixels

Shades = NDArray[Any]


def as_shades(pixels: Pixels) -> Shades:
    return pixels.astype(np.float32) / 255


def as_pixels(picture: Shades) -> Pixels:
    return np.asarray(picture.clip(0, 1) * 255 + 0.5, np.uint8)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def distortion(rng: Generator, degrees: float, squash: float) -> tuple[Shades, bool]:
    """A 2 x 2 matrix for `View.cut`, and whether it mirrors the picture into the other eye."""
    angle = np.radians(rng.uniform(-degrees, degrees))
    mirrored = bool(rng.random() < 0.5)
    stretch = float(np.exp(rng.normal(0, squash)))
    flips = np.diag([(-1 if mirrored else 1) * stretch, (-1 if rng.random() < 0.15 else 1) / stretch])
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ flips, mirrored


def tilt(rng: Generator, squash: float) -> Shades:
    """A 2 x 2 matrix that squashes a disc along any axis, as myopia does."""
    angle, stretch = rng.uniform(0, np.pi), np.exp(rng.normal(0, squash))
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.asarray(axes @ np.diag([stretch, 1 / stretch]) @ axes.T)


def cloud(rng: Generator, size: int, cells: int) -> Shades:
    """Smooth noise, 0 to 1."""
    coarse = rng.random((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)).clip(0, 1)[..., None]


def distance(size: int, x: float, y: float, stretch: float = 1.0) -> Shades:
    """Each pixel's distance from a point, all in shares of the side."""
    axis = (np.arange(size, dtype=np.float32) + 0.5) / size
    return np.asarray(np.hypot((axis[None] - x) * stretch, (axis[:, None] - y) / stretch)[..., None])


def recolour(picture: Shades, rng: Generator, strength: float) -> Shades:
    gamma = np.exp(strength * (rng.normal(0, 0.22) + rng.normal(0, 0.12, 3)))
    gain = np.exp(strength * (rng.normal(-0.03, 0.18) + rng.normal(0, (0.06, 0.1, 0.25))))
    curves = as_pixels(np.linspace(0, 1, 256)[:, None, None] ** gamma * gain)
    picture = as_shades(np.asarray(cv2.LUT(as_pixels(picture), curves), np.uint8))
    saturation = 1 + strength * rng.uniform(-0.4, 0.25)
    return np.asarray(cv2.transform(picture, saturation * np.eye(3) + (1 - saturation) / 3))


def relight(picture: Shades, rng: Generator, strength: float) -> Shades:
    """Uneven light and haze."""
    size = len(picture)
    picture = picture * (1 + strength * (cloud(rng, size, 3) - 0.6) * 0.7)
    if rng.random() < 0.4:
        picture = _veil(picture, rng, cloud(rng, size, 3) * strength * rng.uniform(0, 0.6))
    return picture


def flare(picture: Shades, rng: Generator) -> Shades:
    """Reflections and shadows: spots that pass for a disc, and crescents at the field's edge."""
    size = len(picture)
    for _ in range(rng.integers(1, 4)):
        if rng.random() < 0.6:
            radius = log_uniform(rng, 0.02, 0.25)
            away = distance(size, rng.random(), rng.random(), log_uniform(rng, 0.7, 1.4)) / radius
            cover = ((1 - away + (cloud(rng, size, 12) - 0.5) * rng.random()) * rng.uniform(1, 5)).clip(0, 1)
        else:
            away = distance(size, rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7))
            cover = ((away - rng.uniform(0.3, 0.5)) * rng.uniform(3, 9)).clip(0, 1)
        cover = cover * rng.uniform(0.4, 0.9)
        picture = _veil(picture, rng, cover) if rng.random() < 0.65 else picture * (1 - cover)
    return picture


def false_disc(picture: Shades, rng: Generator) -> Shades:
    """A round reflection in the middle, where a disc would be."""
    away = distance(len(picture), 0.5, 0.5) / rng.uniform(0.2, 0.4)
    return _veil(picture, rng, ((1 - away) * rng.uniform(1.5, 8)).clip(0, 1) * rng.uniform(0.3, 0.9))


def atrophy(picture: Shades, rng: Generator, disc: Shades) -> Shades:
    """A pale, ragged patch beside the disc, as in myopia. `disc` is its map, at any size."""
    size = len(picture)
    disc = np.asarray(cv2.resize(disc, (size, size)))
    if disc.sum() < 20:
        return picture
    radius = float(np.sqrt(disc.sum() / np.pi)) / size
    y, x = np.argwhere(disc > disc.max() / 2).mean(axis=0) / size + rng.normal(0, 0.45 * radius, 2)
    away = distance(size, x, y) / (radius * log_uniform(rng, 1.1, 2.4))
    ragged = (cloud(rng, size, min(int(2 / radius) + 2, 48)) - 0.5) * rng.uniform(0.15, 0.6)
    cover = ((1 - away + ragged) * rng.uniform(6, 25)).clip(0, 1) * (1 - disc[..., None])
    mottle = 0.5 + cloud(rng, size, min(int(6 / radius) + 2, 64)) * 0.5
    # A gain, not a coat of paint, so that the vessels still cross it.
    gain = (np.array([0.15, 0.55, 0.8]) * rng.uniform(0.4, 1.5)).astype(np.float32)
    return np.asarray(picture * (1 + gain * cover * mottle), np.float32)


def _veil(picture: Shades, rng: Generator, cover: Shades) -> Shades:
    colour = (rng.uniform((0.7, 0.6, 0.35), 1) * rng.uniform(0.5, 1.1)).astype(np.float32)
    return np.asarray(picture + (colour - picture) * cover)


def blur(picture: Shades, sigma: float) -> Shades:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma))


def record(picture: Shades, rng: Generator) -> Pixels:
    """A sensor and its software: sharpening, noise and JPEG."""
    if rng.random() < 0.15:
        picture = picture + (picture - blur(picture, rng.uniform(1, 5))) * rng.uniform(0.3, 1.2)
    if rng.random() < 0.3:
        picture = picture + rng.standard_normal(picture.shape, np.float32) * rng.uniform(0, 0.018)
    pixels = as_pixels(picture)
    if rng.random() < 0.25:
        _, jpeg = cv2.imencode(
            ".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        )
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)
    return pixels


def surround(picture: Shades, rng: Generator, inside: Shades) -> Shades:
    """Blank all but `inside`: mostly black, sometimes grey or white."""
    shade = 0.0 if rng.random() < 0.85 else min(rng.uniform(0, 1.5), 1.0)
    return np.where(inside, picture, np.float32(shade))
