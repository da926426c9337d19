"""Find each picture's disc with the locator, outline it with EffUnet, then look round it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rimscreen_models.backends import Network, Networks
from rimscreen_models.results import Outlines
from rimscreen_models.tracing import smooth, trace
from rimscreen_models.views import (
    CROP_DISCS,
    VIEW_SIZE,
    WIDE_DISCS,
    WIDE_SIZE,
    Floats,
    Pixels,
    View,
    find_field,
)

MOST_LOOKS = 3
DISC_HARMONICS = 3


@dataclass(frozen=True)
class Look:
    """What EffUnet saw in one crop. Outlines are in the coordinates of the pixels given."""

    view: View
    crop: Pixels
    outlines: Outlines | None
    doubt: float  # the share of the disc's area that the network is unsure of
    right_eye: float
    glaucoma: float
    readable: float


@dataclass
class Inspection:
    """All that the networks made of one picture. The judgements are logits."""

    pixels: Pixels
    field: Floats | None
    view: View
    overview: Pixels  # that view, as the locator sees it
    disc_chance: float = 0.0
    right_eye: float = 0.0
    quality: float = 0.0
    fundus: float = 0.0
    look: Look | None = None
    wide: float | None = None
    features: Floats | None = None


def sigmoid(logits: Floats | float) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(np.multiply(logits, 0.5)))


def inspect(networks: Networks, pictures: Sequence[Pixels]) -> list[Inspection]:
    inspections = []
    for pixels in pictures:
        field = find_field(pixels)
        corners = np.array([(0, 0), pixels.shape[1::-1]])
        view = View.around(corners if field is None else field)
        inspections.append(Inspection(pixels, field, view, view.cut(pixels)))
    maps, logits = networks.locator(np.stack([one.overview for one in inspections]))
    to_try = []
    for one, chance, said in zip(inspections, sigmoid(maps[:, 0]), logits, strict=True):
        one.right_eye, one.quality, one.fundus = map(float, said)
        one.disc_chance = float(chance.max())
        to_try.append(_candidates(chance, one.view) if one.field is not None else [])

    for _ in range(MOST_LOOKS):
        unsettled = [(one, views) for one, views in zip(inspections, to_try, strict=True) if views]
        if not unsettled:
            break
        looks = look_at(networks.effunet, [(one.pixels, views.pop(0)) for one, views in unsettled])
        for (one, views), look in zip(unsettled, looks, strict=True):
            if one.look is None or look.readable > min(one.look.readable, 0):
                one.look = look
            if look.outlines and look.readable > -2 and (better := _recentred(look)):
                views.insert(0, better)
            elif look.readable > 0:
                views.clear()
    if networks.wide:
        look_round(networks.wide, inspections)
    return inspections


def look_round(wide: Network, inspections: Sequence[Inspection]) -> None:
    """Have the wide network judge each disc that was found."""
    found = [(one, one.look.outlines) for one in inspections if one.look and one.look.outlines]
    if found:
        views = [wide_view(one.pixels, drawn) for one, drawn in found]
        for (one, _), features, said in zip(found, *wide(np.stack(views)), strict=True):
            one.wide, one.features = float(said[0]), features


def wide_view(pixels: Pixels, outlines: Outlines) -> Pixels:
    return View.of_disc(np.array(outlines.disc), WIDE_DISCS).cut(pixels, WIDE_SIZE)


def _candidates(chance: Floats, view: View) -> list[View]:
    """Crops round the two likeliest discs, the likelier first."""
    count, labels = cv2.connectedComponents((chance > max(0.4 * chance.max(), 0.05)).astype(np.uint8))
    blobs = [labels == label for label in range(1, count)]
    views = []
    for blob in sorted(blobs, key=lambda blob: -np.sort(chance[blob])[-12:].sum())[:2]:
        x, y = view.to_picture(np.argwhere(blob).mean(axis=0)[::-1] + 0.5, len(chance))
        diameter = 2 * np.sqrt(max(blob.sum(), 6) / np.pi) * view.side / len(chance)
        views.append(View(float(x), float(y), float(diameter * CROP_DISCS)))
    return views


def _recentred(look: Look) -> View | None:
    """A better crop, if this one framed the disc worse than those that EffUnet trained on."""
    assert look.outlines
    used, wanted = look.view, View.of_disc(np.array(look.outlines.disc))
    shift = np.hypot(wanted.x - used.x, wanted.y - used.y) / used.side
    return wanted if shift > 0.06 or abs(np.log(wanted.side / used.side)) > 0.13 else None


def look_at(effunet: Network, wanted: Sequence[tuple[Pixels, View]]) -> list[Look]:
    crops = np.stack([view.cut(pixels) for pixels, view in wanted])
    # Averaging with the mirror image makes the two eyes alike, and steadies the outlines.
    (maps, mirrored_maps), (logits, mirrored_logits) = (
        np.split(both, 2) for both in effunet(np.concatenate([crops, crops[:, :, ::-1]]))
    )
    maps = (maps + mirrored_maps[..., ::-1]) / 2
    logits = (logits + mirrored_logits * (-1, 1, 1)) / 2
    looks = []
    for (_, view), crop, planes, said in zip(wanted, crops, maps, logits, strict=True):
        disc, cup = (
            sigmoid(cv2.resize(plane, (VIEW_SIZE, VIEW_SIZE), interpolation=cv2.INTER_CUBIC))
            for plane in planes
        )
        doubt = float(np.minimum(disc, 1 - disc).sum() / max(disc.sum(), 1))
        looks.append(Look(view, crop, _outlines(disc, cup, view), doubt, *map(float, said)))
    return looks


def _outlines(disc_map: Floats, cup_map: Floats, view: View) -> Outlines | None:
    disc = trace(disc_map)
    if disc is None or np.ptp(disc, axis=0).min() < VIEW_SIZE / 10:
        return None
    # Ripples in a disc's edge come from vessels crossing it. The cup is left alone: its notches are real.
    disc = smooth(disc, DISC_HARMONICS)
    within = cv2.fillPoly(np.zeros(disc_map.shape, np.uint8), [disc.astype(np.int32)], 1)
    cup = trace(np.minimum(cup_map, disc_map) * cv2.dilate(within, np.ones((5, 5), np.uint8)))
    return Outlines(
        disc=view.to_picture(disc, VIEW_SIZE).tolist(),
        cup=[] if cup is None else view.to_picture(cup, VIEW_SIZE).tolist(),
    )
