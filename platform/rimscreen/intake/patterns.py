"""A pattern such as `{patient}_{eye}`, by which the uploader says what their file names hold."""

import re
from dataclasses import dataclass
from datetime import date

from rimscreen.core.problems import Problem
from rimscreen.intake import dates
from rimscreen.intake.manifests import eye_named
from rimscreen.intake.names import parts_of
from rimscreen.records.tables.intake import DateOrder
from rimscreen_models.names import without_extension
from rimscreen_models.results import Eye

FIELDS = {
    "{patient}": r"(?P<patient>[^/]+?)",
    "{eye}": r"(?P<eye>right|left|od|os|re|le|r|l)",
    "{date}": r"(?P<date>\d{8}|\d{4}[-_.]\d\d?[-_.]\d\d?|\d\d?[-_.]\d\d?[-_.]\d{4})",
    "*": r"[^/]*?",
}
# These two bound the time that a match can take.
MAX_STARS, MAX_PART_LENGTH = 2, 255
CAMERAS_OWN = re.compile(r"_?(img|image|dsc[nf]?|dcim|photo|pict?|scan)[\d _-]*", re.IGNORECASE)


@dataclass(frozen=True)
class Named:
    patient_identifier: str | None
    eye: Eye | None = None
    visit_date: date | None = None
    fault: str | None = None


class Pattern:
    def __init__(self, text: str) -> None:
        parts = parts_of(without_extension(text.removesuffix(".*")))
        pieces = re.split(r"(\{[^{}]*\}|\*)", "/".join(parts))
        fields = [piece.lower() for piece in pieces[1::2]]
        if unknown := set(fields) - set(FIELDS):
            raise Problem(f"The pattern has {min(unknown)}, but can hold only {', '.join(FIELDS)}.")
        if "{patient}" not in fields:
            raise Problem("The pattern needs {patient}, as in {patient}_{eye}.")
        if any(fields.count(field) > (MAX_STARS if field == "*" else 1) for field in fields):
            raise Problem(f"The pattern can hold each field once, and * {MAX_STARS} times.")
        if re.search(r"\{patient\}\*|\*\{patient\}", text, re.IGNORECASE):
            raise Problem("The pattern needs something between {patient} and *, to show where the id ends.")
        self.depth = len(parts)
        self.expression = re.compile(
            "".join(FIELDS.get(piece.lower()) or re.escape(piece) for piece in pieces), re.IGNORECASE
        )

    def read(self, name: str, order: DateOrder | None) -> Named | None:
        """None if the end of the file's path does not fit."""
        parts = parts_of(without_extension(name))[-self.depth :]
        if any(len(part) > MAX_PART_LENGTH for part in parts):
            return None
        match = self.expression.fullmatch("/".join(parts))
        if not match or not (patient := match["patient"].strip()) or CAMERAS_OWN.fullmatch(patient):
            return None
        found = match.groupdict()
        eye = eye_named(found.get("eye", ""))
        try:
            return Named(patient, eye, dates.read_date(found["date"], order) if "date" in found else None)
        except dates.BadDate as fault:
            return Named(patient, eye, fault=f"The date in the file's name {fault}")
