"""The results CSV: one row for every input file, whatever became of it."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from rimscreen_models.results import DIRECTIONS, FLAG_MESSAGES, Assessment, Eye, Record

PROFILE_COLUMNS = [f"cdr_{direction:03}" for direction in DIRECTIONS]
COLUMNS = [
    *("file", "status", "reason", "eye", "eye_source", "quality", "vcdr", "hcdr", "cdar"),
    *PROFILE_COLUMNS,
    *("spagen_probability", "rds", "ssgl_vcdr", "risk", "suggestion", "mask", "model", "band"),
]


class Result(Record):
    file: str
    status: str
    reason: str | None = None
    eye: Eye | None = None
    eye_source: str | None = None
    quality: float | None = None
    assessment: Assessment | None = None
    mask: str | None = None
    model: str | None = None


def shown(path: Path) -> str:
    """A path as text, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def check_replaceable(out: Path) -> None:
    """`--out *.jpg`, with the CSV's name forgotten, must not overwrite a photograph."""
    if out.is_file():
        with out.open("rb") as file:
            if b"\0" in file.read(1024):
                raise ValueError(
                    f"{out} is not a CSV file, so it will not be replaced. Give --out another name."
                )


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell


def write_csv(results: Iterable[Result], out: TextIO) -> None:
    writer = csv.DictWriter(out, COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for result in results:
        cells = dict(result)
        if assessment := result.assessment:
            cells |= dict(assessment) | dict(assessment.profile)
            cells |= zip(PROFILE_COLUMNS, assessment.profile.cdr, strict=True)
            if "eye_disagrees" in assessment.flags and not result.reason:
                cells["reason"] = FLAG_MESSAGES["eye_disagrees"]
        writer.writerow({column: _cell(column, cells.get(column)) for column in COLUMNS})


def _cell(column: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6f}" if column in ("risk", "spagen_probability") else f"{value:.4f}"
    return "" if value is None else as_text(str(value))
