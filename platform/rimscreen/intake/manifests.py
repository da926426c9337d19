"""Reading a manifest. A fault in one row holds that row's file; any other refuses the manifest."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Literal

from rimscreen.core.problems import Problem
from rimscreen.intake import dates
from rimscreen.intake.cells import DateCell, NoList
from rimscreen.intake.columns import NEEDED, ManifestTable, Meaning, Meanings, WhichColumns, find_table, plain
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH, MAX_NAME_LENGTH, check_rows
from rimscreen.intake.sheets import is_workbook, sheets_in
from rimscreen.intake.text import OF_SPREADSHEETS, letters_in_doubt
from rimscreen.records.tables.intake import DateOrder
from rimscreen_models.results import Eye

Ask = Literal["if_needed", "if_unsure", "always"]  # which column is which
Record = dict[Meaning, str]

EYES: dict[str, Eye] = {
    **dict.fromkeys(("r", "re", "od", "right", "righteye"), "R"),
    **dict.fromkeys(("l", "le", "os", "left", "lefteye"), "L"),
}
_DATES: dict[Meaning, str] = {"date": "date", "birth_date": "birth date"}
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MADE_A_DATE = re.compile(rf"\d\d?-{_MONTH}(-\d\d)?|{_MONTH}-\d\d")  # as Excel saves 12-3 or 3-45
_NOTHING = {"", "-", "n/a", "#n/a", "null"}
_MANGLED = re.compile(r"\d([.,]\d+)?E\+\d+|#[A-Z/0]+[!?]", re.IGNORECASE)
_AS_TEXT = re.compile(r"""^="(.*)"$|^'(.*)$""")  # how people keep a spreadsheet from dropping zeros


@dataclass(frozen=True, slots=True)
class ParsedRow:
    number: int = field(compare=False)
    file: str
    patient_identifier: str | None
    patient_name: str | None
    site: str | None
    camera: str | None
    eye: Eye | None
    visit_date: date | None
    birth_date: date | None
    fault: str | None


@dataclass(frozen=True)
class Manifest:
    rows: list[ParsedRow]
    unused_columns: list[str]


def read_manifest(
    data: bytes,
    order: DateOrder | None,
    answers: Sequence[Meanings] = (),
    ask: Ask = "if_needed",
    certain: bool = True,
) -> Manifest:
    """`answers` are the site's, newest first. Unless it is `certain` to be a manifest, it must look it."""
    rows: list[ParsedRow] = []
    unused: list[str] = []
    reader = _Reader(order)
    for table in _tables(data, answers, certain):
        if ask == "always" or table.header.twice or (ask == "if_unsure" and table.header.is_doubtful):
            raise WhichColumns(table)
        unused += table.header.unused
        for number, record in _records(table, in_workbook=is_workbook(data)):
            rows.append(reader.row(number, record))
            check_rows(len(rows))
    if not rows:
        raise Problem("The manifest has no rows below its header.")
    reader.check_one_order()
    if not is_workbook(data):
        _check_letters(rows, letters_in_doubt(data, OF_SPREADSHEETS))
    return Manifest(list(dict.fromkeys(rows)), unused)


def eye_named(word: str) -> Eye | None:
    return EYES.get(plain(word))


def _check_letters(rows: Sequence[ParsedRow], in_doubt: set[str]) -> None:
    """A misread name would be printed on a referral, and the true one held as another person's."""
    for row in rows if in_doubt else []:
        if letters := in_doubt & {*row.file, *(row.patient_identifier or ""), *(row.patient_name or "")}:
            raise Problem(
                f"Row {row.number} of the manifest has a letter that may or may not be {min(letters)}, since "
                "this kind of CSV does not say its alphabet. Save it as XLSX or CSV UTF-8."
            )


def _tables(data: bytes, answers: Sequence[Meanings], certain: bool) -> Iterator[ManifestTable]:
    """Those that have the needed columns."""
    found, likeliest = False, None
    for sheet in sheets_in(data):
        table = find_table(sheet, answers)
        if not table or not (certain or table.lists_photographs):
            continue
        if set(table.header.columns) >= NEEDED:
            found = True
            yield table
        elif not likeliest or _likelihood(table) > _likelihood(likeliest):
            likeliest = table
    if found:
        return
    if likeliest and sum(map(bool, likeliest.header.headings)) > 1:
        raise WhichColumns(likeliest)
    raise NoList("The manifest has no header row with the columns file and patient_id.")


