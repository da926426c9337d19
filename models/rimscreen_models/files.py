"""Finding the files that a user named."""

import os
from collections.abc import Iterable
from pathlib import Path


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Each path in turn; for a folder, every file below it, by name.

    A missing file or an unreadable folder stays in the list, so that it gets its own reason.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        found += _below(path) if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def without(files: Iterable[Path], one: Path) -> list[Path]:
    return [file for file in files if file.name != one.name or file.resolve() != one.resolve()]


def _below(top: Path) -> list[Path]:
    found, seen = [], set()
    walk = os.walk(top, followlinks=True, onerror=lambda error: found.append(Path(error.filename)))
    for folder, folders, names in walk:
        if (real := Path(folder).resolve()) in seen:  # links can loop
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        found += [Path(folder, name) for name in names]
    return sorted(found)
