"""Turning a result into the words of its letters, and those into a PDF."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Any, Literal, TypedDict, cast, get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session, selectinload

from rimscreen.core import zone
from rimscreen.records import register, routine
from rimscreen.records.examinations import clinical_of_each
from rimscreen.records.letters import News, gone_out, letters_of
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.letters import LetterKind
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EYES, Study
from rimscreen.reports.letters import languages, letterhead, wording
from rimscreen.reports.letters.languages import ENGLISH
from rimscreen.reports.letters.passages import filled
from rimscreen.reports.letters.wording import NewWording, Texts
from rimscreen.reports.printing import joined, print_pdf, typed
from rimscreen_models.results import Eye

Reader = Literal["patient", "doctor"]
SHEETS_AT_ONCE = 100  # Typst needs most of a megabyte for each
UNKNOWN = "—"


class Sheet(TypedDict):
    """One letter, word for word. These are stored, so the layout must go on reading this shape."""

    letterhead: int
    language: str
    right_to_left: bool
    to: list[str]
    date: str
    reference: str
    greeting: str
    heading: str
    warnings: list[str]
    paragraphs: list[str]
    closing: str


@dataclass
class Case:
    """All that a letter may say."""

    news: News
    site: str
    patient: Patient | None
    due_on: date | None
    verdicts: Mapping[Eye, str] = field(default_factory=dict)
    pressures: Mapping[Eye, float | None] = field(default_factory=dict)
    earlier: Sequence[News] = ()  # what they may have been told of this study
    referral_stands: bool = False


def cases_of(db: Session, news: Mapping[Study, News]) -> dict[Study, Case]:
    """In a fixed number of queries, if the studies came with their patients and sites."""
    ids = [study.id for study in news]
    latest = sa.select(sa.func.max(Decision.id)).where(Decision.study_id.in_(ids)).group_by(Decision.study_id)
    decided = sa.select(Decision).where(Decision.id.in_(latest)).options(selectinload(Decision.grade))
    grades = {one.study_id: one.grade for one in db.scalars(decided)}
    clinical, letters = clinical_of_each(db, ids), letters_of(db, ids)
    under_way = sa.select(Study.patient_id).join(FollowUp).where(FollowUp.state.in_(["open", "sent"]))
    theirs = Study.patient_id.in_({study.patient_id for study in news})
    referred = set(db.scalars(under_way.where(theirs, FollowUp.track == "referral")))
    return {
        study: Case(
            told,
            study.site.name,
            register.surviving(db, study.patient) if study.patient else None,
            study.due_on,
            verdicts=grade.verdicts if (grade := grades.get(study.id)) else {},
            pressures={eye: clinical[study.id].pressure(eye) for eye in EYES if study.id in clinical},
            earlier=[News.told_by(one) for one in gone_out(letters[study.id])],
            referral_stands=study.patient_id in referred and not told.refers,
        )
        for study, told in news.items()
    }


def _warnings(case: Case) -> list[str]:
    news, earlier = case.news, [] if case.news.kind == "withdrawn" else case.earlier
    applies = {
        "replaces": any(one != news for one in earlier),
        "referral_withdrawn": any(one.refers for one in earlier) and not news.refers,
        "urgent": news.urgent,
        "referral_stands": case.referral_stands,
    }
    return [name for name, is_so in applies.items() if is_so]


class Writer:
    def __init__(self, db: Session) -> None:
        self.head, self.wording, self.today = letterhead.in_force(db), wording.in_force(db), zone.today()

    def write(self, case: Case, reader: Reader, language: str | None = None) -> Sheet:
        """Wholly in one language: the first that has every passage which this letter needs."""
        patient, kind = case.patient or Patient(), case.news.kind
        warnings = _warnings(case)
        eyes = {eye: f"eye_{case.verdicts.get(eye, 'ungraded')}" for eye in EYES}
        if reader == "patient":
            opening = ["reference", "greeting" if patient.name else "greeting_unnamed"]
            body = [kind, "not_urgent" if case.news.refers and not case.news.urgent else ""]
            needed, to = [], [patient.name, patient.address]
            language = language or languages.meant_by(patient.language, self.wording)
        else:
            opening, to = ["doctor_reference", "doctor_greeting"], [patient.doctor, patient.doctor_address]
            body = [f"doctor_{kind}", "" if kind == "withdrawn" else "doctor_eyes"]
            needed = list(eyes.values()) if body[1] else []
        needed += [*opening, *filter(None, body), *warnings, "closing"]
        code = next(
            one
            for one in (language, self.head.language, ENGLISH)
            if one and self.wording.get(one, {}).keys() >= set(needed)
        )
        texts = self.wording[ENGLISH] | self.wording[code]
        backwards = _is_right_to_left(texts[body[0]])
        values = self._values(case, code, backwards, {eye: texts[name] for eye, name in eyes.items()})
        said = {name: filled(texts[name], values) for name in needed}
        heading, _, rest = said[body[0]].partition("\n")
        paragraphs = re.split(r"\n{2,}", f"{rest}\n\n{said.get(body[1], '')}".strip())
        return Sheet(
            letterhead=self.head.id,
            language=code,
            right_to_left=backwards,
            to=[typed(line) for text in to for line in (text or "").splitlines() if line.strip()],
            date=languages.day_in(code, self.today),
            reference=said[opening[0]] if case.patient else "",
            greeting=said[opening[1]],
            heading=heading,
            warnings=[said[name] for name in warnings],
            paragraphs=paragraphs,
            closing=said["closing"],
        )

    def _values(self, case: Case, code: str, backwards: bool, verdicts: Mapping[Eye, str]) -> dict[str, str]:
        patient, apart = case.patient or Patient(), _isolated if backwards else typed
        names = {"name": patient.name, "patient_id": patient.identifier, "doctor": patient.doctor}
        names |= {"site": case.site, "programme": self.head.name}
        values = {blank: apart(name) if name else UNKNOWN for blank, name in names.items()}
        for blank, day in {"birth_date": patient.birth_date, "visit_date": case.news.visit_date}.items():
            values[blank] = languages.day_in(code, day) if day else UNKNOWN
        values["due"] = languages.month_in(code, max(case.due_on, self.today)) if case.due_on else UNKNOWN
        for eye, side in EYES.items():
            pressure = case.pressures.get(eye)
            values[f"{side}_eye"] = verdicts[eye] + (f"; {apart(f'{pressure:g} mmHg')}" if pressure else "")
        return values


def _isolated(words: str) -> str:
    """An id such as `12-34` keeps its order in a letter that runs from right to left."""
    return f"\N{LEFT-TO-RIGHT ISOLATE}{typed(words)}\N{POP DIRECTIONAL ISOLATE}"


@lru_cache(100)
def _is_right_to_left(text: str) -> bool:
    directions = [unicodedata.bidirectional(one) for one in text]
    return directions.count("R") + directions.count("AL") > directions.count("L")


def letters_pdf(db: Session, title: str, sheets: Sequence[Sheet], stamp: str = "") -> bytes:
    """`stamp` stands on every page of what is not to be posted."""
    numbers = {sheet["letterhead"] for sheet in sheets}
    heads = {str(one): letterhead.for_layout(letterhead.numbered(db, one)) for one in numbers}
    parts = (sheets[start : start + SHEETS_AT_ONCE] for start in range(0, len(sheets), SHEETS_AT_ONCE))
    return joined(
        [print_pdf("letter", title=title, letterheads=heads, sheets=some, stamp=stamp) for some in parts]
    )


def sheets_in(content: dict[str, Any] | None) -> list[Sheet]:
    return [cast(Sheet, content[reader]) for reader in get_args(Reader) if content and content.get(reader)]


def specimens_pdf(db: Session, new: NewWording) -> bytes:
    """Every letter, with passages that have not been saved."""
    writer, code = Writer(db), languages.code_of(new.language)
    texts: Texts = writer.wording.get(code, {}) | wording.checked(new)
    writer.wording[code] = wording.built_in(code) | {name: text for name, text in texts.items() if text}
    patient = Patient(identifier="000000", name="Patient's Name", birth_date=date(1960, 1, 31))
    patient.address = patient.doctor_address = "Street\nTown"
    patient.doctor, sheets = "Family Doctor", []
    for reader in get_args(Reader):
        for kind in get_args(LetterKind):
            months = 6 if kind == "early_review" else routine.interval(db)
            case = Case(
                News(kind, writer.today, urgent=kind == "refer_other_disease"),
                "Site",
                patient,
                routine.months_after(writer.today, months),
                verdicts={"R": _SPECIMEN_VERDICTS.get(kind, "no_refer"), "L": "no_refer"},
                pressures={"R": 28 if kind == "refer_pressure" else 16, "L": 15},
                earlier=[News("refer_glaucoma", writer.today)] * (kind == "early_review"),
                referral_stands=kind == "ungradable",
            )
            sheets.append(writer.write(case, reader, code))
    return letters_pdf(db, "Specimen letters", sheets, "Specimen")


_SPECIMEN_VERDICTS = {"refer_glaucoma": "refer", "ungradable": "ungradable", "refer_ungradable": "ungradable"}
