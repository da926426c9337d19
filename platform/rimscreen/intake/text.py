"""Bytes as text. A spreadsheet's CSV and a ZIP's names do not say their encoding."""

import re
from itertools import islice

import chardet

Weights = dict[str, float]  # each encoding to try, and how much its score counts

# At an equal weight, Chinese names pass for Korean.
_ANYWHERE: Weights = dict.fromkeys(["utf-8", "cp874", "cp932", "cp949", "big5hkscs"], 1) | {"gb18030": 3}
OF_ZIPS = _ANYWHERE | {f"cp{number}": 1 for number in (437, 720, 737, 775, 850, 852, 857, 862, 866)}
OF_SPREADSHEETS = {
    **_ANYWHERE,
    **dict.fromkeys(["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"], 1),
    **{f"cp{number}": 1 for number in range(1250, 1258)},
    **dict.fromkeys(["mac-roman", "cp850", "cp852", "cp866"], 0.5),  # Excel's Macintosh and MS-DOS CSV
}
# How far the best reading must lead another to be believed. Western and Korean names score low.
LEAD, LEAD_OVER = 1.2, {"cp1252": 3, "cp949": 3}
_ACCENTED = re.compile(rb"(?<![ @-\xff])[ @-\x7f]*+[\x80-\xff][ @-\xff]*")


def encoding_of(data: bytes, among: Weights) -> str | None:
    """None if the bytes are not text."""
    return next(iter(_scores(_telling(data), among)), None)


def letters_in_doubt(data: bytes, among: Weights) -> set[str]:
    """Those of its best reading that a reading nearly as good does not have."""
    telling = _telling(data)
    scores = _scores(telling, among)
    best = max(scores.values(), default=0)
    readings = [
        set(telling.decode(encoding, "replace"))
        for encoding, score in scores.items()
        if score * LEAD_OVER.get(encoding, LEAD) >= best
    ]
    return {letter for other in readings[1:] for letter in readings[0] - other if not letter.isascii()}


def _telling(data: bytes) -> bytes:
    """Among many ids and dates, a few accents would count for nothing."""
    if b"\0" in data:  # UTF-16, or not text
        return data
    return b" ".join(found[0] for found in islice(_ACCENTED.finditer(data), 2000))


def _scores(data: bytes, among: Weights) -> dict[str, float]:
    """Best first."""
    found = chardet.detect_all(data, ignore_threshold=True, include_encodings=among, compat_names=False)
    scores = {name: one["confidence"] * among.get(name, 1) for one in found if (name := one["encoding"])}
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))
