"""The names of the files in a batch, whichever system wrote them."""

import re
import unicodedata

# The upload page applies these as well, so they keep to what JavaScript can read.
MANIFEST = r"(^|[/\\])manifest[^/\\]*\.(csv|tsv|xlsx|xls)$"
SPREADSHEET = r"(^|[/\\])(?!~\$|\._)[^/\\]*\.(csv|tsv|xlsx|xlsm|xls|ods)$"  # but not Excel's lock on one
ARCHIVE = r"\.zip$"


def is_manifest(name: str) -> bool:
    return bool(re.search(MANIFEST, name, re.IGNORECASE))


def is_spreadsheet(name: str) -> bool:
    return bool(re.search(SPREADSHEET, name, re.IGNORECASE))


def is_archive(name: str) -> bool:
    return bool(re.search(ARCHIVE, name, re.IGNORECASE))


def parts_of(name: str) -> list[str]:
    """Its folders and its own name. macOS spells accents in two characters, and spreadsheets in one."""
    return [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name)) if part not in ("", ".")]
