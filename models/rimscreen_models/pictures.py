"""Bytes in, an upright sRGB picture out. The content decides the format, never the name."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from rimscreen_models import rasters
from rimscreen_models.colours import profile_of, says_adobe_rgb, to_srgb
from rimscreen_models.limits import check_bytes
from rimscreen_models.rasters import DAMAGED, FORMATS, Raster
from rimscreen_models.results import Refused
from rimscreen_models.views import Pixels

LONGEST_CAMERA = 100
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
    recoloured: bool = False  # the file's own colours are not sRGB

    @property
    def scale(self) -> tuple[float, float]:
        """From `pixels` to photograph coordinates."""
        return self.width / self.pixels.shape[1], self.height / self.pixels.shape[0]


def decode(data: bytes, at_least: int | None = 900) -> Picture:
    """Decode, reducing by a whole factor while the short side keeps `at_least` pixels.

    With None, only a picture that is too large to show is reduced.
    """
    check_bytes(len(data))
    try:
        raster = _read(data, at_least)
        return _shown(raster or _read_dicom(data, at_least), from_dicom=raster is None)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # decoders fail on damaged files in every way there is
        raise Refused(DAMAGED, "damaged") from error


def read_camera(file: IO[bytes]) -> str | None:
    """From the header alone. A picture past a limit is refused; any other fault is for `decode` to name."""
    try:
        # Not the picture's own method, which decodes a PNG.
        with rasters.header_of(file) as header:
            exif = Image.Image.getexif(header) if header else Image.Exif()
            make, model = (
                exif.get(tag, "").strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model)
            )
    except (Refused, MemoryError):
        raise
    except Exception:
        return None
    return str(model if model.startswith(make) else f"{make} {model}").strip()[:LONGEST_CAMERA] or None


def _read(data: bytes, at_least: int | None) -> Raster | None:
    # A DICOM file's preamble may be a TIFF header.
    if data[128:132] == b"DICM" or not (image := rasters.open_image(data)):
        return None
    _check_one_picture(image)
    size, profile, exif = image.size, profile_of(image), image.getexif()
    # Pillow turns a TIFF as it opens it.
    orientation = 1 if image.format == "TIFF" else exif.get(ExifTags.Base.Orientation, 1)
    adobe_rgb = says_adobe_rgb(exif)
    return Raster(rasters.load(image, data, at_least), size, orientation, profile, adobe_rgb)


def _read_dicom(data: bytes, at_least: int | None) -> Raster:
    from rimscreen_models.dicom_pixels import read_pixels  # pydicom is slow to import

    if raster := read_pixels(data, at_least):
        return raster
    raise Refused(f"This is not a readable {', '.join(FORMATS.values())} or DICOM picture.", "unsupported")


def _check_one_picture(image: Image.Image) -> None:
    """Cameras add small previews as further frames. Anything larger would be a photograph lost."""
    if not getattr(image, "is_animated", False):
        return
    first, width = image.tell(), image.width
    for frame in range(5):
        try:
            image.seek(frame)
        except EOFError:
            image.seek(first)
            return
        if frame != first and image.width > 0.7 * width:
            break
    raise Refused("The file holds several pictures. Export each as a file of its own.", "several_pictures")


def _shown(raster: Raster, from_dicom: bool) -> Picture:
    recoloured = to_srgb(raster.image, raster.profile, raster.adobe_rgb)
    raster.image = recoloured or raster.image
    if raster.image.mode != "RGB":
        raster.image = raster.image.convert("RGB")
    if raster.orientation in TURNS:
        raster.image = raster.image.transpose(TURNS[raster.orientation])
    width, height = raster.size[::-1] if raster.orientation in (5, 6, 7, 8) else raster.size
    return Picture(np.asarray(raster.image), width, height, from_dicom, recoloured is not None)
