"""A visit's clinical data. It holds no score and no grade, so nothing of it is masked from a grader."""

from collections.abc import Sequence
from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_read_studies
from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.pathway.examining import get_visit, home_of
from rimscreen.records.examinations import METHODS, Clinical, combined
from rimscreen.records.plausibility import doubts_about
from rimscreen.records.studies import get_study, readable_studies
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.studies import EYES, Study
from rimscreen.views.shown import note_view, showing

ANSWERS = {
    "family_history": "Family history of glaucoma",
    "known_glaucoma": "Known glaucoma",
    "dilated": "Pupils dilated",
}


class ClinicalDay(BaseModel):
    taken_on: date | None = Field(description="None for the study's own day; a retake's has its date.")
    data: Clinical


class Superseded(BaseModel):
    author: str
    replaced_at: datetime
    data: Clinical


class ClinicalView(BaseModel):
    data: Clinical = Field(description="Of all its days together, with each eye's highest pressure.")
    raised: bool = Field(description="A pressure refers the patient.")
    doubts: list[str]
    days: list[ClinicalDay]
    corrected: list[Superseded]


def view_clinical(programme: Programme, user: User, study_id: int) -> ClinicalView:
    with showing(programme, user) as db:
        if may_read_studies(user) and db.scalar(
            sa.select(Study.id).where(Study.id == study_id, readable_studies(user))
        ):
            study = get_study(db, user, study_id, elsewhere=True)
        else:
            study, _ = home_of(db, get_visit(db, user, study_id))
        note_view(db, "study_viewed", study.id)
        return present_clinical(db, study.id)


def present_clinical(db: Session, study_id: int) -> ClinicalView:
    rows: Sequence[Examination] = db.scalars(
        sa.select(Examination).filter_by(study_id=study_id).order_by(Examination.id)
    ).all()
    standing = [row for row in rows if row.replaced_at is None]
    later = sorted({row.taken_on for row in standing if row.taken_on})
    whole = combined(standing)
    return ClinicalView(
        data=whole,
        raised=any(row.raised for row in standing) and db.get_one(Study, study_id).purpose == "screening",
        doubts=doubts_about(whole),
        days=[
            ClinicalDay(taken_on=day, data=combined([row for row in standing if row.taken_on == day]))
            for day in (None, *later)
        ],
        corrected=[
            Superseded(author=row.author.shown_name, replaced_at=row.replaced_at, data=combined([row]))
            for row in rows
            if row.replaced_at
        ],
    )


def clinical_lines(clinical: Clinical) -> list[tuple[str, str]]:
    """A label and a text for each thing that was recorded, for a page or a letter."""

    def pressure(value: float | None, method: str | None) -> str | None:
        return f"{value:g} mmHg{f' by {method}' if method else ''}" if value else None

    methods = {eye: METHODS[method] for eye in EYES if (method := clinical.method(eye))}
    by_eye: dict[str, list[str | None]] = {
        "Pressure": [pressure(clinical.pressure(eye), methods.get(eye)) for eye in EYES],
        "Acuity": [clinical.acuity(eye) for eye in EYES],
        "Visual field": [clinical.field(eye) for eye in EYES],
    }
    by_eye["Pressure"].append(pressure(clinical.unsided_pressure, None))
    sides, lines = (*EYES.values(), "eye not stated,"), []
    for label, values in by_eye.items():
        text = "; ".join(f"{side} {value}" for side, value in zip(sides, values, strict=False) if value)
        lines.append((label, text[:1].upper() + text[1:]))
    for name, label in ANSWERS.items():
        lines.append((label, {True: "Yes", False: "No", None: ""}[getattr(clinical, name)]))
    return [(label, text) for label, text in (*lines, ("Note", clinical.note or "")) if text]
