"""The JPEGs that pages show. A plain JPEG is its own full-size picture, less its metadata."""

import io
import re
from contextlib import suppress

from PIL import ExifTags

from rimscreen.core.keys import PictureSize, picture_key
from rimscreen.core.objects import Objects
from rimscreen.core.originals import read_original
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway import analysis_jobs
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.rasters import header_of
from rimscreen_models.results import Refused

MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")
END = b"\xff\xd9"
# Comments, and every application segment but JFIF's and Adobe's, which say how the colours are coded.
METADATA = {0xFE, *range(0xE1, 0xEE), 0xEF}
PROFILE = b"ICC_PROFILE\0"  # without which a browser would show false colours


def picture_of(programme: Programme, photograph: Photograph, size: PictureSize) -> bytes:
    """Hurries the workers if only they can make it."""
    if picture := find_picture(programme.objects, photograph.sha256, size):
        return picture
    with programme.database.write() as db:
        analysis_jobs.hurry(db, photograph.id)
    raise NotFound("The picture has not been made yet.")


def find_picture(objects: Objects, sha256: str, size: PictureSize) -> bytes | None:
    """Decodes nothing. Where no worker has stored the picture, the original stands in if it can."""
    with suppress(NotFound):
        return objects.get(picture_key(sha256, size))
    original = read_original(objects, sha256)
    return without_metadata(original) if is_plain_jpeg(original) else None


def is_plain_jpeg(data: bytes) -> bool:
    if data.startswith(b"\xff\xd8\xff") and data[128:132] != b"DICM":
        with suppress(OSError, Refused), header_of(io.BytesIO(data)) as image:
            return bool(
                image and image.mode == "RGB" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            )
    return False


def without_metadata(jpeg: bytes) -> bytes:
    """The same pixels, with no second compression. Whatever follows the picture's end goes too."""
    kept, position = [jpeg[:2]], 2
    while marker := MARKER.search(jpeg, position):
        start = marker.start()
        kept.append(jpeg[position:start])
        if marker[0] == END:
            break
        position = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if marker[0][1] not in METADATA or jpeg.startswith(PROFILE, start + 4):
            kept.append(jpeg[start:position])
    else:
        kept.append(jpeg[position:])
    return b"".join([*kept, END])