def _likelihood(table: ManifestTable) -> tuple[int, ...]:
    return table.header.likelihood[0], table.lists_photographs, *table.header.likelihood


def _tidy(cell: str) -> str:
    if isinstance(cell, DateCell):
        return cell
    cell = cell.strip().strip("\0\u200b\u200e\ufeff")
    return (_AS_TEXT.sub(r"\1\2", cell) if cell.startswith(("=", "'")) else cell).strip()


def _records(table: ManifestTable, in_workbook: bool) -> Iterator[tuple[int, Record]]:
    """In CSV, a cell beyond the header shows that a comma has shifted the others."""
    header = table.header
    used = [(at, column) for at, column in enumerate(header.columns) if column]
    headings = {column: _tidy(header.headings[at]) for at, column in used}
    for number, cells in itertools.chain(table.first_rows, table.other_rows):
        if not in_workbook and "".join(cells[len(header.columns) :]).strip():
            raise Problem(
                f"Row {number} of the manifest has more cells than its header. "
                "Quote any value that holds a comma."
            )
        tidy = ((column, _tidy(cells[at])) for at, column in used if at < len(cells))
        record = {column: cell for column, cell in tidy if cell.casefold() not in _NOTHING}
        if in_workbook and "name" in record:
            record["name"] = record["name"].replace("\n", " ")
        if any("\n" in cell or len(cell) > MAX_NAME_LENGTH for cell in record.values()):
            raise Problem(
                f"Row {number} of the manifest has a cell that is too long or spans lines. "
                "Is a quotation mark open?"
            )
        if record and record != headings:
            yield number, record


class _Reader:
    def __init__(self, order: DateOrder | None) -> None:
        self.order = order
        self.against: str | None = None  # the first date that does not fit the order
        self.two_ways = False
        self._date = lru_cache(1 << 16)(self._read_date)  # a long manifest repeats its dates

    def row(self, number: int, record: Record) -> ParsedRow:
        faults = []
        days: dict[Meaning, date] = {}
        for column, called in _DATES.items():
            if text := record.get(column):
                day, fits = self._date(text, column == "birth_date")
                if isinstance(day, dates.TwoWays):
                    raise Problem(f"Row {number} of the manifest: the {called} {text} {day}")
                if isinstance(day, date):
                    days[column] = day
                else:
                    faults.append(f"the {called} {text} {day}")
                if not fits:
                    self.against = self.against or f"Row {number} of the manifest has the date {text}"
        eye = eye_named(record.get("eye", ""))
        if "eye" in record and eye is None:
            faults.append(f"the eye {record['eye']} is neither right (R, OD) nor left (L, OS).")
        identifier = record.get("patient_id", "")
        if fault := _fault_of_id(identifier):
            faults.insert(0, fault)
        return ParsedRow(
            number=number,
            file=str(record.get("file", "")),
            patient_identifier=identifier[:MAX_IDENTIFIER_LENGTH] or None,
            patient_name=" ".join(record.get("name", "").split()) or None,
            site=record.get("site"),
            camera=record.get("camera"),
            eye=eye,
            visit_date=days.get("date"),
            birth_date=days.get("birth_date"),
            fault=f"Row {number} of the manifest: {faults[0]}" if faults else None,
        )

    def check_one_order(self) -> None:
        """03/31/2024 shows that 03/04/2024, in the same manifest, is not day first."""
        if self.order and self.against and self.two_ways:
            raise Problem(
                f"{self.against}, but the programme's date order is {dates.ORDERS[self.order]}, so its other "
                "dates are in doubt. Write them as year-month-day."
            )

    def _read_date(self, text: str, birth: bool) -> tuple[date | dates.BadDate, bool]:
        """And whether it fits the order."""
        found = dates.readings(text, birth)
        self.two_ways |= len(set(found.values())) > 1
        fits = not found or self.order in found
        try:
            return dates.read_date(text, self.order, birth), fits
        except dates.BadDate as fault:
            return fault.with_traceback(None), fits


def _fault_of_id(identifier: str) -> str | None:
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
