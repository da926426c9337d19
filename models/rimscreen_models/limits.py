"""The largest picture that we take. Within these limits, a worker needs under 1 GB for any one file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, cast

from rimscreen_models.results import Refused

MAX_BYTES = 256_000_000
LARGE_BYTES = 160_000_000
MAX_COMPRESSED_BYTES = 64_000_000  # in the formats whose decoders copy the file, or need the most besides
MAX_SIDE = 20_000
MAX_PIXELS = 52_000_000
# A baseline JPEG can be reduced while it is decoded. The others need the most memory for each pixel.
MAX_PIXELS_OF = {
    "baseline JPEG": 120_000_000,
    "JPEG 2000": 25_000_000,
    "WebP": 33_000_000,
    "CMYK JPEG": 33_000_000,
    "lossless DICOM": 33_000_000,
    "more than eight bits": 25_000_000,
    "a file over 160 MB": 25_000_000,
    "16-bit lossless DICOM": 17_000_000,
}
MAX_HEADER_BYTES = 32_000_000
MAX_HEADER_VALUES = 200_000


def check_bytes(size: int) -> None:
    if not size:
        raise Refused("The file is empty.", "damaged")
    if size > MAX_BYTES:
        raise Refused(f"The file is larger than the limit of {MAX_BYTES // 10**6} MB.", "too_large")


def check_compressed_bytes(size: int, kind: str) -> None:
    if size > MAX_COMPRESSED_BYTES:
        raise Refused(
            f"The file is larger than the limit of {MAX_COMPRESSED_BYTES // 10**6} MB for {kind}. "
            "Export it smaller.",
            "too_large",
        )


def check_pixels(width: int, height: int, kind: str) -> None:
    if width * height > (most := MAX_PIXELS_OF.get(kind, MAX_PIXELS)):
        raise Refused(
            f"The picture is larger than the limit of {most // 10**6} megapixels for {kind}. "
            "Export it smaller.",
            "too_large",
        )
    if max(width, height) > MAX_SIDE:
        raise Refused(f"A side of the picture is longer than the limit of {MAX_SIDE:,} pixels.", "too_large")


class _Meter(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.bytes_left, self.values_left = MAX_HEADER_BYTES, MAX_HEADER_VALUES

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        self.check()
        chunk = self.file.read(size if 0 <= size <= self.bytes_left else self.bytes_left + 1)
        self.bytes_left -= len(chunk)
        self.values_left -= 1 + chunk.count(b"\\")  # DICOM parts values with a backslash
        self.check()
        return chunk

    def check(self) -> None:
        if min(self.bytes_left, self.values_left) < 0:
            raise Refused(
                f"The file's tags pass the limit of {MAX_HEADER_VALUES:,} values or "
                f"{MAX_HEADER_BYTES // 10**6} MB. Export the photograph alone.",
                "too_large",
            )


@contextmanager
def metered(file: IO[bytes]) -> Iterator[BinaryIO]:
    """The file, for a parser of headers, which would otherwise read as many tags as the file has."""
    meter = _Meter(file)
    try:
        yield cast(BinaryIO, meter)
    finally:
        meter.check()  # parsers swallow errors, or raise their own instead
