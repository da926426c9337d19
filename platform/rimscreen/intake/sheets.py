"""A CSV or XLSX file as rows of text."""

import csv
import io
from collections.abc import Iterator

from rimscreen.core.problems import Problem
from rimscreen.intake.cells import NoList, Sheet
from rimscreen.intake.limits import MAX_CELLS
from rimscreen.intake.text import OF_SPREADSHEETS, encoding_of

SEPARATORS = ",;\t|"


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def sheets_in(data: bytes) -> Iterator[Sheet]:
    """Each worksheet; for CSV, the file as each separator would split it."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Problem("The file is an old XLS workbook, or has a password. Save it as XLSX or CSV.")
    if is_workbook(data):
        from rimscreen.intake.workbooks import worksheets  # slow to import

        return worksheets(data)
    if sum(map(data.count, f"{SEPARATORS}\r\n".encode())) > MAX_CELLS:
        raise Problem(f"The sheet has more than the limit of {MAX_CELLS:,} cells.")
    if not (encoding := encoding_of(data, OF_SPREADSHEETS)):
        raise NoList("The file is neither text nor a workbook. Save it as XLSX or CSV.")
    return (_split(data, encoding, separator) for separator in SEPARATORS)


def _split(data: bytes, encoding: str, separator: str) -> Sheet:
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    rows = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        yield from (row for row in enumerate(rows, start=1) if any(row[1]))
    except csv.Error:
        raise Problem(f"The sheet has a quotation mark left open before line {rows.line_num}.") from None
    except UnicodeError:
        raise Problem("The sheet's text is damaged or cut short. Save it again.") from None
