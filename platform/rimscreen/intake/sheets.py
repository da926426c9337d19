"""A CSV or XLSX file as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date
from functools import partial
from typing import Any

from rimscreen.core.problems import Problem
from rimscreen.intake.limits import check_rows

MAX_UNPACKED_BYTES = 200_000_000

Sheet = Iterator[list[str]]

# About styles and extensions, which a manifest does not need.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


def sheets_in(data: bytes) -> Iterator[Sheet]:
    """Each worksheet; for CSV, the file as each separator would split it."""
    if data.startswith(b"PK"):
        yield from _worksheets(data)
        return
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Problem("The manifest is an old XLS workbook, or has a password. Save it as XLSX or CSV.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Problem("The manifest is not UTF-8 text. Save it as CSV UTF-8, or as XLSX.") from None
    for separator in ",;\t|":
        yield _split(text, separator)


def _split(text: str, separator: str) -> Sheet:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        yield from rows
    except csv.Error:
        raise Problem(f"The manifest has a quotation mark left open before line {rows.line_num}.") from None


def _worksheets(data: bytes) -> Iterator[Sheet]:
    import openpyxl  # slow to import

    try:
        _check_size(zipfile.ZipFile(io.BytesIO(data)))
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
            yield iter([[_shown(cell) for cell in row] for row in sheet.iter_rows()])
    except (Problem, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise Problem("The manifest is not a workbook that can be read. Save it as XLSX or CSV.") from error


def _check_size(book: zipfile.ZipFile) -> None:
    """Before it is parsed, which is slow."""
    if sum(entry.file_size for entry in book.filelist) > MAX_UNPACKED_BYTES:
        raise Problem(f"The manifest unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")
    for entry in book.filelist:
        with book.open(entry) as part:
            rows = sum(chunk.count(b"</row>") for chunk in iter(partial(part.read, 1 << 20), b""))
        check_rows(rows - 1)  # less the header


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()[:10]
    # Past fifteen digits a spreadsheet has rounded the number, and it stays in a form that is refused.
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:E}"
    if isinstance(value, int | float) and value == int(value):
        zeros = re.fullmatch(r"0+", cell.number_format or "")
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    return "" if value is None else str(value)
