"""Faults of export that only the picture shows. The photograph is sound, so nobody is told to retake it."""

import cv2
import numpy as np

from rimscreen_models.backends import Networks
from rimscreen_models.gate import FALSE_COLOUR, TOO_SMALL, reason_ungradable
from rimscreen_models.inspection import Inspection, inspect
from rimscreen_models.results import ExportFault
from rimscreen_models.views import Pixels

SIDEWAYS = "The picture lies on its side. Export it upright, with the disc beside the macula."
SEVERAL = "The picture holds more than one photograph. Export each as a file of its own."
CODES: dict[str | None, ExportFault] = {
    SIDEWAYS: "sideways",
    SEVERAL: "several",
    FALSE_COLOUR: "false_colour",
    TOO_SMALL: "too_small",
}

SURE_OF_THE_EYE = 9  # a logit, which 19 in 20 upright photographs pass
LONGEST_FIELD = 1.6  # of one photograph, over its short side


def fault_of_export(networks: Networks, seen: Inspection, gradable: bool) -> str | None:
    """Runs the networks again only if there is cause for doubt."""
    if seen.field is None:
        return None
    networks = networks._replace(wide=None)
    (left, top), (right, bottom) = seen.field.min(axis=0).astype(int), seen.field.max(axis=0).astype(int)
    field = seen.pixels[max(top, 0) : bottom, max(left, 0) : right]
    if min(field.shape[:2]) < 2:
        return None
    if max(field.shape[:2]) > LONGEST_FIELD * min(field.shape[:2]):
        halves = _inspect(networks, np.array_split(field, 2, axis=int(np.argmax(field.shape[:2]))))
        if all(_is_gradable(half) or _is_round_fundus(half) for half in halves):
            return SEVERAL
    if not gradable or _sureness(seen) < SURE_OF_THE_EYE:
        # On its side, a retina is neither a right eye's nor a left's. Which way is up cannot be told.
        turned = _inspect(networks, [np.rot90(seen.pixels, turns) for turns in (1, 3)])
        best = max(map(_sureness, filter(_is_gradable, turned)), default=0)
        if best > max(_sureness(seen) + 6, 2 * _sureness(seen)):
            return SIDEWAYS
    if not gradable:
        quarters = [part for half in np.array_split(field, 2) for part in np.array_split(half, 2, axis=1)]
        if sum(map(_is_gradable, _inspect(networks, quarters))) > 1:
            return SEVERAL
    return None


def _inspect(networks: Networks, parts: list[Pixels]) -> list[Inspection]:
    return inspect(networks, [np.ascontiguousarray(part) for part in parts])


def _sureness(seen: Inspection) -> float:
    return abs(seen.right_eye + (seen.look.right_eye if seen.look else 0))


def _is_gradable(seen: Inspection) -> bool:
    return reason_ungradable(seen) is None


def _is_round_fundus(seen: Inspection) -> bool:
    """Whole, and not the half of one wide field."""
    if seen.field is None or seen.fundus < 0:
        return False
    outline = seen.field.astype(np.float32)
    return bool(cv2.contourArea(outline) > 0.9 * np.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
