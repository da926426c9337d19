"""What the pathway needs to know of a study's photographs."""

from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.cameras import CAMERA
from rimscreen.records.examinations import is_raised
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.studies import Placement
from rimscreen_models.results import Eye


@dataclass
class Evidence:
    photographed: set[Eye] = field(default_factory=set)
    scored: set[Eye] = field(default_factory=set)
    analysis_ids: list[int] = field(default_factory=list)
    read_by: set[tuple[str, str]] = field(default_factory=set)  # cameras, each with a model version
    raised_pressure: bool = False
    risk: float = 0  # the highest
    doubtful: bool = False  # a photograph suggests referral, is flagged or has no score


def evidence_of(db: Session, study_id: int) -> Evidence:
    return evidence_of_each(db, [study_id])[study_id]


def evidence_of_each(db: Session, study_ids: list[int]) -> dict[int, Evidence]:
    rows = db.execute(
        sa.select(
            Placement.id,
            Placement.study_id,
            Placement.eye,
            Analysis.id.label("analysis_id"),
            Analysis.eye.label("analysed_as"),
            CAMERA.label("camera"),
            Analysis.model,
            is_raised(Placement.study_id).label("raised"),
            Analysis.risk,
            Analysis.suggestion,
            Analysis.assessment["flags"].label("flags"),
        )
        .join(Placement.photograph)
        .outerjoin(Analysis, Analysis.photograph_id == Placement.photograph_id)
        .where(Placement.study_id.in_(study_ids), Placement.replaced_at.is_(None))
        .order_by(Analysis.id)
    )
    each = {study_id: Evidence() for study_id in study_ids}
    for latest in {row.id: row for row in rows}.values():
        evidence = each[latest.study_id]
        evidence.raised_pressure = latest.raised
        if latest.eye:
            evidence.photographed.add(latest.eye)
        if latest.analysis_id:
            evidence.analysis_ids.append(latest.analysis_id)
            evidence.read_by.add((latest.camera, latest.model))
        if latest.risk is not None:
            evidence.scored.add(latest.eye)
            evidence.risk = max(evidence.risk, latest.risk)
        # A score made for the other eye no longer vouches for this one.
        if latest.suggestion != "no_refer" or latest.flags or latest.analysed_as != latest.eye:
            evidence.doubtful = True
    return each
