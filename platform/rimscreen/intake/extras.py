"""A manifest row's clinical data, and the patient's other details."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from rimscreen.core.entry import MAX_TEXT
from rimscreen.intake.cells import DateCell
from rimscreen.intake.columns import Meaning, plain
from rimscreen.records.examinations import Clinical
from rimscreen.records.plausibility import POSSIBLE_PRESSURES, acuity_in, is_possible
from rimscreen.records.tables.examinations import FieldResult, Method
from rimscreen.records.tables.studies import EYES
from rimscreen_models.dicom import Sex
from rimscreen_models.results import Eye


def _words(**meanings: str) -> dict[str, Any]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_CHOICES: dict[Meaning, tuple[str, Mapping[str, Any]]] = {
    "iop_method": (
        "method",
        _words(
            applanation="applanation goldmann goldman gat perkins",
            air_puff="airpuff air puff noncontact nct",
            rebound="rebound icare",
            other="other tonopen schiotz pascal",
        ),
    ),
    "field": (
        "visual field",
        _words(
            normal="normal full wnl withinnormallimits",
            borderline="borderline",
            abnormal="abnormal defect onl outsidenormallimits",
            unreliable="unreliable",
        ),
    ),
    "family_history": ("family history", _ANSWERS),
    "known_glaucoma": ("known glaucoma", _ANSWERS),
    "dilated": ("dilation", _ANSWERS),
    "sex": ("sex", _words(F="f female woman", M="m male man", O="o other x")),
}
_PRESSURES: tuple[Meaning, ...] = ("iop", "iop_right", "iop_left")
SEVERAL_LINES: tuple[Meaning, ...] = ("address", "doctor_address", "note")
_TEXTS: tuple[Meaning, ...] = (*SEVERAL_LINES, "language", "doctor")
_COLUMNS = frozenset((*_CHOICES, *_PRESSURES, *_TEXTS, "acuity"))
_PRESSURE = re.compile(r"(\d+(?:\.\d+(?:e\+?0?\d)?|,\d\d?)?)\s*(?:mm\s*hg)?", re.IGNORECASE)
_MAY_BE_RAISED = re.compile(r"[^\D0]|\bhi(gh)?\b|raised|elevated|over|#", re.IGNORECASE)


class Extras(BaseModel):
    iop: float | None = None
    iop_right: float | None = None
    iop_left: float | None = None
    iop_method: Method | None = None
    acuity: str | None = None
    field: FieldResult | None = None
    family_history: bool | None = None
    known_glaucoma: bool | None = None
    dilated: bool | None = None
    note: str | None = None
    sex: Sex | None = None
    address: str | None = None
    language: str | None = None
    doctor: str | None = None
    doctor_address: str | None = None
    unread: list[str] = []  # sentences, for the receipt and the visit's note

    def contact(self) -> dict[str, Any]:
        theirs = {"sex", "address", "language", "doctor", "doctor_address"}
        return self.model_dump(include=theirs, exclude_none=True)

    def clinical(self, eye: Eye | None) -> Clinical:
        """`eye` is the row's. Without one, the pressure still counts, and the rest goes in the note."""
        said: dict[str, Any] = self.model_dump(include={"family_history", "known_glaucoma", "dilated"})
        said |= {"right_pressure": self.iop_right, "left_pressure": self.iop_left}
        side, notes = EYES[eye] if eye else "unsided", [self.note, *self.unread]
        said[f"{side}_pressure"] = max(said.get(f"{side}_pressure") or 0, self.iop or 0) or None
        said |= {f"{one}_method": self.iop_method for one in EYES.values() if said[f"{one}_pressure"]}
        for name, value in (("acuity", self.acuity), ("field", self.field)):
            if eye:
                said[f"{side}_{name}"] = value
            elif value:
                notes.append(f"One eye's {name} was {value}.")
        return Clinical(**said, note="\n".join(filter(None, notes))[:MAX_TEXT] or None)


def read_extras(record: Mapping[Meaning, str]) -> tuple[dict[str, Any] | None, str | None]:
    """As `Extras` takes them, and any fault that holds the file: a pressure that may hide a referral."""
    said: dict[str, Any] = {}
    unread, fault = [], None
    for column, text in record.items():
        if column not in _COLUMNS:
            continue
        value: Any = None
        called = "acuity"
        if column not in _TEXTS and not isinstance(text, DateCell):
            text = unicodedata.normalize("NFKC", text)
        if column in _TEXTS:
            value = "\n".join(line.strip() for line in text.splitlines() if line.strip())
        elif column in _CHOICES:
            called, meanings = _CHOICES[column]
            value = meanings.get(plain(text))
        elif column in _PRESSURES:
            called, value = "pressure", _pressure(text)
            if value is None and _MAY_BE_RAISED.search(text):
                low, high = POSSIBLE_PRESSURES
                fault = f"the pressure {text[:40]} is not one number from {low} to {high} mmHg."
        elif not isinstance(text, DateCell) and len(text) <= 40 and acuity_in(text):  # Excel dates 6/9
            value = str(text)
        if value is None:
            unread.append(f"The manifest's {called}, {text[:40]}, was not understood.")
        else:
            said[column] = value
    return (said | {"unread": unread} if unread else said or None), fault


def _pressure(text: str) -> float | None:
    found = _PRESSURE.fullmatch(text)
    value = float(found[1].replace(",", ".")) if found else 0
    return value if is_possible(value) else None
