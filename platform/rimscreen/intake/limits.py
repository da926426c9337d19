"""The most that one upload may bring. A picture's own limits are in `rimscreen_models.limits`."""

from rimscreen.core.problems import Problem
from rimscreen_models.results import Refused

MAX_FILES = 150_000  # in a batch, a ZIP or a manifest
MAX_ARCHIVE_BYTES = 20_000_000_000
MAX_UNPACKED_BYTES = 50_000_000_000
MAX_MANIFEST_BYTES = 32_000_000
MAX_CELLS = 5_000_000
MAX_COLUMNS = 256  # any further right are not read
MAX_CHARACTERS = 48_000_000
MAX_FILES_IN_PARCEL = 32
MAX_PARCEL_BYTES = 16_000_000
MAX_KEY_LENGTH = 100
MAX_NAME_LENGTH = 4096
MAX_IDENTIFIER_LENGTH = 128


def check_archive_bytes(size: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise Refused(
            f"The ZIP is larger than the limit of {MAX_ARCHIVE_BYTES // 10**9} GB. Send its folder.",
            "too_large",
        )


def check_manifest_bytes(size: int) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise Refused(
            f"The manifest is larger than the limit of {MAX_MANIFEST_BYTES // 10**6} MB.", "too_large"
        )


def check_characters(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise Problem(f"The workbook holds more than the limit of {MAX_CHARACTERS:,} characters.")


def check_rows(count: int) -> None:
    if count > MAX_FILES:
        raise Problem(f"The manifest has more than the limit of {MAX_FILES:,} rows.")
