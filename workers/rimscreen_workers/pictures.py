"""The JPEGs that pages show: upright, and with none of the metadata that could name a patient."""

import io
from collections.abc import Iterator

from PIL import Image

from rimscreen.analysis.keys import PictureSize
from rimscreen.analysis.pictures import is_plain_jpeg, without_metadata
from rimscreen_models.pictures import Picture, decode

LONGEST_SIDES: dict[PictureSize, int] = {"view": 3200, "thumbnail": 160}


def pictures_of(original: bytes, picture: Picture) -> Iterator[tuple[PictureSize, bytes]]:
    if is_plain_jpeg(original):
        yield "full", without_metadata(original)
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
