"""Where things are in the object store. Keys hold digests, never file names."""

import re
from typing import Literal

PictureSize = Literal["full", "view", "thumbnail"]


def original_key(sha256: str) -> str:
    return f"originals/{sha256[:2]}/{sha256}"


def picture_key(sha256: str, size: PictureSize) -> str:
    return f"pictures/{sha256[:2]}/{sha256}-{size}.jpg"


def digest_in(key: str) -> str | None:
    """Of the upload that this object is, or was made from."""
    return match[1] if (match := re.match(r"(?:originals|pictures)/\w\w/([0-9a-f]{64})", key)) else None


def model_key(sha256: str) -> str:
    """One file of a bundle. Versions that differ only in their figures share theirs."""
    return f"models/{sha256}"
