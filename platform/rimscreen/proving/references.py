"""The eyes of one camera whose truth is known in some way, and what each version made of them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.records import diagnoses
from rimscreen.records.cameras import CAMERA
from rimscreen.records.research import MAY_SERVE_RESEARCH
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import EyeGrade, Grade, Grading
from rimscreen.records.tables.models import ModelVersion, ShadowAnalysis, ValidationCase
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.reports.readings import PATIENT
from rimscreen.reports.statistics import Sample
from rimscreen_models.results import Eye

ReferenceName = Literal["validation", "hospital", "graders"]
Known = sa.Select[*tuple[Any, ...]]

MOST_PHOTOGRAPHS = 10_000  # of one camera and reference: the latest
IDS_A_QUERY = 5000
# Enough of a digest to know a photograph again, though it is sent anew, and too little to prove whose it is.
MARK = sa.func.substr(Photograph.sha256, 1, 10)


@dataclass
class KnownEye:
    patient: str
    eye: Eye | None
    glaucoma: bool
    weight: float  # the eyes that it stands for
    photograph_ids: list[int] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)


class Score(NamedTuple):
    risk: float
    refers: bool


def known(reference: ReferenceName) -> Known:
    """A row for each photograph: its id and mark, what makes one eye, and that eye's fields."""
    if reference == "validation":
        case = ValidationCase
        columns = MARK, case.id, case.person, case.eye, case.glaucoma, sa.literal(1.0)
        return sa.select(Photograph.id, *columns).join_from(Photograph, case).where(~_of_one_who_opted_out())
    placed = sa.select(Photograph.id, MARK, Study.id, PATIENT, Placement.eye).join_from(
        Photograph, Placement, (Placement.photograph_id == Photograph.id) & Placement.replaced_at.is_(None)
    )
    decided = placed.join(Study, Study.id == Placement.study_id)
    decided = decided.where(Study.state == "ready", Study.outcome.is_not(None))
    if reference == "hospital":
        said = diagnoses.standing().subquery()
        return (
            decided.join(said, (said.c.study_id == Study.id) & (said.c.eye == Placement.eye))
            .where(said.c.condition.not_in(["suspect", "not_examined"]))
            .add_columns(said.c.condition == "glaucoma", sa.literal(1.0))
        )
    # With no impression, the grade itself was given before the model was shown.
    answer = sa.func.coalesce(EyeGrade.impression, EyeGrade.verdict)
    return (
        decided.join(Grading, (Grading.study_id == Study.id) & (Grading.round_number == 1))
        .join(Grade, (Grade.grading_id == Grading.id) & (Grade.stage == "primary"))
        .join(EyeGrade, (EyeGrade.grade_id == Grade.id) & (EyeGrade.eye == Placement.eye))
        .where(~Grade.assisted, answer.in_(["refer", "no_refer"]), Placement.created_at <= Grade.created_at)
        .where(~Grading.supervised)  # a trainee's answer is no reference
        # With no sample, nothing stands for the eyes that triage closed.
        .where((Grading.protocol != "triage") | (Grading.sample_rate > 0), Grading.first_chance > 0)
        .add_columns(answer == "refer", 1 / Grading.first_chance)
    )


def _of_one_who_opted_out() -> sa.ColumnElement[bool]:
    """A set names no patient, but it may hold a copy of their photograph."""
    theirs = aliased(Photograph)
    placed = sa.select(theirs.id).join(Placement, Placement.photograph_id == theirs.id).join(Placement.study)
    same = theirs.sha256 == Photograph.sha256, Placement.replaced_at.is_(None)
    return placed.where(*same, ~MAY_SERVE_RESEARCH).correlate(Photograph).exists()


def latest(rows: Known, camera: str) -> Known:
    return rows.where(CAMERA.in_([camera])).order_by(Photograph.id.desc()).limit(MOST_PHOTOGRAPHS)


def eyes_in(db: Session, rows: Known) -> list[KnownEye]:
    eyes: dict[tuple[int, Eye | None], KnownEye] = {}
    for photograph_id, mark, whole, patient, eye, glaucoma, weight in db.execute(rows):
        one = eyes.setdefault((whole, eye), KnownEye(str(patient), eye, bool(glaucoma), weight))
        one.photograph_ids.append(photograph_id)
        one.marks.add(mark)
    return list(eyes.values())


def unseen_by(db: Session, models: Collection[str], eyes: Sequence[KnownEye]) -> list[KnownEye]:
    """An adapted version cannot be judged on the people who taught it."""
    lists = db.scalars(sa.select(ModelVersion.fitted_on).where(ModelVersion.name.in_(models)))
    taught = {mark for marks in lists for mark in marks or ()}
    teachers = {one.patient for one in eyes if not taught.isdisjoint(one.marks)}
    return [one for one in eyes if one.patient not in teachers]


def of_each(db: Session, model: str, eyes: Iterable[KnownEye], *names: str) -> dict[int, tuple[Any, ...]]:
    """Those columns for each photograph that the version has scored, in shadow or in force."""
    ids = [photograph_id for one in eyes for photograph_id in one.photograph_ids]
    found: dict[int, tuple[Any, ...]] = {}
    for table in (ShadowAnalysis, Analysis):
        scored = sa.select(table.photograph_id, *(getattr(table, name) for name in names))
        scored = scored.where(table.model == model, table.risk.is_not(None))
        for start in range(0, len(ids), IDS_A_QUERY):
            rows = db.execute(scored.where(table.photograph_id.in_(ids[start : start + IDS_A_QUERY])))
            found |= {row[0]: tuple(row[1:]) for row in rows}
    return found


def scores_by(db: Session, model: str, eyes: Sequence[KnownEye]) -> list[Score | None]:
    """Each eye's riskiest photograph's."""
    found = of_each(db, model, eyes, "risk", "suggestion")
    scores = {one: Score(risk, suggestion == "refer") for one, (risk, suggestion) in found.items()}
    return [max((scores[one] for one in eye.photograph_ids if one in scores), default=None) for eye in eyes]


def sample_of(eyes: Sequence[KnownEye]) -> Sample:
    patients = np.unique([one.patient for one in eyes], return_inverse=True)[1].astype(int)
    return Sample(patients, np.array([one.weight for one in eyes], float))
