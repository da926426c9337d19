"""The JPEGs that pages show: upright, in sRGB, and with none of the metadata that could name a patient."""

import io
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from rimscreen.core.keys import PictureSize
from rimscreen.pathway.pictures import is_plain_jpeg
from rimscreen_models.pictures import Picture, decode
from rimscreen_models.views import Pixels

VIEW_SIDE, THUMBNAIL_SIDE = 3200, 160  # the longer one
MOST_BYTES_AS_ITS_OWN_VIEW = 2_000_000


def pictures_of(original: bytes, picture: Picture) -> Iterator[tuple[PictureSize, bytes]]:
    """Those for which the original cannot stand in."""
    plain = is_plain_jpeg(original) and not picture.recoloured
    if not plain:
        whole = picture if picture.scale == (1, 1) else decode(original, at_least=None)
        yield "full", _jpeg(whole.pixels)
    small = len(original) <= MOST_BYTES_AS_ITS_OWN_VIEW and max(picture.width, picture.height) <= VIEW_SIDE
    if not (plain and small):
        yield "view", _jpeg(_shrunk(picture.pixels, VIEW_SIDE))
    yield "thumbnail", _jpeg(_shrunk(picture.pixels, THUMBNAIL_SIDE))


def _shrunk(pixels: Pixels, side: int) -> Pixels:
    scale = side / max(pixels.shape)
    if scale >= 1:
        return pixels
    width, height = (max(round(length * scale), 1) for length in pixels.shape[1::-1])
    # Averaging four samples for each pixel looks the same as averaging all, at a tenth of the cost.
    samples = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _jpeg(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    # Full chroma: a cup's edge is mostly a change of colour.
    Image.fromarray(pixels).save(file, "JPEG", quality=90, subsampling="4:4:4")
    return file.getvalue()
