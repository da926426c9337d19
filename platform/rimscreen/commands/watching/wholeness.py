"""Which of a camera's files are photographs, and whether it has finished writing one."""

import io
from pathlib import PurePath

from PIL import Image

from rimscreen_models.dicom_pixels import JPEG, pixel_data
from rimscreen_models.dicom_tags import is_dicom, tags_and_pixels
from rimscreen_models.pictures import decode
from rimscreen_models.results import Refused

PICTURES = {
    ".avif",
    ".bmp",
    ".dcm",
    ".heic",
    ".j2k",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
}
TEMPORARY = {".crdownload", ".filepart", ".part", ".partial", ".temp", ".tmp"}
PNG, END_OF_JPEG = b"\x89PNG", b"\xff\xd9"


def is_named_as_picture(name: str) -> bool:
    return PurePath(name).suffix.lower() in PICTURES


def opens_as_picture(opening: bytes) -> bool:
    return opening.startswith((JPEG, PNG)) or is_dicom(io.BytesIO(opening))


def is_temporary(name: str) -> bool:
    """Its real name, which may tell its patient, is yet to come."""
    return PurePath(name).suffix.lower() in TEMPORARY or PurePath(name).name.startswith((".", "~"))


def is_whole(data: bytes) -> bool:
    file = io.BytesIO(data)
    try:
        if is_dicom(file):
            with tags_and_pixels(file) as (tags, rest):
                pixel_data(tags, rest)
            return True
        decode(data, at_least=64)
        if data.startswith(JPEG):  # a decoder takes the zeros of a file that was sized first for picture
            file.seek(0)
            Image.open(file)  # which stops at the picture's own scan, past any thumbnail
            return data.find(END_OF_JPEG, file.tell()) > 0
        return True
    except Refused as refusal:
        return refusal.code not in ("damaged", "unsupported")
    except Exception:  # parsers fail on half a file in every way there is
        return False


def may_be_unfilled(data: bytes) -> bool:
    """In an uncompressed picture, space that is yet to be written looks like its black surround."""
    return data.endswith(bytes(1024))
