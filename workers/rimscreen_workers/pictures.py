"""The JPEGs that pages show: upright, and with none of the metadata that could name a patient."""

import io
import re
from collections.abc import Iterator

from PIL import ExifTags, Image

from rimscreen.analysis.keys import PictureSize
from rimscreen_models.pictures import Picture, decode

LONGEST_SIDES: dict[PictureSize, int] = {"view": 3200, "thumbnail": 160}

MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")
END = b"\xff\xd9"
# Comments, and every application segment but JFIF's and Adobe's, which say how the colours are coded.
METADATA = {0xFE, *range(0xE1, 0xEE), 0xEF}


def pictures_of(original: bytes, picture: Picture) -> Iterator[tuple[PictureSize, bytes]]:
    if _is_plain_jpeg(original):
        yield "full", _without_metadata(original)
    else:
        whole = picture if picture.scale == (1, 1) else decode(original, at_least=None)
        yield "full", _jpeg(Image.fromarray(whole.pixels))
    image = Image.fromarray(picture.pixels)
    for size, longest_side in LONGEST_SIDES.items():
        image.thumbnail((longest_side, longest_side), Image.Resampling.BILINEAR)
        yield size, _jpeg(image)


def _jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    # Full chroma: a cup's edge is mostly a change of colour.
    image.save(file, "JPEG", quality=90, subsampling="4:4:4")
    return file.getvalue()


def _is_plain_jpeg(data: bytes) -> bool:
    if not data.startswith(b"\xff\xd8\xff") or data[128:132] == b"DICM":
        return False
    image = Image.open(io.BytesIO(data))
    return image.mode == "RGB" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _without_metadata(jpeg: bytes) -> bytes:
    """The same pixels, with no second compression. Whatever follows the picture's end goes too."""
    kept, position = [jpeg[:2]], 2
    while marker := MARKER.search(jpeg, position):
        start = marker.start()
        kept.append(jpeg[position:start])
        if marker[0] == END:
            break
        position = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if marker[0][1] not in METADATA:
            kept.append(jpeg[start:position])
    else:
        kept.append(jpeg[position:])
    return b"".join([*kept, END])
