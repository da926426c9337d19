"""A validation set's files. Each gets a diagnosis and an analysis, but no patient and no study."""

import hashlib

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.manifest_rows import CONTESTED, Match
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.models import ValidationCase
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.results import Refused


def check_diagnosed(arrival: Arrival) -> None:
    """Nobody settles a validation set's doubts, so a file that would be held is refused."""
    if arrival.contradiction:
        raise Refused(arrival.contradiction)
    if arrival.diagnosis is None:
        raise Refused("The manifest gives it no diagnosis. A validation set needs 0 or 1 for each file.")


def admit(db: Session, batch: Batch, line: Line, arrival: Arrival, match: Match | None) -> None:
    """Fills in the file's line. Sending a set again puts its diagnoses and its camera right."""
    assert match and arrival.diagnosis is not None
    same = sa.select(Photograph).filter_by(site_id=arrival.site_id, sha256=arrival.sha256, validation=True)
    photograph = db.scalar(same)
    case = db.scalar(sa.select(ValidationCase).filter_by(photograph_id=photograph.id)) if photograph else None
    rival = match.rows[0].line
    if rival and rival.sha256 not in (None, arrival.sha256):
        line.status, line.reason = "refused", CONTESTED.format(match.rows[0].number)
        return
    if photograph and case and photograph.batch_id == batch.id and case.glaucoma != arrival.diagnosis:
        line.status, line.reason = "refused", "The set has the same photograph with the other diagnosis."
        return
    line.status, line.sha256 = "duplicate" if photograph else "accepted", arrival.sha256
    photograph = line.photograph = photograph or Photograph(
        site_id=arrival.site_id,
        sha256=arrival.sha256,
        size=arrival.size,
        validation=True,
        jobs=[AnalysisJob(bulk=True)],
    )
    photograph.batch_id, photograph.camera = batch.id, arrival.camera
    db.add(photograph)
    db.flush()
    case = case or ValidationCase(photograph_id=photograph.id)
    person = f"{arrival.site_id} {arrival.patient_key or arrival.sha256}"
    case.person = hashlib.sha256(person.encode()).hexdigest()[:16]
    case.eye, case.glaucoma = arrival.eye, arrival.diagnosis
    db.add(case)
