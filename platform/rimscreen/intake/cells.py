"""What a CSV file and a workbook are both read as."""

import re
from collections.abc import Iterator

from rimscreen.core.problems import Problem
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH

Sheet = Iterator[tuple[int, list[str]]]  # each row that is not empty, with its number

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MADE_A_DATE = re.compile(rf"\d\d?-{_MONTH}(-\d\d)?|{_MONTH}-\d\d")  # as Excel saves 12-3 or 3-45
NOTHING = {"", "-", "n/a", "#n/a", "null"}
_MANGLED = re.compile(r"\d([.,]\d+)?E\+\d+|#[A-Z/0]+[!?]", re.IGNORECASE)
_AS_TEXT = re.compile(r"""^="(.*)"$|^'(.*)$""")  # how people keep a spreadsheet from dropping zeros


class NoList(Problem):
    """The file is no list of photographs, which is a fault only if it was said to be one."""


class DateCell(str):
    """The spreadsheet holds a date there, whatever was typed."""


def tidy(cell: str) -> str:
    if isinstance(cell, DateCell):
        return cell
    cell = cell.strip().strip("\0\u200b\u200e\ufeff")
    return (_AS_TEXT.sub(r"\1\2", cell) if cell.startswith(("=", "'")) else cell).strip()


def fault_of_id(identifier: str) -> str | None:
    if isinstance(identifier, DateCell) or _MADE_A_DATE.fullmatch(identifier):
        return (
            f"a spreadsheet has turned the patient id into a date, {identifier}. Format the column as text, "
            "and type the id again."
        )
    if _MANGLED.fullmatch(identifier):
        return f"a spreadsheet has turned the patient id into {identifier}."
    if len(identifier) > MAX_IDENTIFIER_LENGTH:
        return f"the patient id is longer than the limit of {MAX_IDENTIFIER_LENGTH} characters."
    return None
