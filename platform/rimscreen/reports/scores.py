"""What each model version made of the chosen studies' photographs."""

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.reports.frames import NONE, Array, Frame, fetch, places, spanning
from rimscreen.reports.readings import PATIENT, dated_studies
from rimscreen.reports.selection import NO_CAMERA, Selection


def scores_of(db: Session, selection: Selection) -> Frame:
    """A row for each analysis, by rising risk. Unscored ones come first, with the risk `NONE`."""
    studies = dated_studies(db, selection.of_any_camera(), id=Study.id, patient=PATIENT)
    # Joined here, where it is several times quicker.
    photographs = fetch(
        db,
        sa.select(Photograph).where(
            Photograph.site_id.in_(selection.site_ids), selection.by_camera(Photograph.camera)
        ),
        id=Photograph.id,
        camera=Photograph.camera,
    )
    placed = fetch(
        db,
        sa.select(Placement).where(
            Placement.replaced_at.is_(None), spanning(Placement.study_id, studies["id"])
        ),
        photograph=Placement.photograph_id,
        study=Placement.study_id,
        eye=Placement.eye,
    )
    placed.columns["home"] = places(studies["id"], placed["study"])
    placed.columns["taken"] = places(photographs["id"], placed["photograph"])
    placed = placed.take((placed["home"] != NONE) & (placed["taken"] != NONE))
    scores = fetch(
        db,
        sa.select(Analysis).where(spanning(Analysis.photograph_id, placed["photograph"])),
        id=Analysis.id,
        photograph=Analysis.photograph_id,
        risk=Analysis.risk,
        quality=Analysis.quality,
        vcdr=Analysis.vcdr,
        model=Analysis.model,
        suggests=Analysis.suggestion == "refer",
    )
    rows = places(placed["photograph"], scores["photograph"])
    order = np.flatnonzero(rows != NONE)
    order = order[scores["risk"][order].argsort()]
    scores, placed = scores.take(order), placed.take(rows[order])
    scores.columns.update(
        study=placed["study"],
        eye=placed.coded("eye", ["R", "L"]),
        patient=studies["patient"][placed["home"]],
        day=np.floor(studies["day"][placed["home"]]),
        camera=photographs["camera"][placed["taken"]],
    )
    scores.labels["camera"] = [camera or NO_CAMERA for camera in photographs.labels["camera"]]
    return scores


def versions_in(scores: Frame) -> dict[str, Frame]:
    """The newest last."""
    versions = split(scores, "model")
    return dict(sorted(versions.items(), key=lambda version: version[1]["id"].min()))


def split(scores: Frame, name: str) -> dict[str, Frame]:
    codes = np.flatnonzero(np.bincount(scores[name]))
    return {scores.labels[name][code]: scores.take(np.flatnonzero(scores[name] == code)) for code in codes}


def highest(scores: Frame, keys: Array) -> Frame:
    """The riskiest of the rows that share each key."""
    return scores.take(np.flatnonzero(places(keys, keys) == np.arange(len(keys))))
