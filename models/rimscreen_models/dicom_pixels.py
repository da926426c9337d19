"""The picture in a DICOM file."""

import io

import numpy as np
from PIL import Image, JpegImagePlugin
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, get_frame
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

from rimscreen_models.dicom import DAMAGED, read_tags
from rimscreen_models.limits import check_pixels
from rimscreen_models.results import Refused

SEVERAL_FRAMES = "The DICOM file holds several frames. Export each photograph as a file of its own."
# Where the rows and the columns run, as the EXIF orientation that means the same.
ORIENTATIONS = {"LF": 1, "RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}


def open_dicom(data: bytes) -> tuple[Image.Image, int] | None:
    """The picture and its orientation. None if the file is not DICOM."""
    tags = read_tags(io.BytesIO(data), with_pixels=True)
    if tags is None:
        return None
    if not tags.get("PixelData"):
        raise Refused(DAMAGED)
    if "TransferSyntaxUID" not in tags.file_meta:
        implicit = tags.original_encoding[0]
        tags.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    syntax = tags.file_meta.TransferSyntaxUID
    if syntax.is_compressed and sum(map(_opens_a_frame, generate_fragments(tags.PixelData))) > 1:
        raise Refused(SEVERAL_FRAMES)
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and tags.BitsAllocated == 8:
        image = _open_jpeg(get_frame(tags.PixelData, 0, number_of_frames=1), tags)
    else:
        image = _decode(tags, syntax)
    across_per_down = _pixel_shape(tags)
    if abs(across_per_down - 1) > 0.01:
        raise Refused("The DICOM picture's pixels are not square. Export it with square pixels.")
    return image, _orientation(tags)


def _orientation(tags: Dataset) -> int:
    """EXIF inside a frame says nothing. Letters after a direction's first only refine it."""
    directions = tags.get("PatientOrientation") or ()
    return ORIENTATIONS.get("".join(way.upper().strip(" AP")[:1] for way in directions), 1)


def _opens_a_frame(fragment: bytes) -> bool:
    return fragment.startswith((b"\xff\xd8\xff", b"\xff\x4f\xff\x51"))  # JPEG, JPEG 2000


def _pixel_shape(tags: Dataset) -> float:
    down, across = tags.get("PixelAspectRatio") or (1, 1)
    return float(across / down) if down and across else 1.0


def _open_jpeg(frame: bytes, tags: Dataset) -> Image.Image:
    # Cameras mislabel a JPEG's colours and planar order, so the stream itself is believed.
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(frame))
    check_pixels(*image.size)
    unmarked = "jfif" not in image.info and "adobe" not in image.info and image.layer[0][0] != ord("R")
    if unmarked and image.mode == "RGB" and tags.PhotometricInterpretation == "RGB":
        image.draft("YCbCr", None)
        planes = np.asarray(image)
        _, second, third = planes[::8, ::8].mean(axis=(0, 1))
        if second > third + 1:  # a retina has more green than blue, but less Cb than Cr
            return Image.fromarray(planes)
    return image


def _decode(tags: Dataset, syntax: uid.UID) -> Image.Image:
    if syntax.is_compressed and syntax != uid.RLELossless:
        tags.PlanarConfiguration = 0  # these streams carry their own order
    levels = pixel_array(tags)
    if levels.ndim != 2 + (tags.SamplesPerPixel > 1):
        raise Refused(SEVERAL_FRAMES)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        levels = apply_color_lut(levels, tags)
    if levels.dtype != np.uint8:
        # BitsStored often overstates the depth, so the values decide.
        levels = (levels.clip(0) >> max(int(levels.max()).bit_length() - 8, 0)).astype(np.uint8)
    return Image.fromarray(levels)
