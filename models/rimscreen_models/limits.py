"""The largest picture that we take."""

from rimscreen_models.results import Refused

MAX_BYTES = 256_000_000
MAX_PIXELS = 120_000_000


def check_bytes(size: int) -> None:
    if not size:
        raise Refused("The file is empty.")
    if size > MAX_BYTES:
        raise Refused(f"The file is larger than the limit of {MAX_BYTES // 10**6} MB.")


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refused(f"The picture is larger than the limit of {MAX_PIXELS // 10**6} megapixels.")
