"""Reading a hospital's spreadsheet of answers. A fault in one row refuses that row alone."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from rimscreen.core.database import MAX_ID
from rimscreen.core.problems import Problem
from rimscreen.intake import dates
from rimscreen.intake.cells import NOTHING, Sheet, fault_of_id, tidy
from rimscreen.intake.columns import HEADINGS, LONGEST_HEADING, ROWS_ABOVE_HEADER, plain
from rimscreen.intake.limits import MAX_COLUMNS
from rimscreen.intake.manifests import eye_named
from rimscreen.intake.sheets import is_workbook, sheets_in
from rimscreen.records.diagnoses import Diagnosed
from rimscreen.records.tables.follow_up import Condition
from rimscreen.records.tables.intake import DateOrder
from rimscreen.records.tables.studies import EYES
from rimscreen_models.results import Eye

MAX_BYTES, MAX_ROWS = 8_000_000, 10_000
LONGEST_QUOTE = 60

AnswerColumn = Literal[
    "patient_id",
    "attended",
    "right",
    "left",
    "eye",
    "diagnosis",
    "name",
    "birth_date",
    "visit",
    "study",
    "site",
]

_FOUND = "(?:final|hospital|clinic)?(?:diagnosis|dx|outcome|result|findings?)"
_SEEN = "attended|attendance|seen"
_SIDE = f"(?:{_FOUND}(?:of|for|in)?)?(?:%s)(?:eye)?(?:{_FOUND})?"
_COLUMNS: dict[AnswerColumn, str] = {
    "patient_id": "|".join([*HEADINGS["patient_id"], "nhsnumber", "nhsno"]),
    "attended": f"(?:{_SEEN}|appointment|clinic)(?:on|date)|date(?:of)?(?:{_SEEN})",
    "right": _SIDE % "right|re|r|od",
    "left": _SIDE % "left|le|l|os",
    "eye": "|".join(HEADINGS["eye"]),
    "diagnosis": _FOUND,
    "name": "|".join(HEADINGS["name"]),
    "birth_date": "|".join(HEADINGS["birth_date"]),
    "visit": "visitdate|screeningdate|dateofscreening|screenedon",
    "study": "studyid",
    "site": "site",
}
_LOOSELY_ATTENDED = ("date", "attended")  # only where no heading says it better
_WORDS: dict[Condition, str] = {
    "glaucoma": r"(?:(?:primary|chronic|secondary)?(?:openangle|angleclosure|normaltension)?)glaucoma"
    r"|poag|coag|oag|pacg|ntg|h40[1-68]\d*",
    "suspect": "suspect|glaucomasuspect|glaucomasuspected|suspectedglaucoma|suspectglaucoma",
    "ocular_hypertension": "ocularhypertension|oht",
    "other_disease": "other|otherdisease|cataract|amd|diabeticretinopathy",
    "normal": "normal|healthy|nad|noabnormality(?:detected)?",
    "not_examined": "notexamined|notassessed",
}
_BOTH = ("both", "botheyes", "bilateral", "ou", "be")


@dataclass
class SheetRow:
    number: int
    sheet: int
    patient_id: str = ""
    attended_on: date | None = None
    diagnosed: Diagnosed = field(default_factory=dict)
    # These tell patients and referrals apart.
    name: str | None = None
    birth_date: date | None = None
    visit_date: date | None = None
    study_id: int | None = None
    site: str | None = None
    fault: str | None = None


class BadRow(ValueError):
    pass


def read_answers(data: bytes, order: DateOrder | None) -> list[SheetRow]:
    if len(data) > MAX_BYTES:
        raise Problem(f"The sheet is larger than the limit of {MAX_BYTES // 10**6} MB.")
    rows: list[SheetRow] = []
    days, in_workbook, lacks = dates.SheetDates(order, "sheet"), is_workbook(data), None
    for place, sheet in enumerate(sheets_in(data), 1):
        header = next(_headers(sheet), None)
        if header is None:
            continue
        headings, columns = header
        if lack := _lacking(columns):
            lacks = lack
            continue
        columns = _used(columns)
        for number, cells in sheet:
            row = SheetRow(number, place if in_workbook else 1)
            record = {column: tidy(cell) for column, cell in zip(columns, cells, strict=False) if column}
            if list(map(tidy, cells[: len(headings)])) == headings or not any(map(tidy, cells)):
                continue
            try:
                _read_row(
                    row, {k: cell for k, cell in record.items() if cell.casefold() not in NOTHING}, days
                )
            except BadRow as fault:
                row.fault = str(fault)
            if not in_workbook and "".join(cells[len(columns) :]).strip():
                row.fault = "It has more cells than the header. Quote any value that holds a comma."
            elif not in_workbook and any("\n" in cell for cell in record.values()):
                row.fault = "A cell spans lines. Is a quotation mark open?"
            rows.append(row)
            if len(rows) > MAX_ROWS:
                raise Problem(f"The sheet has more than the limit of {MAX_ROWS:,} rows. Send it in parts.")
        if not rows:
            lacks = "rows below its header"
        elif not in_workbook:  # the other separators would split the same file
            break
    if not rows:
        raise Problem(f"The sheet has no {lacks or 'header row with a column patient_id'}.")
    days.check_one_order()
    return rows


def _squashed(text: str) -> str:
    """Unlike `plain`, it keeps what brackets hold, and a question mark: `?glaucoma` is not glaucoma."""
    return re.sub(r"[\s_.,:()/-]", "", tidy(text[:LONGEST_HEADING]).casefold())


def _headers(sheet: Sheet) -> Iterator[tuple[list[str], list[AnswerColumn | None]]]:
    for _, cells in itertools.islice(sheet, ROWS_ABOVE_HEADER):
        headings = [tidy(cell) for cell in cells[:MAX_COLUMNS]]
        columns = [_column(_squashed(heading)) or _column(plain(heading)) for heading in headings]
        if "attended" not in columns:
            loose = (_squashed(heading) in _LOOSELY_ATTENDED for heading in headings)
            columns = ["attended" if it_is else one for one, it_is in zip(columns, loose, strict=True)]
        if "patient_id" in columns and sum(map(bool, headings)) > 1:
            yield headings, columns


def _column(heading: str) -> AnswerColumn | None:
    return next((column for column, pattern in _COLUMNS.items() if re.fullmatch(pattern, heading)), None)


def _lacking(columns: list[AnswerColumn | None]) -> str | None:
    if "attended" not in columns:
        return "column attended_on, for the day of the attendance"
    if not ({"right", "left"} <= set(columns) or {"eye", "diagnosis"} <= set(columns)):
        return "columns right and left, or eye and diagnosis"
    return None


def _used(columns: list[AnswerColumn | None]) -> list[AnswerColumn | None]:
    unused = ("eye", "diagnosis") if {"right", "left"} <= set(columns) else ("right", "left")
    columns = [None if column in unused else column for column in columns]
    if twice := next((column for column in columns if column and columns.count(column) > 1), None):
        raise Problem(f"The sheet has two columns that could be its {twice}. Remove or rename one.")
    return columns


def _read_row(row: SheetRow, record: dict[AnswerColumn, str], days: dates.SheetDates) -> None:
    def day(column: AnswerColumn, called: str) -> date | None:
        if column not in record:
            return None
        found = days.read(row.number, record[column], birth=column == "birth_date")
        if isinstance(found, dates.BadDate):
            raise BadRow(f"The {called} {_quoted(record[column])} {found}")
        return found

    row.patient_id = record.get("patient_id", "")[:LONGEST_HEADING]
    row.attended_on = day("attended", "date")
    if fault := fault_of_id(record.get("patient_id", "")):
        raise BadRow(fault[0].upper() + fault[1:])
    row.name, row.site = (
        " ".join(record.get("name", "").split())[:LONGEST_HEADING] or None,
        record.get("site"),
    )
    row.birth_date, row.visit_date = day("birth_date", "birth date"), day("visit", "screening date")
    if study := record.get("study"):
        if not (re.fullmatch(r"\d{1,10}(\.0)?", study) and int(float(study)) <= MAX_ID):
            raise BadRow(f"The study id {_quoted(study)} is not a study's number.")
        row.study_id = int(float(study))
    row.diagnosed = _diagnosed(record)
    if not row.patient_id:
        raise BadRow("It has no patient id.")
    # A date alone may be that of an appointment that was missed.
    if not set(row.diagnosed.values()) - {"not_examined"}:
        raise BadRow("It has no diagnosis, so nothing shows that the patient came.")
    if not row.attended_on:
        raise BadRow("It has no date of attendance.")


def _diagnosed(record: dict[AnswerColumn, str]) -> Diagnosed:
    sides: dict[Eye, str | None] = {"R": record.get("right"), "L": record.get("left")}
    if text := record.get("diagnosis"):
        word = record.get("eye", "")
        eye = eye_named(word)
        if not eye and _squashed(word) not in _BOTH:
            raise BadRow(f"The eye {_quoted(word)} is not right, left or both.")
        sides = dict.fromkeys([eye] if eye else EYES, text)
    return {eye: _condition(text) for eye, text in sides.items() if text}


def _condition(text: str) -> Condition:
    for condition, pattern in _WORDS.items():
        if re.fullmatch(pattern, _squashed(text)):
            return condition
    known = ", ".join(condition.replace("_", " ") for condition in _WORDS)
    raise BadRow(f"The diagnosis {_quoted(text)} is none of these: {known}.")


def _quoted(text: str) -> str:
    return f"“{text[:LONGEST_QUOTE]}”"
