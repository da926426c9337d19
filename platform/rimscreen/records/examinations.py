"""Reading a visit's clinical data."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.records.tables.examinations import Examination, FieldResult, Method
from rimscreen.records.tables.studies import EYES, Study
from rimscreen_models.results import Eye

METHODS: dict[Method, str] = {
    "applanation": "applanation",
    "air_puff": "air puff",
    "rebound": "rebound",
    "other": "another method",
}
PRESSURE = "In mmHg."
ACUITY = "Such as 6/9, 20/30, 0.18, CF, HM, PL or NPL."


class Clinical(Entry, from_attributes=True):
    """A visit's clinical data. All of it is optional."""

    right_pressure: float | None = Field(None, description=PRESSURE)
    right_method: Method | None = None
    right_acuity: str | None = Field(None, max_length=40, description=ACUITY)
    right_field: FieldResult | None = None
    left_pressure: float | None = Field(None, description=PRESSURE)
    left_method: Method | None = None
    left_acuity: str | None = Field(None, max_length=40, description=ACUITY)
    left_field: FieldResult | None = None
    unsided_pressure: float | None = Field(None, description="Of an eye that its manifest did not name.")
    family_history: bool | None = None
    known_glaucoma: bool | None = None
    dilated: bool | None = None
    note: str | None = Field(None, max_length=MAX_TEXT)

    def pressure(self, eye: Eye) -> float | None:
        return self.right_pressure if eye == "R" else self.left_pressure

    @property
    def pressures(self) -> list[float]:
        each = self.right_pressure, self.left_pressure, self.unsided_pressure
        return [one for one in each if one is not None]

    def method(self, eye: Eye) -> Method | None:
        return self.right_method if eye == "R" else self.left_method

    def acuity(self, eye: Eye) -> str | None:
        return self.right_acuity if eye == "R" else self.left_acuity

    def field(self, eye: Eye) -> FieldResult | None:
        return self.right_field if eye == "R" else self.left_field

    def stated(self) -> dict[str, Any]:
        return {
            name: value for name in Clinical.model_fields if (value := getattr(self, name)) not in (None, "")
        }


def examinations_in(db: Session, study_id: int) -> Sequence[Examination]:
    """Those that stand, oldest first."""
    standing = sa.select(Examination).filter_by(study_id=study_id, replaced_at=None)
    return db.scalars(standing.order_by(Examination.id)).all()


def is_raised(study_id: int | sa.SQLColumnExpression[int] = Study.id) -> sa.Exists:
    """Whether a study has a pressure that refers."""
    standing = Examination.replaced_at.is_(None)
    return sa.exists().where(Examination.study_id == study_id, standing, Examination.raised)


def has_raised_pressure(db: Session, study_id: int) -> bool:
    return bool(db.scalar(sa.select(is_raised(study_id))))


def clinical_of(db: Session, study_id: int) -> Clinical:
    return combined(examinations_in(db, study_id))


def clinical_of_each(db: Session, study_ids: Collection[int]) -> dict[int, Clinical]:
    """Only of the studies that have any."""
    theirs = defaultdict(list)
    standing = sa.select(Examination).where(Examination.study_id.in_(study_ids)).filter_by(replaced_at=None)
    for one in db.scalars(standing.order_by(Examination.id)):
        theirs[one.study_id].append(one)
    return {study_id: combined(rows) for study_id, rows in theirs.items()}


def combined(examinations: Sequence[Examination]) -> Clinical:
    """Each eye's highest pressure with its method, any yes, every note, and otherwise the latest."""
    each = [Clinical.model_validate(one) for one in examinations]
    said = {name: value for one in each for name, value in one.stated().items()}
    for eye, side in EYES.items():
        if measured := [(one.pressure(eye) or 0, n) for n, one in enumerate(each) if one.pressure(eye)]:
            pressure, n = max(measured)
            apart = next(filter(None, (one.method(eye) for one in each if not one.pressure(eye))), None)
            said |= {f"{side}_pressure": pressure, f"{side}_method": each[n].method(eye) or apart}
    said["unsided_pressure"] = max((one.unsided_pressure or 0 for one in each), default=0) or None
    said |= {
        name: True for name in ("family_history", "known_glaucoma") for one in each if getattr(one, name)
    }
    said["note"] = "\n".join(dict.fromkeys(one.note for one in each if one.note)) or None
    return Clinical.model_construct(None, **said)
