"""One training sample for each network: a spoilt view, and what the network should say of it."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rimscreen_models.training import spoil
from rimscreen_models.training.decoys import decoy
from rimscreen_models.training.specimens import Specimen, Urn
from rimscreen_models.views import CROP_DISCS, VIEW_SIZE, Floats, Pixels, View

Answer = tuple[float, float]  # a target for one of the three logits, and its weight in the loss
UNKNOWN: Answer = (0.0, 0.0)
QUALITY = {"good": 1.0, "usable": 0.55, "reject": 0.0}
LOCATOR_MAP, EFFUNET_MAP = VIEW_SIZE // 4, VIEW_SIZE // 2


class Lesson(NamedTuple):
    view: Pixels
    maps: Floats
    map_weights: tuple[float, ...]
    answers: tuple[Answer, Answer, Answer]


def _eye(specimen: Specimen, mirrored: bool) -> Answer:
    return UNKNOWN if specimen.eye is None else (float((specimen.eye == "R") != mirrored), 0.2)


def _away_from_disc(specimen: Specimen, rng: Generator, side: float) -> View:
    """A view of the same retina that leaves the disc out."""
    disc, field = View.around(specimen.disc), specimen.field
    angle = np.arctan2(field.y - disc.y, field.x - disc.x) + rng.normal(0, 0.6)
    reach = side / 2 + disc.side * rng.uniform(0.6, 1.5)
    return View(disc.x + reach * np.cos(angle), disc.y + reach * np.sin(angle), side)


def is_whole(specimen: Specimen) -> bool:
    return specimen.outlines is None or specimen.field.side > 4 * View.around(specimen.disc).side


def locator_lesson(urn: Urn, rng: Generator) -> Lesson:
    maps: Floats = np.zeros((1, LOCATOR_MAP, LOCATOR_MAP), np.float32)
    circle = spoil.distance(VIEW_SIZE, 0.5, 0.5) < rng.uniform(0.48, 0.6)
    if rng.random() < 0.08:
        picture = spoil.recolour(decoy(rng), rng, 1)
        picture = spoil.surround(picture, rng, circle) if rng.random() < 0.4 else picture
        return Lesson(spoil.record(picture, rng), maps, (1,), (UNKNOWN, (0, 0.1), (0, 0.3)))

    specimen, _ = urn.draw(rng)
    turn, mirrored = spoil.distortion(rng, 20, 0.06)
    graded = specimen.example.annotation.quality
    view, eye, whole = _locator_view(specimen, rng, turn, mirrored, as_taken=rng.random() < 0.5)
    picture = spoil.as_shades(view.cut(specimen.pixels, turn=turn))
    inside = picture[..., :1] > 0.02
    if not whole and is_whole(specimen) and view.side > 0.3 * specimen.field.side and rng.random() < 0.7:
        inside &= circle
    if specimen.outlines:
        maps = specimen.maps(view, LOCATOR_MAP, turn)[:1] * inside[2::4, 2::4, 0].clip(whole, 1)
        picture = spoil.atrophy(picture, rng, maps[0]) if rng.random() < 0.15 else picture

    quality = UNKNOWN
    if rng.random() < (0.7 if graded else 0.35):
        picture = spoil.recolour(picture, rng, 0.5)
        if graded and whole:
            quality = (QUALITY[graded], 1.0)
        elif specimen.by_expert or not is_whole(specimen):  # pictures chosen for research are mostly good
            quality = (0.9, 0.1)
    else:
        picture = spoil.relight(spoil.recolour(picture, rng, 1.4), rng, 1.3)
        picture = spoil.flare(picture, rng) if rng.random() < 0.6 else picture
        if (luck := rng.random()) < 0.12:
            picture, quality = spoil.blur(picture, rng.uniform(1.5, 3.5)), (0, 0.3)
        elif luck < 0.24:
            picture, quality = picture * spoil.cloud(rng, VIEW_SIZE, 3) * rng.uniform(0.15, 0.4), (0, 0.3)
    pixels = spoil.record(spoil.surround(picture, rng, inside), rng)
    return Lesson(pixels, maps, (float(specimen.outlines is not None),), (eye, quality, (1, 0.3)))


def _locator_view(
    specimen: Specimen, rng: Generator, turn: Floats, mirrored: bool, as_taken: bool
) -> tuple[View, Answer, bool]:
    """A framing of the specimen, its eye if that can be told, and whether it is the whole picture."""
    field, eye = specimen.field, _eye(specimen, mirrored)
    if as_taken or specimen.outlines is None or (specimen.example.annotation.quality and rng.random() < 0.6):
        x, y = rng.normal((field.x, field.y), 0.03 * field.side)
        return View(x, y, field.side * spoil.log_uniform(rng, 0.88, 1.25)), eye, True
    disc = View.around(specimen.disc)
    if is_whole(specimen) and rng.random() < 0.2:
        return _away_from_disc(specimen, rng, field.side * rng.uniform(0.4, 0.7)), UNKNOWN, False
    closest = 3 if is_whole(specimen) and rng.random() < 0.6 else 1.05
    side = spoil.log_uniform(rng, closest * disc.side, max(field.side, 1.1 * closest * disc.side))
    play = max(side - disc.side * (1 if closest < 3 else 0.3), 0) / 2
    x, y = (disc.x, disc.y) + turn @ rng.uniform(-play, play, 2) * (0.85, 0.5)
    return View(x, y, side), eye, False


def effunet_lesson(urn: Urn, rng: Generator, own_outline_weight: float, decoys: float = 0.07) -> Lesson:
    specimen, class_weight = urn.draw(rng)
    turn, mirrored = spoil.distortion(rng, 15, 0.025)
    turn = turn @ spoil.tilt(rng, 0.1) if rng.random() < 0.4 else turn
    crop = View.of_disc(specimen.disc)
    if rng.random() < decoys:
        return _unreadable_lesson(specimen, rng, crop, turn)

    x, y = rng.normal((crop.x, crop.y), 0.025 * crop.side)
    view = View(x, y, crop.side * float(np.exp(rng.normal(0, 0.08))))
    picture = spoil.as_shades(view.cut(specimen.pixels, turn=turn))
    inside = picture[..., :1] > 0.02
    maps = specimen.maps(view, EFFUNET_MAP, turn)
    strength = 0.35 if rng.random() < 0.4 else 1.1
    if strength > 1 and specimen.by_expert and rng.random() < 0.15:
        picture = spoil.atrophy(picture, rng, maps[0])
    picture = spoil.relight(spoil.recolour(picture, rng, strength), rng, strength)
    if strength > 1 and rng.random() < 0.45:
        picture = spoil.blur(picture, spoil.log_uniform(rng, 0.5, 2.4))

    radius = crop.side / view.side / CROP_DISCS / 2
    if (luck := rng.random()) < 0.12:  # a tight crop, padded
        edges = np.abs(np.linspace(-0.5, 0.5, VIEW_SIZE)) < radius * rng.uniform(1.1, 1.8)
        inside &= (edges[None] & edges[:, None])[..., None]
    elif luck < 0.19:  # the field's edge, perhaps across the disc: the outline must run on past it
        angle, gap = rng.uniform(0, 2 * np.pi), 2 - radius * rng.uniform(0.2, 1.5)
        inside &= spoil.distance(VIEW_SIZE, 0.5 + gap * np.cos(angle), 0.5 + gap * np.sin(angle)) < 2
    glaucoma = (0.05 + 0.9 * (specimen.example.annotation.glaucoma or 0), 0.4 * class_weight)
    return Lesson(
        spoil.record(spoil.surround(picture, rng, inside), rng),
        maps,
        (1, specimen.has_cup) if specimen.by_expert else (own_outline_weight, own_outline_weight),
        (_eye(specimen, mirrored), glaucoma, (1, 0.3)),
    )


def _unreadable_lesson(specimen: Specimen, rng: Generator, crop: View, turn: Floats) -> Lesson:
    luck = rng.random()
    if luck < 0.2:
        picture = decoy(rng)
    elif luck < 0.65 and is_whole(specimen):
        elsewhere = _away_from_disc(specimen, rng, crop.side)
        picture = spoil.flare(spoil.as_shades(elsewhere.cut(specimen.pixels, turn=turn)), rng)
        picture = spoil.false_disc(picture, rng) if rng.random() < 0.4 else picture
    else:
        picture = spoil.blur(spoil.as_shades(crop.cut(specimen.pixels, turn=turn)), rng.uniform(5.5, 14))
    pixels = spoil.record(spoil.relight(spoil.recolour(picture, rng, 1), rng, 1), rng)
    return Lesson(
        pixels, np.zeros((2, EFFUNET_MAP, EFFUNET_MAP), np.float32), (0, 0), (UNKNOWN, UNKNOWN, (0, 0.3))
    )
