"""Whether a camera and version have earned the right to close studies that no grader has seen."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import Site
from rimscreen.core.formats import counted
from rimscreen.proving import references
from rimscreen.proving.references import ReferenceName
from rimscreen.records.cameras import UNNAMED
from rimscreen.records.tables.models import Clearance
from rimscreen.reports import drift
from rimscreen.reports.scores import scores_of, versions_in
from rimscreen.reports.selection import NO_CAMERA, ReportFilters, Selection
from rimscreen.reports.statistics import Estimate, share

FEWEST_CASES = 50  # patients
LOWEST_SENSITIVITY = 0.9  # for the lower 95% limit
# The first that has enough cases decides. The hospital's diagnoses cannot: it never sees a missed case.
JUDGES: dict[ReferenceName, str] = {
    "validation": "with glaucoma in validation sets",
    "graders": "whom graders referred unassisted",
}


def judge(db: Session, camera: str, model: str, triage_risk: float) -> Clearance:
    cleared, reason = _by_sensitivity(db, camera, model, triage_risk)
    if cleared and (moved := _drift(db, camera, model)):
        cleared, reason = False, f"The camera has drifted: {', '.join(moved)}. See the model report."
    return Clearance(camera=camera, model=model, triage_risk=triage_risk, cleared=cleared, reason=reason)


def replace_clearances(db: Session, new: Sequence[Clearance]) -> None:
    before = {(one.camera, one.model): one.cleared for one in db.scalars(sa.select(Clearance))}
    db.execute(sa.delete(Clearance))
    db.add_all(new)
    for one in new:
        if one.cleared != before.get((one.camera, one.model)):
            details = {"camera": one.camera, "model": one.model, "reason": one.reason}
            record(db, "worker", "triage_cleared" if one.cleared else "triage_stopped", None, **details)


def _by_sensitivity(db: Session, camera: str, model: str, triage_risk: float) -> tuple[bool, str]:
    counts = []
    for reference, who in JUDGES.items():
        patients, kept = _kept_open(db, camera, reference, model, triage_risk)
        counts.append(f"{counted(patients, 'patient')} {who}")
        if kept and patients >= FEWEST_CASES:
            return kept.low >= LOWEST_SENSITIVITY, (
                f"Of {counts[-1]}, triage would keep {kept.value:.1%} of the affected eyes for graders. "
                f"The lower 95% limit is {kept.low:.1%}, and it must reach {LOWEST_SENSITIVITY:.0%}."
            )
    return False, (
        f"This version has scored {' and '.join(counts)} on this camera. It takes {FEWEST_CASES} of either."
    )


def _kept_open(
    db: Session, camera: str, reference: ReferenceName, model: str, triage_risk: float
) -> tuple[int, Estimate | None]:
    eyes = references.eyes_in(db, references.latest(references.known(reference), camera))
    cases = [one for one in references.unseen_by(db, [model], eyes) if one.glaucoma]
    pairs = zip(cases, references.scores_by(db, model, cases), strict=True)
    scored = [(eye, score) for eye, score in pairs if score]
    kept = np.array([score.refers or score.risk >= triage_risk for _, score in scored], bool)
    unseen = max((one.weight for one in eyes), default=1) - 1
    sample = references.sample_of([eye for eye, _ in scored])
    return len({eye.patient for eye, _ in scored}), share(kept, sample, unseen)


def _drift(db: Session, camera: str, model: str) -> list[str]:
    sites = db.scalars(sa.select(Site.id)).all()
    its_own = [site_id for site_id in sites if camera == f"{UNNAMED}{site_id}"]
    selection = Selection(ReportFilters(camera=NO_CAMERA if its_own else camera), its_own or list(sites))
    scores = scores_of(db, selection)
    rows = versions_in(scores).get(model) if len(scores) else None
    return drift.moved(drift.shifts_in(rows)) if rows else []
