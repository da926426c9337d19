"""A picture with only its retina left. Cameras print names, ids and dates on the surround."""

import io

import cv2
import numpy as np
from PIL import Image

from rimscreen_models.pictures import decode
from rimscreen_models.views import Pixels, shrink

SIDE = 256  # at which the retina is found
THICKER_THAN_PRINT = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21))


def retina_jpeg(picture: bytes, upside_down: bool = False) -> bytes:
    """In the same frame, and with no metadata."""
    pixels = only_retina(decode(picture, at_least=1200).pixels)
    file = io.BytesIO()
    Image.fromarray(pixels[::-1, ::-1] if upside_down else pixels).save(
        file, "JPEG", quality=92, subsampling="4:4:4"
    )
    return file.getvalue()


def only_retina(pixels: Pixels) -> Pixels:
    """All else is black."""
    small = shrink(pixels, SIDE / max(pixels.shape[:2]))
    brightest = small.max(axis=2)
    chroma = brightest - small.min(axis=2)
    # A grey photograph has only its brightness to go by. Paper, and a white surround, are brighter.
    kept = _field(chroma > max(5, 0.08 * np.percentile(chroma, 95)))
    if not kept.any():
        kept = _field((brightest > 12) & (brightest < 225))
    inside = cv2.resize(kept, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR) > 127
    return np.asarray(pixels * inside[..., None])


def _field(marked: np.ndarray) -> Pixels:
    """The largest thick patch, filled in, and with no corners."""
    hull, oval = np.zeros((2, *marked.shape), np.uint8)
    thick = cv2.morphologyEx(marked.astype(np.uint8), cv2.MORPH_OPEN, THICKER_THAN_PRINT)
    patches, _ = cv2.findContours(thick, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not patches:
        return np.asarray(hull)
    largest = max(map(cv2.contourArea, patches))
    # Flare can split the field in two, and a picture may hold both eyes.
    outline = cv2.convexHull(
        np.concatenate([one for one in patches if cv2.contourArea(one) >= 0.3 * largest])
    )
    cv2.fillConvexPoly(hull, outline, 255)
    left, top, width, height = cv2.boundingRect(outline)
    if cv2.contourArea(outline) < 0.96 * (width - 1) * (height - 1):
        return np.asarray(hull)
    # The retina fills its frame, so any print lies on it, in a corner.
    cv2.ellipse(oval, ((left + width / 2, top + height / 2), (width, height), 0), 255, -1)
    return np.asarray(hull & oval)
