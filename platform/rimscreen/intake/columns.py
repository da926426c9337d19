"""Which of a manifest's columns is which."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rimscreen.core.problems import Problem
from rimscreen.intake.cells import Sheet
from rimscreen.intake.limits import MAX_COLUMNS
from rimscreen.records.tables.studies import Purpose

Meaning = Literal[
    "file",
    "patient_id",
    "eye",
    "date",
    "name",
    "birth_date",
    "site",
    "camera",
    "diagnosis",
    "iop",
    "iop_right",
    "iop_left",
    "iop_method",
    "acuity",
    "field",
    "family_history",
    "known_glaucoma",
    "dilated",
    "note",
    "sex",
    "address",
    "language",
    "doctor",
    "doctor_address",
]
Meanings = Mapping[str, Meaning | None]  # what an uploader said that each heading holds, by `key_of`

HEADINGS: dict[Meaning, tuple[str, ...]] = {
    "file": ("file", "filename", "filepath", "path", "image", "imagename", "imagefile", "photograph"),
    "patient_id": ("patientid", "patientnumber", "patientno", "mrn"),
    "eye": ("eye", "laterality", "side"),
    "date": ("date", "visitdate", "dateofvisit", "studydate", "examdate"),
    "name": ("name", "patientname", "fullname"),
    "birth_date": ("birthdate", "dateofbirth", "dob", "patientbirthdate"),
    "site": ("site",),
    "camera": ("camera", "cameramodel", "cameraname"),
    "iop": ("iop", "iopmmhg", "pressure", "intraocularpressure"),
    "iop_right": ("iopright", "iopr", "iopod", "iopre", "rightiop", "riop", "odiop", "rightpressure"),
    "iop_left": ("iopleft", "iopl", "iopos", "iople", "leftiop", "liop", "osiop", "leftpressure"),
    "iop_method": ("iopmethod", "tonometer", "tonometry"),
    "acuity": ("acuity", "visualacuity", "va"),
    "field": ("visualfield", "fieldresult", "vf"),  # a photograph has a `field` too
    "family_history": ("familyhistory",),
    "known_glaucoma": ("knownglaucoma",),
    "dilated": ("dilated", "dilation"),
    "note": ("note", "clinicalnote"),
    "sex": ("sex", "gender"),
    "address": ("address", "patientaddress"),
    "language": ("language",),
    "doctor": ("doctor", "familydoctor", "gp"),
    "doctor_address": ("doctoraddress", "doctorsaddress", "gpaddress"),
    "diagnosis": (),
}
ROWS_ABOVE_HEADER = 50
LONGEST_HEADING = 200
_KNOWN = {heading: column for column, headings in HEADINGS.items() for heading in headings}
# Only in a validation set. In a clinic's list these could as well mean a name, or the patient's history.
_KNOWN_IN_SETS: dict[str, Meaning] = {
    "diagnosis": "diagnosis",
    "glaucoma": "diagnosis",
    "patient": "patient_id",
}
_PICTURE = re.compile(r"\S\.(jpe?g|png|tiff?|bmp|webp|jp2|j2k|hei[cf]|avif|dcm|dicom)\s*$", re.IGNORECASE)
# Rimscreen's own results and receipts, which are often saved beside the photographs.
_OURS = ({"file", "status", "eyesource"}, {"file", "status", "section"})


@dataclass(frozen=True)
class Header:
    headings: list[str]
    columns: list[Meaning | None]
    answered: bool
    needed: set[Meaning]

    @property
    def missing(self) -> set[Meaning]:
        return self.needed.difference(self.columns)

    @property
    def twice(self) -> Meaning | None:
        return next((one for one in self.columns if one and self.columns.count(one) > 1), None)

    @property
    def unused(self) -> list[str]:
        return [name for name, column in zip(self.headings, self.columns, strict=True) if name and not column]

    @property
    def is_doubtful(self) -> bool:
        """Whether a column that nobody has explained may hold the eye or the date."""
        settled = self.answered or "diagnosis" in self.needed or {"eye", "date"} <= set(self.columns)
        return bool(self.unused) and not settled

    @property
    def likelihood(self) -> tuple[bool, int, int]:
        """For choosing among rows and separators. A title fills one cell."""
        filled = sum(map(bool, self.headings))
        return filled > 1, sum(map(bool, self.columns)), filled

    @property
    def is_ours(self) -> bool:
        return any(ours <= set(map(plain, self.headings)) for ours in _OURS)


@dataclass(frozen=True)
class ManifestTable:
    header: Header
    first_rows: list[tuple[int, list[str]]]
    other_rows: Sheet

    @property
    def lists_photographs(self) -> bool:
        named = any(_names_a_picture(cells) for _, cells in self.first_rows)
        return (named or self.header.missing < self.header.needed) and not self.header.is_ours


class WhichColumns(Problem):
    """The uploader has to say which column is which."""

    code = "which_columns"

    def __init__(self, table: ManifestTable) -> None:
        self.header, self.examples = table.header, [cells for _, cells in table.first_rows[:3]]
        missing = " and ".join(sorted(table.header.missing))
        if table.header.twice:
            fault = f"The manifest has two columns that could be its {table.header.twice}."
        else:
            fault = f"The manifest has no header row with {missing}." if missing else "Check the manifest."
        # Not its headings: in a list that has none, they would be a patient's details.
        super().__init__(
            f"{fault} Say which column is which, on the Upload page or with --column 'patient_id=HEADING'."
        )


def plain(text: str) -> str:
    return re.sub(r"\([^()]*\)|[\W_]", "", text[:LONGEST_HEADING].casefold())


def needed_for(purpose: Purpose) -> set[Meaning]:
    return {"file", "diagnosis" if purpose == "validation" else "patient_id"}


def find_table(sheet: Sheet, answers: Sequence[Meanings], purpose: Purpose) -> ManifestTable | None:
    """From the first row that has the needed columns, or else from the likeliest header."""
    rows = list(itertools.islice(sheet, ROWS_ABOVE_HEADER))
    headers = [_header(cells[:MAX_COLUMNS], answers, purpose) for _, cells in rows]
    best = next((at for at, header in enumerate(headers) if not header.missing), None)
    if best is None:
        above_the_files = itertools.takewhile(lambda at: not _names_a_picture(rows[at][1]), range(len(rows)))
        best = max(above_the_files, key=lambda at: headers[at].likelihood, default=None)
    if best is None:
        return None
    return ManifestTable(headers[best], rows[best + 1 :], sheet)


def _header(cells: list[str], answers: Sequence[Meanings], purpose: Purpose) -> Header:
    """The newest answer applies whose headings are all here."""
    names = list(map(key_of, cells))
    answer = next((answer for answer in answers if answer.keys() <= set(names)), {})
    known = _KNOWN | _KNOWN_IN_SETS if purpose == "validation" else _KNOWN
    unclaimed = {heading: column for heading, column in known.items() if column not in answer.values()}
    columns = [answer[name] if name in answer else unclaimed.get(_known_as(name)) for name in names]
    return Header(
        [cell.strip()[:LONGEST_HEADING] for cell in cells], columns, bool(answer), needed_for(purpose)
    )


def _known_as(heading: str) -> str:
    """`IOP (R)` needs what is in its brackets, and `IOP (mmHg)` does not."""
    whole = plain(heading.replace("(", " ").replace("mmhg", ""))
    return whole if _KNOWN.get(whole) in ("iop_right", "iop_left") else plain(heading)


def key_of(heading: str) -> str:
    """Less loose than `plain`, since `Date (visit)` and `Date (birth)` must stay apart."""
    return " ".join(heading[:LONGEST_HEADING].replace("\ufeff", "").casefold().split())


def swallows_rows(cell: str) -> bool:
    """A quotation mark left open in a note takes in the rows below, as far as the next one."""
    return "\n" in cell and any(map(_PICTURE.search, re.split(r'[\n,;\t|"]', cell.partition("\n")[2])))


def _names_a_picture(cells: list[str]) -> bool:
    return any(_PICTURE.search(cell[-20:]) for cell in cells[:MAX_COLUMNS])
