"""Reading a manifest. A fault in one row holds that row's file; any other refuses the manifest."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import date

from rimscreen.core.problems import Problem
from rimscreen.intake import dates
from rimscreen.intake.limits import MAX_FILES, MAX_NAME_LENGTH, check_rows
from rimscreen.intake.sheets import Sheet, sheets_in
from rimscreen.records.tables.intake import DateOrder
from rimscreen_models.results import Eye

ROWS_ABOVE_HEADER = 50
HEADINGS = {
    "file": ("file", "filename", "filepath", "path", "image", "imagename", "imagefile", "photograph"),
    "patient_id": ("patientid", "patientnumber", "patientno", "mrn"),
    "eye": ("eye", "laterality", "side"),
    "date": ("date", "visitdate", "dateofvisit", "studydate", "examdate"),
    "name": ("name", "patientname", "fullname"),
    "birth_date": ("birthdate", "dateofbirth", "dob", "patientbirthdate"),
    "site": ("site",),
    "camera": ("camera", "cameramodel", "cameraname"),
}
EYES: dict[str, Eye] = {
    **dict.fromkeys(("r", "re", "od", "right", "righteye"), "R"),
    **dict.fromkeys(("l", "le", "os", "left", "lefteye"), "L"),
}
_COLUMNS = {heading: column for column, headings in HEADINGS.items() for heading in headings}
_NOTHING = {"", "-", "n/a", "#n/a", "null"}
_MANGLED = re.compile(r"\d([.,]\d+)?E\+\d+|#[A-Z/0]+[!?]", re.IGNORECASE)
_AS_TEXT = re.compile(r"""^="(.*)"$|^'(.*)$""")  # how people keep a spreadsheet from dropping zeros


@dataclass(frozen=True, slots=True)
class Row:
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
    rows: list[Row]
    unused_columns: list[str]


def read_manifest(data: bytes, order: DateOrder | None) -> Manifest:
    records, unused, found = [], [], False
    for sheet in sheets_in(data):
        if header := _find_header(sheet):
            found = True
            number, headings = header
            unused += [heading for heading in headings if heading and _plain(heading) not in _COLUMNS]
            records += _records(sheet, number, headings)
    if not found:
        raise Problem("The manifest has no header row with the columns file and patient_id.")
    if not records:
        raise Problem("The manifest has no rows below its header.")
    _check_one_order(records, order)
    return Manifest(list(dict.fromkeys(_row(*record, order) for record in records)), unused)


def eye_named(word: str) -> Eye | None:
    return EYES.get(_plain(word))


def _plain(text: str) -> str:
    return re.sub(r"\([^()]*\)|[\W_]", "", text.casefold())


def _tidy(cell: str) -> str:
    return _AS_TEXT.sub(r"\1\2", cell.strip().strip("\u200b\u200e\ufeff")).strip()


def _find_header(sheet: Sheet) -> tuple[int, list[str]] | None:
    for number, cells in enumerate(itertools.islice(sheet, ROWS_ABOVE_HEADER), start=1):
        columns = [_COLUMNS[heading] for heading in map(_plain, cells) if heading in _COLUMNS]
        if {"file", "patient_id"} <= set(columns):
            if twice := next((column for column in columns if columns.count(column) > 1), None):
                raise Problem(f"The manifest has two columns that could be its {twice}. Remove one.")
            return number, list(map(_tidy, cells))
    return None


def _records(sheet: Sheet, header_number: int, headings: list[str]) -> list[tuple[int, dict[str, str]]]:
    columns = [_COLUMNS.get(_plain(heading)) for heading in headings]
    filled = (row for row in enumerate(sheet, start=header_number + 1) if any(row[1]))
    rows = list(itertools.islice(filled, MAX_FILES + 1))
    check_rows(len(rows))
    records = []
    for number, untidy in rows:
        cells = list(map(_tidy, untidy))
        if not any(cells) or cells == headings:
            continue
        where = f"Row {number} of the manifest"
        if any(cells[len(columns) :]):
            raise Problem(f"{where} has more cells than its header. Quote any value that holds a comma.")
        record = {
            column: cell
            for column, cell in zip(columns, cells, strict=False)
            if column and cell.casefold() not in _NOTHING
        }
        if any("\n" in cell or len(cell) > MAX_NAME_LENGTH for cell in record.values()):
            raise Problem(f"{where} has a cell that is too long or spans lines. Is a quotation mark open?")
        if record:
            records.append((number, record))
    return records


def _check_one_order(records: list[tuple[int, dict[str, str]]], order: DateOrder | None) -> None:
    """03/31/2024 shows that 03/04/2024, in the same manifest, is not day first."""
    against, two_ways = None, False
    for number, record in records if order else []:
        for text in filter(None, (record.get("date"), record.get("birth_date"))):
            found = dates.readings(text)
            two_ways |= len(set(found.values())) > 1
            if found and order not in found:
                against = against or f"Row {number} of the manifest has the date {text}"
    if order and against and two_ways:
        raise Problem(
            f"{against}, but the programme's date order is {dates.ORDERS[order]}, so its other dates are in "
            "doubt. Write them as year-month-day."
        )


def _row(number: int, record: dict[str, str], order: DateOrder | None) -> Row:
    faults = []

    def read_date(column: str, called: str) -> date | None:
        try:
            return dates.read_date(record[column], order) if column in record else None
        except dates.TwoWays as fault:
            raise Problem(f"Row {number} of the manifest: the {called} {record[column]} {fault}") from None
        except dates.BadDate as fault:
            faults.append(f"the {called} {record[column]} {fault}")
            return None

    visit_date, birth_date = read_date("date", "date"), read_date("birth_date", "birth date")
    eye = eye_named(record.get("eye", ""))
    if "eye" in record and eye is None:
        faults.append(f"the eye {record['eye']} is neither right (R, OD) nor left (L, OS).")
    if _MANGLED.fullmatch(record.get("patient_id", "")):
        faults.append(f"a spreadsheet has turned the patient id into {record['patient_id']}.")
    return Row(
        number=number,
        file=record.get("file", ""),
        patient_identifier=record.get("patient_id"),
        patient_name=record.get("name"),
        site=record.get("site"),
        camera=record.get("camera"),
        eye=eye,
        visit_date=visit_date,
        birth_date=birth_date,
        fault=f"Row {number} of the manifest: {faults[0]}" if faults else None,
    )
