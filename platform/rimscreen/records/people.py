"""Whether what two sources say of a patient can be about one person."""

import re
from dataclasses import dataclass, fields
from datetime import date
from typing import Literal

from rimscreen.records.tables.patients import Patient, folded, key_of
from rimscreen_models.dicom import Sex

Detail = Literal["birth_date", "name", "issuer"]
DETAILS: dict[Detail, str] = {"birth_date": "birth date", "name": "name", "issuer": "issuer"}


@dataclass(frozen=True)
class Person:
    """What a file, a form or a record says of someone, besides their id."""

    issuer: str = ""
    name: str | None = None
    name_components: str | None = None
    birth_date: date | None = None
    sex: Sex | None = None  # never compared, since cameras fill it in by default
    # Nor are these, which change.
    address: str | None = None
    language: str | None = None
    doctor: str | None = None
    doctor_address: str | None = None

    @classmethod
    def of(cls, patient: Patient) -> "Person":
        return cls(**{one.name: getattr(patient, one.name) for one in fields(cls)})


def compare(one: Person | Patient, other: Person | Patient) -> dict[Detail, bool]:
    """Whether they agree, on each detail that both state."""
    agree: dict[Detail, bool] = {}
    if one.birth_date and other.birth_date:
        agree["birth_date"] = one.birth_date == other.birth_date
    if (spellings := _spellings(one)) and (others := _spellings(other)):
        agree["name"] = _names_agree(spellings, others)
    if one.issuer and other.issuer:
        agree["issuer"] = key_of(one.issuer) == key_of(other.issuer)
    return agree


def disagreements(one: Person | Patient, other: Person | Patient) -> list[Detail]:
    return [detail for detail, agrees in compare(one, other).items() if not agrees]


def in_words(details: list[Detail]) -> str:
    return " and ".join(DETAILS[detail] for detail in details)


def fill_in(patient: Patient, said: Person) -> list[str]:
    """Gives the record what it lacks, unless they disagree. Returns the columns that it filled."""
    if disagreements(patient, said):
        return []
    lacking = [one.name for one in fields(said) if getattr(said, one.name) and not getattr(patient, one.name)]
    for column in lacking:
        setattr(patient, column, getattr(said, column))
    return lacking


def take_back(patient: Patient, said: Person, columns: list[str]) -> None:
    """Undoes `fill_in`, but for what has been edited since."""
    for column in columns:
        if getattr(patient, column) == getattr(said, column):
            setattr(patient, column, getattr(Person(), column))


@dataclass(frozen=True)
class Spelling:
    """One group of a name, as DICOM PS3.5 6.2.1 has them: alphabetic, ideographic or phonetic."""

    group: int | None  # none for all of them in a row, as a list that was made from DICOM tags has them
    needed: list[str]  # the family and given names
    middle: list[str]
    optional: list[str]  # titles, before and after

    def agrees(self, other: "Spelling") -> bool:
        """Lists vary in order, punctuation and spacing, and often leave out a middle name or a title."""
        if any(
            not (a.startswith(b) or b.startswith(a)) for a, b in zip(self.middle, other.middle, strict=False)
        ):
            return False
        return (self._within(other) and other._within(self)) or not self._runs().isdisjoint(other._runs())

    def _within(self, other: "Spelling") -> bool:
        initials = (name[0] for name in other.middle)
        return set(self.needed) <= {*other.needed, *other.middle, *initials, *other.optional}

    def _runs(self) -> set[str]:
        """Without spaces, starting at its first or second name: `山田太郎`, or `Sean OBrien`."""
        return {
            "".join(self.needed[start:] + self.needed[:start]) for start in range(min(len(self.needed), 6))
        }


def _names_agree(spellings: list[Spelling], others: list[Spelling]) -> bool:
    """Any two spellings will do, but names that sound alike and are written differently are two names."""
    pairs = [(one, other) for one in spellings for other in others]
    written_apart = any(one.group == other.group == 1 and not one.agrees(other) for one, other in pairs)
    return not written_apart and any(one.agrees(other) for one, other in pairs)


def _spellings(person: Person | Patient) -> list[Spelling]:
    name = person.name_components or person.name or ""
    spellings = [Spelling(None, _words(name), [], [])] if "=" in name else []
    for group, text in enumerate(name.split("=")[:3]):
        family, given, middle, *titles = [*text.split("^"), "", ""]
        spellings.append(Spelling(group, _words(family, given), _words(middle), _words(*titles)))
    return [spelling for spelling in spellings if spelling.needed]


def _words(*texts: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(" ".join(texts)))
