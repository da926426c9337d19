"""The research export's rows. Nothing in them names a person, or is a key to anything outside the file."""

import csv
import io
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, cast

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session, selectinload

from rimscreen.records import diagnoses
from rimscreen.records.examinations import Clinical, clinical_of_each
from rimscreen.records.plausibility import acuity_in
from rimscreen.records.research import MAY_SERVE_RESEARCH
from rimscreen.records.results import Measured, results_of
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import EyeGrade, Grading
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EYES, Photograph, Placement, Study
from rimscreen.reports.readings import PATIENT
from rimscreen.reports.selection import Selection, cameras_at
from rimscreen_models.results import Assessment, Eye
from rimscreen_models.table import PROFILE_COLUMNS, as_text

MEASUREMENTS = ("vcdr", "hcdr", "cdar", *PROFILE_COLUMNS, "spagen_probability", "rds", "ssgl_vcdr", "risk")
COLUMNS = (
    *("patient", "visit", "year", "age", "site", "outcome", "decided_by", "second_chance"),
    *("eye", "grade", "findings", "camera", "status", "model", "quality", *MEASUREMENTS, "suggestion"),
    *("diagnosis", "review_months"),
    *("sex", "pressure", "pressure_method", "acuity", "field", "family_history", "known_glaucoma", "dilated"),
)
HEADER = ",".join(COLUMNS)
STUDIES_PER_PART = 1000
FEWEST_ALIKE = 5  # patients of one age band at one site in one year
YOUNGEST_BAND, OLDEST_BAND = 40, 90

_EXPORTED = Study.outcome.is_not(None) & Study.state.in_(["analysing", "ready"]) & MAY_SERVE_RESEARCH

shuffle = random.SystemRandom().shuffle


class PlannedVisit(NamedTuple):
    study_id: int
    patient: int
    number: int
    year: int | None
    age: str | None
    site: int
    sex: str | None = None


class Plan(BaseModel):
    """Which study is which row. It is the only key to the export, and goes once that is written."""

    parts: list[list[PlannedVisit]]
    cameras: list[str]


def finished(selection: Selection) -> sa.Select[Study]:
    return sa.select(Study).where(selection.studies(), _EXPORTED)


