"""Reading a manifest. A fault in one row holds that row's file; any other refuses the manifest."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from rimscreen.core.problems import Problem
from rimscreen.intake import dates
from rimscreen.intake.cells import NOTHING, NoList, fault_of_id, tidy
from rimscreen.intake.columns import (
    ManifestTable,
    Meaning,
    Meanings,
    WhichColumns,
    find_table,
    needed_for,
    plain,
    swallows_rows,
)
from rimscreen.intake.extras import SEVERAL_LINES, read_extras
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH, MAX_NAME_LENGTH, check_rows
from rimscreen.intake.sheets import is_workbook, sheets_in
from rimscreen.intake.text import OF_SPREADSHEETS, letters_in_doubt
from rimscreen.records.tables.intake import DateOrder
from rimscreen.records.tables.studies import Purpose
from rimscreen_models.results import Eye

Ask = Literal["if_needed", "if_unsure", "always"]  # which column is which
Record = dict[Meaning, str]

EYES: dict[str, Eye] = {
    **dict.fromkeys(("r", "re", "od", "right", "righteye"), "R"),
    **dict.fromkeys(("l", "le", "os", "left", "lefteye"), "L"),
}
DIAGNOSES = {
    **dict.fromkeys(("1", "1.0", "1,0", "y", "yes", "true", "glaucoma"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "n", "no", "false", "normal"), False),
}
_DATES: dict[Meaning, str] = {"date": "date", "birth_date": "birth date"}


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
    diagnosis: bool | None
    extras: dict[str, Any] | None = field(hash=False)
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
    purpose: Purpose = "screening",
) -> Manifest:
    """`answers` are the site's, newest first. Unless it is `certain` to be a manifest, it must look it."""
    rows: list[ParsedRow] = []
    unused: list[str] = []
    reader = _Reader(order)
    for table in _tables(data, answers, certain, purpose):
        if ask == "always" or table.header.twice or (ask == "if_unsure" and table.header.is_doubtful):
            raise WhichColumns(table)
        unused += table.header.unused
        for number, record in _records(table, in_workbook=is_workbook(data)):
            rows.append(reader.row(number, record))
            check_rows(len(rows))
    if not rows:
        raise Problem("The manifest has no rows below its header.")
    reader.dates.check_one_order()
    if not is_workbook(data):
        _check_letters(rows, letters_in_doubt(data, OF_SPREADSHEETS))
    return Manifest(list(dict.fromkeys(rows)), unused)


def eye_named(word: str) -> Eye | None:
    return EYES.get(plain(word))


def _check_letters(rows: Sequence[ParsedRow], in_doubt: set[str]) -> None:
    """A misread name would be printed on a referral, and the true one held as another person's."""
    for row in rows if in_doubt else []:
        posted = ((row.extras or {}).get(name) for name in ("address", "doctor", "doctor_address"))
        printed = filter(None, (row.file, row.patient_identifier, row.patient_name, *posted))
        if letters := in_doubt & set("".join(printed)):
            raise Problem(
                f"Row {row.number} of the manifest has a letter that may or may not be {min(letters)}, since "
                "this kind of CSV does not say its alphabet. Save it as XLSX or CSV UTF-8."
            )


def _tables(
    data: bytes, answers: Sequence[Meanings], certain: bool, purpose: Purpose
) -> Iterator[ManifestTable]:
    """Those that have the needed columns."""
    found, likeliest = False, None
    for sheet in sheets_in(data):
        table = find_table(sheet, answers, purpose)
        if not table or not (certain or table.lists_photographs):
            continue
        if not table.header.missing:
            found = True
            yield table
        elif not likeliest or _likelihood(table) > _likelihood(likeliest):
            likeliest = table
    if found:
        return
    if likeliest and sum(map(bool, likeliest.header.headings)) > 1:
        raise WhichColumns(likeliest)
    columns = " and ".join(sorted(needed_for(purpose)))
    raise NoList(f"The manifest has no header row with the columns {columns}.")


def _likelihood(table: ManifestTable) -> tuple[int, ...]:
    return table.header.likelihood[0], table.lists_photographs, *table.header.likelihood


def _records(table: ManifestTable, in_workbook: bool) -> Iterator[tuple[int, Record]]:
    """In CSV, a cell beyond the header shows that a comma has shifted the others."""
    header = table.header
    used = [(at, column) for at, column in enumerate(header.columns) if column]
    headings = {column: tidy(header.headings[at]) for at, column in used}
    for number, cells in itertools.chain(table.first_rows, table.other_rows):
        if not in_workbook and "".join(cells[len(header.columns) :]).strip():
            raise Problem(
                f"Row {number} of the manifest has more cells than its header. "
                "Quote any value that holds a comma."
            )
        given = ((column, tidy(cells[at])) for at, column in used if at < len(cells))
        record = {column: cell for column, cell in given if cell.casefold() not in NOTHING}
        if in_workbook and "name" in record:
            record["name"] = record["name"].replace("\n", " ")
        if any(
            len(cell) > MAX_NAME_LENGTH or (swallows_rows(cell) if column in SEVERAL_LINES else "\n" in cell)
            for column, cell in record.items()
        ):
            raise Problem(
                f"Row {number} of the manifest has a cell that is too long or spans lines. "
                "Is a quotation mark open?"
            )
        if record and record != headings:
            yield number, record


class _Reader:
    def __init__(self, order: DateOrder | None) -> None:
        self.dates = dates.SheetDates(order, "manifest")

    def row(self, number: int, record: Record) -> ParsedRow:
        faults = []
        days: dict[Meaning, date] = {}
        for column, called in _DATES.items():
            if text := record.get(column):
                day = self.dates.read(number, text, birth=column == "birth_date")
                if isinstance(day, dates.TwoWays):
                    raise Problem(f"Row {number} of the manifest: the {called} {text} {day}")
                if isinstance(day, date):
                    days[column] = day
                else:
                    faults.append(f"the {called} {text} {day}")
        eye = eye_named(record.get("eye", ""))
        if "eye" in record and eye is None:
            faults.append(f"the eye {record['eye']} is neither right (R, OD) nor left (L, OS).")
        diagnosis = DIAGNOSES.get(unicodedata.normalize("NFKC", record.get("diagnosis", "")).casefold())
        if "diagnosis" in record and diagnosis is None:
            faults.append(f"the diagnosis {record['diagnosis']} is neither 1 (glaucoma) nor 0.")
        identifier = record.get("patient_id", "")
        if fault := fault_of_id(identifier):
            faults.insert(0, fault)
        extras, fault = read_extras(record)
        if fault:
            faults.append(fault)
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
            diagnosis=diagnosis,
            extras=extras,
            fault=f"Row {number} of the manifest: {faults[0]}" if faults else None,
        )
