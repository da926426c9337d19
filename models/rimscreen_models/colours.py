"""From the numbers that a file stores to the eight-bit sRGB that the models read and graders see."""

import io
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from rimscreen_models.views import Pixels

Levels = NDArray[Any]

ADOBE_GAMMA = 563 / 256
ADOBE_TO_SRGB = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])  # in linear light


def white_of(levels: Levels) -> float:
    """The level that is white. Files often overstate their depth, so the values decide."""
    top = float(np.nanmax(levels))
    if levels.dtype.kind == "f":
        return max(top, 1.0)
    sample = levels[::7, ::7].astype(np.int64)
    if 255 < top < 1 << 16 and not ((sample % 257).any() and (sample % 256).any()):
        return 1 << 16  # widened from eight bits, so a dark picture really is dark
    return 1 << max(int(top).bit_length(), 8)


def eight_bits(levels: Levels, white: float) -> Pixels:
    scaled = np.multiply(levels, 256 / white, dtype=np.float32)
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).astype(np.uint8)


def from_planes(planes: Image.Image, labelled_ybr: bool) -> Image.Image:
    """Three planes as RGB. Cameras swap the labels RGB and YBR, so the label decides only if they cannot."""
    sample = planes.resize((64, 64), Image.Resampling.NEAREST)
    luma, cb, cr = np.asarray(sample, float).reshape(-1, 3).T - [[0], [128], [128]]
    as_rgb = np.stack([luma + 1.402 * cr, luma - 0.344 * cb - 0.714 * cr, luma + 1.772 * cb])
    impossible = np.mean(np.abs(as_rgb - 127.5).max(axis=0) > 140) > 0.1
    # A retina has more green than blue, and they rise together. It has less Cb than Cr, and they do not.
    redness = np.mean(cr - cb)
    together = np.cov(cb, cr)[0, 1] > 0.5 * cb.std() * cr.std()
    if impossible or (together and redness < -3):
        ybr = False
    else:
        ybr = labelled_ybr or redness > 40 or (redness > -1 and not together)
    return Image.merge("YCbCr" if ybr else "RGB", planes.split()).convert("RGB")


def profile_of(image: Image.Image) -> bytes | None:
    return image.info.get("icc_profile") or None


def says_adobe_rgb(exif: Image.Exif) -> bool:
    """A camera that is set to Adobe RGB embeds no profile, and says so only here."""
    with suppress(Exception):
        return bool(exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03")
    return False


def to_srgb(image: Image.Image, profile: bytes | None, adobe_rgb: bool) -> Image.Image | None:
    """None if the colours are sRGB already, or if the profile is of no use, as a browser would find too."""
    if not profile:
        return _from_adobe_rgb(image) if adobe_rgb and image.mode == "RGB" else None
    with suppress(OSError, ValueError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB"):
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
    return None


def _from_adobe_rgb(image: Image.Image) -> Image.Image:
    light = np.linspace(0, 1, 1 << 16)
    encoded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    linear = (np.linspace(0, 1, 256) ** ADOBE_GAMMA * 65535).round().astype(np.uint16)
    mixed = cv2.transform(cv2.LUT(np.asarray(image), linear), ADOBE_TO_SRGB)
    return Image.fromarray((encoded * 255).round().astype(np.uint8)[np.asarray(mixed, np.uint16)])
