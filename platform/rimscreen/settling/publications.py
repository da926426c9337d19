"""What erasure does with results that were published. Other systems keep their own copies."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.problems import Conflict
from rimscreen.records.tables.deliveries import (
    Delivery,
    DeliveryJob,
    Publication,
    ResultDestination,
    is_outstanding,
)
from rimscreen.records.tables.follow_up import Dismissal
from rimscreen.settling.belongings import Belongings
from rimscreen.settling.wiping import wipe


def forget_publications(db: Session, found: Belongings) -> None:
    patient_ids = [one.id for one in found.patients]
    theirs = Publication.study_id.in_(found.study_ids) | Publication.patient_id.in_(patient_ids)
    _require_corrected(db, theirs)
    wipe(db, DeliveryJob, DeliveryJob.study_id.in_(found.study_ids), state="done")
    db.execute(
        sa.delete(Delivery).where(Delivery.publication_id.in_(sa.select(Publication.id).where(theirs)))
    )
    db.execute(sa.delete(Publication).where(theirs))


def _require_corrected(db: Session, theirs: sa.ColumnElement[bool]) -> None:
    """A correction names its patient, so afterwards a wrong result would stay in the other system."""
    dismissed = sa.select(Dismissal.row_id).filter_by(list_name="undelivered", ended_at=None)
    name = db.scalar(
        sa.select(ResultDestination.name)
        .join(Delivery, Delivery.destination_id == ResultDestination.id)
        .join(Publication, Publication.id == Delivery.publication_id)
        .join(DeliveryJob, DeliveryJob.study_id == Publication.study_id)
        .where(theirs, Publication.version > 1, Delivery.version < Publication.version)
        .where(DeliveryJob.destination_id == ResultDestination.id, is_outstanding())
        .where(DeliveryJob.id.not_in(dismissed))
    )
    if name:
        raise Conflict(
            f"A correction to this patient's result has yet to reach {name}. Nothing was erased. Try again "
            'when it has left the failsafe list "Results not delivered", or has been dismissed from it.'
        )
