"""What a file's name says."""

import re
from pathlib import PureWindowsPath

from rimscreen_models.results import Eye

_WORD = re.compile(r"(?<![^\W\d_])(right|left|od|os)(?:eye)?(?![^\W\d_])", re.IGNORECASE)
# A lone letter may be an initial or part of an id, so it counts only set apart, and at the end.
_LETTER = re.compile(r"(?:^|[ ._(-])([RL])E?[\d ._()-]*$", re.IGNORECASE)
_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx"}


def without_extension(name: str) -> str:
    return re.sub(r"\.(?!left$|right$)[a-z]\w{2,4}$", "", name, flags=re.IGNORECASE)


def eye_from_name(name: str) -> Eye | None:
    """The eye in `123_left.jpg`, `RET002OD.jpg` or `x-R.jpg`. None if the name gives none, or both."""
    stem = without_extension(PureWindowsPath(name).name)
    words = _WORD.findall(stem) or _LETTER.findall(stem)
    eyes: set[Eye] = {"R" if word.lower() in ("right", "od", "r") else "L" for word in words}
    return eyes.pop() if len(eyes) == 1 else None


def is_clutter(name: str) -> bool:
    """Whether an operating system left the file there."""
    path = PureWindowsPath(name.lower())  # it takes either kind of slash
    return path.name.startswith("._") or not _CLUTTER.isdisjoint(path.parts)
