"""Where things are in the object store. Keys hold digests, never file names."""

from typing import Literal

PictureSize = Literal["full", "view", "thumbnail"]


def original_key(sha256: str) -> str:
    return f"originals/{sha256[:2]}/{sha256}"


def picture_key(sha256: str, size: PictureSize) -> str:
    return f"pictures/{sha256[:2]}/{sha256}-{size}.jpg"
