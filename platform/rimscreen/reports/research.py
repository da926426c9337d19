"""The research export's rows. Nothing in them names a person, or is a key to anything outside the file."""

import csv
import io
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session

from rimscreen.core.programme import Programme
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import EyeGrade, Grade, Grading
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.reports.readings import PATIENT
from rimscreen.reports.selection import Selection, cameras_at
from rimscreen.views.studies import present_photograph
from rimscreen_models.table import PROFILE_COLUMNS, as_text

MEASUREMENTS = ("vcdr", "hcdr", "cdar", *PROFILE_COLUMNS, "spagen_probability", "rds", "ssgl_vcdr", "risk")
COLUMNS = (
    *("patient", "visit", "year", "age", "site", "outcome", "decided_by", "second_chance"),
    *("eye", "grade", "findings", "camera", "status", "model", "quality", *MEASUREMENTS, "suggestion"),
)
STUDIES_PER_PART = 1000
FEWEST_ALIKE = 5  # patients of one age band at one site in one year
YOUNGEST_BAND, OLDEST_BAND = 40, 90

CURRENT_ROUND = (Grading.study_id == Study.id) & (Grading.round_number == Study.round_number)

shuffle = random.SystemRandom().shuffle


class Visit(NamedTuple):
    study_id: int
    patient: int
    number: int
    year: int | None
    age: str | None
    site: int


class Plan(BaseModel):
    """Which study is which row. It is the only key to the export, and goes once that is written."""

    parts: list[list[Visit]]
    cameras: list[str]


def finished(selection: Selection) -> sa.Select[Study]:
    closed = CURRENT_ROUND & (Grading.stage == "closed")
    return sa.select(Study).join(Grading, closed).where(selection.studies(), Study.state == "ready")


def make_plan(db: Session, selection: Selection) -> Plan:
    """Patients, sites and cameras are numbered at random, afresh for each export."""
    columns = (Study.id, PATIENT, Study.site_id, Study.visit_date, Patient.birth_date)
    query = finished(selection).outerjoin(Patient, Patient.id == Study.patient_id).with_only_columns(*columns)
    sites, cameras = list(selection.site_ids), cameras_at(db, selection.site_ids)
    shuffle(sites)
    shuffle(cameras)
    site_numbers = {site_id: number for number, site_id in enumerate(sites, 1)}
    theirs = defaultdict(list)
    for study_id, patient, site_id, visited, born in db.execute(
        query.order_by(Study.visit_date.nulls_last(), Study.id)
    ):
        theirs[patient].append(
            (study_id, (visited.year if visited else None, _age(born, visited), site_numbers[site_id]))
        )
    patients = list(theirs.values())
    shuffle(patients)
    alike = Counter(group for studies in patients for group in {group for _, group in studies})
    visits = [
        Visit(study_id, patient, number, year, age if alike[year, age, site] >= FEWEST_ALIKE else None, site)
        for patient, studies in enumerate(patients, 1)
        for number, (study_id, (year, age, site)) in enumerate(studies, 1)
    ]
    starts = range(0, len(visits), STUDIES_PER_PART)
    return Plan.model_construct(
        parts=[visits[start : start + STUDIES_PER_PART] for start in starts], cameras=cameras
    )


def _age(born: date | None, visited: date | None) -> str | None:
    if not (born and visited and born <= visited):
        return None
    years = visited.year - born.year - ((visited.month, visited.day) < (born.month, born.day))
    if not YOUNGEST_BAND <= years < OLDEST_BAND:
        return f"under {YOUNGEST_BAND}" if years < YOUNGEST_BAND else f"{OLDEST_BAND} or over"
    return f"{years // 5 * 5} to {years // 5 * 5 + 4}"


def header() -> bytes:
    return (",".join(COLUMNS) + "\r\n").encode()


def part_of(programme: Programme, db: Session, visits: Sequence[Visit], cameras: list[str]) -> bytes:
    """A row for each photograph. A study that has been erased or reopened since the plan is left out."""
    study_ids = [visit.study_id for visit in visits]
    decided = _decided(db, study_ids)
    photographs = _photographs(programme, db, study_ids, cameras)
    out = io.StringIO()
    writer = csv.writer(out)
    for study_id, *about in visits:
        if study_id in decided:
            outcome, eyes = decided[study_id]
            # Sorted, since the order of their upload could tell something.
            for eye, *cells in sorted(photographs[study_id].values()):
                writer.writerow([*about, *outcome, eye, *eyes.get(eye, ("", "")), *cells])
    return out.getvalue().encode()


def _decided(db: Session, study_ids: list[int]) -> dict[int, tuple[list[Any], dict[str, tuple[str, str]]]]:
    rows = db.execute(
        sa.select(Study.id, Study.outcome, Grade.stage, Grading.second_chance)
        .add_columns(EyeGrade.eye, EyeGrade.verdict, EyeGrade.findings)
        .join(Grading, CURRENT_ROUND)
        .outerjoin(Grade, Grade.grading_id == Grading.id)
        .outerjoin(EyeGrade)
        .where(Study.id.in_(study_ids), Study.state == "ready", Grading.stage == "closed")
        .order_by(Grade.id)
    )
    decided: dict[int, tuple[list[Any], dict[str, tuple[str, str]]]] = {}
    for study_id, outcome, stage, chance, eye, verdict, findings in rows:  # the last grade decides
        eyes = decided[study_id][1] if study_id in decided else {}
        eyes[eye] = (verdict, " ".join(findings or ()))
        decided[study_id] = [outcome, stage or "model", chance], eyes
    return decided


def _photographs(
    programme: Programme, db: Session, study_ids: list[int], cameras: list[str]
) -> dict[int, dict[int, list[str]]]:
    rows = db.execute(
        sa.select(Placement.study_id, Photograph.id, Placement.eye, Photograph.camera)
        .add_columns(Analysis.status, Analysis.model, Analysis.quality, Analysis.eye, Analysis.assessment)
        .join(Photograph, Photograph.id == Placement.photograph_id)
        .outerjoin(Analysis, Analysis.photograph_id == Photograph.id)
        .where(Placement.study_id.in_(study_ids), Placement.replaced_at.is_(None))
        .add_columns(Analysis.id)
    )
    numbers = {camera: str(number) for number, camera in enumerate(cameras, 1)}
    found: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: row[-1] or 0):  # the latest analysis stands
        study_id, photograph_id, eye, camera, status, model, quality, analysed_as, assessment, _ = row
        if assessment and eye not in (None, analysed_as):  # its temporal and nasal sides are swapped
            view = present_photograph(programme, db.get_one(Photograph, photograph_id), scores=True)
            assessment = view.assessment and view.assessment.model_dump()
        about = [
            eye or "",
            numbers.get(camera, ""),
            status or "failed",
            as_text(model or ""),
            _rounded(quality),
        ]
        found[study_id][photograph_id] = about + _measurements(assessment)
    return found


def _measurements(assessment: dict[str, Any] | None) -> list[str]:
    if not assessment:
        return [""] * (len(MEASUREMENTS) + 1)
    profile = assessment["profile"]
    return [
        *(f"{value:.2f}" for value in (profile["vcdr"], profile["hcdr"], profile["cdar"], *profile["cdr"])),
        f"{assessment['spagen_probability']:.3g}",
        _rounded(assessment["rds"]),
        _rounded(assessment["ssgl_vcdr"]),
        f"{assessment['risk']:.3g}",
        assessment["suggestion"],
    ]


def _rounded(value: float | None) -> str:
    return "" if value is None else f"{value:z.2f}"
