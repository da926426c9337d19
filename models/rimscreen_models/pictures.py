"""Bytes in, an upright RGB picture out. The content decides the format, never the name."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from rimscreen_models.limits import check_bytes, check_pixels
from rimscreen_models.results import Refused
from rimscreen_models.views import Pixels

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000")
Image.MAX_IMAGE_PIXELS = None  # check_pixels holds the limit, and names it
TURNS = {  # what sets each EXIF orientation upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Picture:
    """`pixels` may be reduced. `width` and `height` are the full upright size."""

    pixels: Pixels
    width: int
    height: int
    from_dicom: bool = False

    @property
    def scale(self) -> tuple[float, float]:
        """From `pixels` to photograph coordinates."""
        return self.width / self.pixels.shape[1], self.height / self.pixels.shape[0]


def decode(data: bytes, at_least: int | None = 900) -> Picture:
    """Decode, reducing by a whole factor while the short side keeps `at_least` pixels."""
    check_bytes(len(data))
    try:
        if image := _open(data):
            return _upright(image, _exif_orientation(image), at_least, from_dicom=False)
        return _upright(*_open_dicom(data), at_least, from_dicom=True)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # decoders fail on damaged files in every way there is
        raise Refused("The picture is damaged or cut short. Export it from the camera again.") from error


def _open(data: bytes) -> Image.Image | None:
    if data[128:132] == b"DICM":  # its preamble may be a TIFF header
        return None
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        return None
    check_pixels(*image.size)
    _check_one_picture(image)
    return image


def _open_dicom(data: bytes) -> tuple[Image.Image, int]:
    from rimscreen_models.dicom_pixels import open_dicom  # pydicom is slow to import

    if (opened := open_dicom(data)) is None:
        raise Refused("This is not a readable JPEG, PNG, TIFF, BMP, WebP, JPEG 2000 or DICOM picture.")
    return opened


def _exif_orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF as it opens it.
    return 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)


def _check_one_picture(image: Image.Image) -> None:
    """Cameras add small previews as further frames. Anything larger would be a photograph lost."""
    if not getattr(image, "is_animated", False):
        return
    width = image.width
    for frame in range(1, 5):
        try:
            image.seek(frame)
        except EOFError:
            image.seek(0)
            return
        if image.width > 0.7 * width:
            break
    raise Refused("The file holds several pictures. Export each as a file of its own.")


def _upright(image: Image.Image, orientation: int, at_least: int | None, from_dicom: bool) -> Picture:
    width, height = image.size
    factor = max(min(width, height) // at_least, 1) if at_least else 1
    if factor > 1:
        image.draft("RGB", (width // factor, height // factor))
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    if orientation in TURNS:
        image = image.transpose(TURNS[orientation])
    image = _as_rgb(image)
    if at_least and min(image.size) >= 2 * at_least:
        image = image.reduce(min(image.size) // at_least)
    return Picture(np.asarray(image), width, height, from_dicom)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert would clip these to white
        levels = np.asarray(image, np.float32).clip(0)
        image = Image.fromarray((levels * (255 / max(float(levels.max()), 1e-6))).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