def make_plan(db: Session, selection: Selection) -> Plan:
    """Patients, sites and cameras are numbered at random, afresh for each export."""
    columns = (Study.id, PATIENT, Study.site_id, Study.visit_date, Patient.birth_date, Patient.sex)
    query = finished(selection).outerjoin(Patient, Patient.id == Study.patient_id).with_only_columns(*columns)
    sites, cameras = list(selection.site_ids), cameras_at(db, selection.site_ids)
    shuffle(sites)
    shuffle(cameras)
    site_numbers = {site_id: number for number, site_id in enumerate(sites, 1)}
    theirs = defaultdict(list)
    for study_id, patient, site_id, visited, born, sex in db.execute(
        query.order_by(Study.visit_date.nulls_last(), Study.id)
    ):
        theirs[patient].append(
            (study_id, (visited.year if visited else None, _age(born, visited), site_numbers[site_id], sex))
        )
    patients = list(theirs.values())
    shuffle(patients)
    alike = Counter(group for studies in patients for group in {group for _, group in studies})
    aged = Counter(group for studies in patients for group in {group[:3] for _, group in studies})
    visits = [
        PlannedVisit(
            study_id,
            patient,
            number,
            year,
            age if aged[year, age, site] >= FEWEST_ALIKE else None,
            site,
            sex if alike[year, age, site, sex] >= FEWEST_ALIKE else None,
        )
        for patient, studies in enumerate(patients, 1)
        for number, (study_id, (year, age, site, sex)) in enumerate(studies, 1)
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


def part_of(db: Session, visits: Sequence[PlannedVisit], cameras: list[str]) -> bytes:
    """A row for each photograph. A study that has been erased or has lost its result since is left out."""
    chosen = Study.id.in_([visit.study_id for visit in visits]) & _EXPORTED
    analyses = (
        selectinload(Study.placements).joinedload(Placement.photograph).selectinload(Photograph.analyses)
    )
    results = results_of(
        db, db.scalars(sa.select(Study).where(chosen).options(analyses.defer(Analysis.reading))).all()
    )
    decisions = {study_id: one.decision for study_id, one in results.items() if one.decision}
    grades = _grades(db, [one.grade_id for one in decisions.values()])
    rounds = sa.select(Grading.id, Grading.second_chance)
    chances: dict[int | None, float | None] = dict(
        db.execute(rounds.where(Grading.id.in_([one.grading_id for one in decisions.values()]))).all()
    )
    diagnosed = diagnoses.of_studies(db, list(decisions))
    numbers: dict[str | None, str] = {camera: str(number) for number, camera in enumerate(cameras, 1)}
    out = io.StringIO()
    writer = csv.writer(out)
    examined = clinical_of_each(db, list(decisions))
    for study_id, *about, sex in visits:
        if decision := decisions.get(study_id):
            decided = decision.outcome, decision.basis, chances.get(decision.grading_id)
            # Sorted, since the order of their upload could tell something.
            rows = [_cells(one, numbers) for one in results[study_id].photographs]
            clinical = examined.get(study_id, Clinical())
            for eye, *cells in sorted(rows + _unphotographed(clinical, {row[0] for row in rows})):
                graded = grades.get((decision.grade_id, eye), ("", ""))
                found = diagnosed[study_id].get(cast(Eye, eye))
                more = found, decision.review_months, sex, *_clinical(clinical, eye)
                writer.writerow([*about, *decided, eye, *graded, *cells, *more])
    return out.getvalue().encode()


def _grades(db: Session, grade_ids: list[int | None]) -> dict[tuple[int | None, str], tuple[str, str]]:
    columns = sa.select(EyeGrade.grade_id, EyeGrade.eye, EyeGrade.verdict, EyeGrade.findings)
    return {
        (grade_id, eye): (verdict, " ".join(findings))
        for grade_id, eye, verdict, findings in db.execute(columns.where(EyeGrade.grade_id.in_(grade_ids)))
    }


def _cells(measured: Measured, cameras: dict[str | None, str]) -> list[str]:
    analysis = measured.analysis
    read = (
        [analysis.status, as_text(analysis.model), _rounded(analysis.quality)]
        if analysis
        else ["failed", "", ""]
    )
    return [
        measured.eye or "",
        cameras.get(measured.photograph.camera, ""),
        *read,
        *_measurements(measured.assessment),
    ]


def _unphotographed(clinical: Clinical, eyes: set[str]) -> list[list[str]]:
    """An eye that was only examined has a row too."""
    return [
        [eye, "", "not_photographed", "", "", *_measurements(None)]
        for eye in (*EYES, "")
        if eye not in eyes and any(_clinical(clinical, eye)[:4])
    ]


def _clinical(clinical: Clinical, side: str) -> list[object]:
    """No free text: neither the note, nor what follows an acuity."""
    its_own: list[object] = [clinical.unsided_pressure, None, None, None]
    if side:
        eye = cast(Eye, side)
        acuity = as_text(acuity_in(clinical.acuity(eye) or "") or "")
        its_own = [clinical.pressure(eye), clinical.method(eye), acuity, clinical.field(eye)]
    answers = clinical.family_history, clinical.known_glaucoma, clinical.dilated
    return [*its_own, *(None if answer is None else int(answer) for answer in answers)]


def _measurements(assessment: Assessment | None) -> list[str]:
    if not assessment:
        return [""] * (len(MEASUREMENTS) + 1)
    profile = assessment.profile
    return [
        *(f"{value:.2f}" for value in (profile.vcdr, profile.hcdr, profile.cdar, *profile.cdr)),
        f"{assessment.spagen_probability:.3g}",
        _rounded(assessment.rds),
        _rounded(assessment.ssgl_vcdr),
        f"{assessment.risk:.3g}",
        assessment.suggestion,
    ]


def _rounded(value: float | None) -> str:
    return "" if value is None else f"{value:z.2f}"
