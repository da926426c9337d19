"""Decoding JPEG, PNG and the like, in a file of their own or inside DICOM, within the limits."""

import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from rimscreen_models.colours import Levels, eight_bits, white_of
from rimscreen_models.limits import LARGE_BYTES, MAX_PIXELS_OF, check_compressed_bytes, check_pixels, metered
from rimscreen_models.results import Refused

# Pillow's name for each format, and people's. To open these it reads only a header...
BY_HEADER = {"JPEG": "JPEG", "PNG": "PNG", "TIFF": "TIFF", "BMP": "BMP", "JPEG2000": "JPEG 2000"}
# ...and to open these, the whole file.
BY_WHOLE = {"WEBP": "WebP", "AVIF": "AVIF", "HEIF": "HEIC"}
FORMATS = BY_HEADER | BY_WHOLE
DAMAGED = "The picture is damaged or cut short. Export it from the camera again."
MOST_PIXELS = max(MAX_PIXELS_OF.values())
MOST_PIXELS_KEPT = 26_000_000  # a larger picture is always reduced
MOST_SCANS = 100
# For each kind of WebP: where its width is, its bits, the bits to its height, and what both are short by.
WEBP_SIZES = {b" ": (26, 14, 16, 0), b"L": (21, 14, 14, 1), b"X": (24, 24, 24, 1)}
SCAN = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e][\x01-\x04]")

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
Image.MAX_IMAGE_PIXELS = MOST_PIXELS  # some decoders check this before we can
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass
class Raster:
    """A picture as it is stored, perhaps reduced, and what its file says of how to show it."""

    image: Image.Image
    size: tuple[int, int]  # before it was reduced
    orientation: int = 1  # as EXIF numbers them
    profile: bytes | None = None
    adobe_rgb: bool = False


@contextmanager
def header_of(file: IO[bytes]) -> Iterator[Image.Image | None]:
    """Only its size and tags are of use. None for a format that is not `BY_HEADER`."""
    file.seek(0)
    if (opening := file.read(30))[8:15] == b"WEBPVP8":
        check_pixels(*_size_of_webp(opening), "WebP")
    file.seek(0)
    with metered(file) as header:
        yield _open(header, BY_HEADER)


def _size_of_webp(opening: bytes) -> tuple[int, int]:
    """Pillow sets memory aside for the pixels before it says how many there are."""
    start, bits, step, less = WEBP_SIZES.get(opening[15:16], WEBP_SIZES[b" "])
    packed = int.from_bytes(opening[start:], "little")
    return packed % (1 << bits) + less, (packed >> step) % (1 << bits) + less


def open_image(data: bytes) -> Image.Image | None:
    """Not yet decoded. None if it is in none of the `FORMATS`."""
    with header_of(io.BytesIO(data)):
        image = _open(io.BytesIO(data), FORMATS)
    if not image and data[4:8] == b"ftyp" and data[8:11] in (b"avi", b"hei", b"mif"):
        raise Refused(DAMAGED, "damaged")
    if image and image.format in (*BY_WHOLE, "JPEG2000"):
        check_compressed_bytes(len(data), FORMATS[image.format])
    if image and len(data) > LARGE_BYTES:
        check_pixels(*image.size, "a file over 160 MB")
    if image and image.format in ("JPEG", "MPO"):
        scans = [scan[0][-1] for scan in itertools.islice(SCAN.finditer(data), MOST_SCANS + 1)]
        if len(scans) > MOST_SCANS:
            raise Refused(f"The JPEG has more than the limit of {MOST_SCANS} scans.", "too_large")
        if image.mode != "RGB" or min(scans, default=3) < 3:  # it cannot be reduced as it is decoded
            check_pixels(*image.size, "CMYK JPEG" if image.mode == "CMYK" else "this kind of JPEG")
    return image


def _open(file: IO[bytes], formats: dict[str, str]) -> Image.Image | None:
    try:
        image = Image.open(file, formats=list(formats))
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise Refused(
            f"The picture is larger than the limit of {MOST_PIXELS // 10**6} megapixels.", "too_large"
        ) from None
    kind = formats.get(image.format or "", "JPEG")  # a JPEG with previews is an MPO
    if kind == "JPEG":
        kind = "progressive JPEG" if "progressive" in image.info else "baseline JPEG"
    check_pixels(*image.size, kind)
    return image


def factor_for(size: tuple[int, int], at_least: int | None) -> int:
    least = math.ceil(math.sqrt(size[0] * size[1] / MOST_PIXELS_KEPT))
    return max(min(size) // at_least if at_least else 1, least, 1)


def load(image: Image.Image, data: bytes, at_least: int | None, mode: str = "RGB") -> Image.Image:
    """Decoded and reduced, in eight bits. A JPEG is left in `mode` if it is coded so."""
    size, factor, kind = image.size, factor_for(image.size, at_least), image.format
    # Pillow turns the whitest of more than eight bits to black.
    if kind == "JPEG2000" and data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F > 7:
        return _in_full_depth(data, size, at_least)
    image.draft(mode, (image.width // factor, image.height // factor))
    if image.mode.startswith(("I", "F")):  # convert would clip these to white
        check_pixels(*size, "more than eight bits")
        return from_levels(np.asarray(image), at_least)
    small = _reduced(image, image.mode if image.mode in (mode, "CMYK") else "RGB", at_least)
    # Pillow keeps the top eight of sixteen bits, which are all but empty if the camera filled twelve.
    if kind in ("PNG", "TIFF") and not any(small.histogram()[128:256]) and _has_sixteen_bits(image, data):
        image.close()
        return _in_full_depth(data, size, at_least)
    return small


def _has_sixteen_bits(image: Image.Image, data: bytes) -> bool:
    if isinstance(image, TiffImageFile):
        return image.mode != "CMYK" and 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return data[24] == 16


def _in_full_depth(data: bytes, size: tuple[int, int], at_least: int | None) -> Image.Image:
    check_pixels(*size, "more than eight bits")
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    if (levels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise Refused(DAMAGED, "damaged")
    return from_levels(levels[..., ::-1], at_least)


def _reduced(image: Image.Image, mode: str, at_least: int | None) -> Image.Image:
    factor = factor_for(image.size, at_least)
    if image.mode == mode:
        image.load()
        return image.reduce(factor) if factor > 1 else image

    def band(top: int, bottom: int) -> Image.Image:
        return image.crop((0, top, image.width, min(bottom, image.height))).convert(mode)

    return _in_bands(band, mode, image.size, factor)


def from_levels(levels: Levels, at_least: int | None) -> Image.Image:
    """Reduced, in eight bits."""
    size = levels.shape[1], levels.shape[0]
    white = None if levels.dtype == np.uint8 else white_of(levels)

    def band(top: int, bottom: int) -> Image.Image:
        return Image.fromarray(eight_bits(levels[top:bottom], white) if white else levels[top:bottom])

    return _in_bands(band, "RGB" if levels.ndim == 3 else "L", size, factor_for(size, at_least))


def _in_bands(
    band: Callable[[int, int], Image.Image], mode: str, size: tuple[int, int], factor: int
) -> Image.Image:
    """So that there is never a second copy of the whole picture."""
    small = Image.new(mode, (math.ceil(size[0] / factor), math.ceil(size[1] / factor)))
    for top in range(0, small.height, 64):
        small.paste(band(top * factor, (top + 64) * factor).reduce(factor), (0, top))
    return small
