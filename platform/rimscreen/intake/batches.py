"""A batch's life: opened, closed or cancelled, and then its studies released for grading."""

import time
from datetime import date, timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import User
from rimscreen.core.database import Database, lock, now
from rimscreen.core.problems import Problem
from rimscreen.intake import clinical_rows, dates
from rimscreen.intake.arrivals import PLACEHOLDER
from rimscreen.intake.patterns import Pattern
from rimscreen.intake.queries import get_batch, photographs_of
from rimscreen.pathway import analysis_jobs
from rimscreen.pathway.placing import refresh
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Batch, DateOrder, DateSetting
from rimscreen.records.tables.studies import Photograph, Placement, Purpose, Study

IDLE_LIMIT = timedelta(minutes=30)
IDLE_LIMIT_OF_A_SOURCE = timedelta(seconds=45)  # in which the other eye may come
NOTE_ACTIVITY_EVERY = timedelta(minutes=1)
STUDIES_AT_ONCE = 200
SECONDS_OF_RELEASING = 2  # in one go; the sweeper goes on from there


def check_visit(patient_identifier: str | None, visit_date: date | None) -> None:
    if patient_identifier and PLACEHOLDER.fullmatch(patient_identifier):
        raise Problem("That patient id is a placeholder. Give the real one.")
    if patient_identifier and not visit_date:
        raise Problem("Give the date of the patient's visit too.")
    if visit_date and (fault := dates.implausible(visit_date)):
        raise Problem(f"The visit date {fault}")


def open_batch(
    db: Session,
    user: User,
    site: str | None = None,
    patient_identifier: str | None = None,
    visit_date: date | None = None,
    pattern: str | None = None,
    purpose: Purpose = "screening",
) -> Batch:
    if purpose == "validation" and (patient_identifier or pattern):
        raise Problem("A validation set takes its patients from its manifest, with its diagnoses.")
    check_visit(patient_identifier, visit_date)
    if pattern:
        Pattern(pattern)
        if patient_identifier:
            raise Problem("Give either one patient for every file, or a pattern, but not both.")
    batch = Batch(
        site_id=site_for(db, user, site).id,
        uploader_id=user.id,
        patient_identifier=patient_identifier or None,
        visit_date=visit_date,
        pattern=pattern or None,
        purpose=purpose,
    )
    db.add(batch)
    db.flush()
    record(db, user, "batch_opened", batch_id=batch.id)
    return batch


def keep_open(database: Database, batch: Batch) -> None:
    """On a slow line, a ZIP takes longer to arrive than a batch may be idle."""
    if now() - batch.active_at >= NOTE_ACTIVITY_EVERY:
        with database.write() as db:
            db.execute(sa.update(Batch).filter_by(id=batch.id).values(active_at=now()))


def close_batch(database: Database, actor: Actor, batch_id: int) -> None:
    with database.write() as db:
        for batch in lock(db, Batch, Batch.id == batch_id, Batch.closed_at.is_(None)):
            batch.closed_at, batch.released_to = now(), 0
            record(db, actor, "batch_closed", batch_id=batch.id, received=batch.received)
    _release(database, actor, batch_id)


def cancel_batch(database: Database, user: User, batch_id: int) -> None:
    """It takes no more files and analyses no more. What has arrived is graded without the model."""
    with database.write() as db:
        (batch,) = lock(db, Batch, Batch.id == get_batch(db, user, batch_id).id)
        its_own = AnalysisJob.photograph_id.in_(sa.select(Photograph.id).filter_by(batch_id=batch.id))
        cancelled = analysis_jobs.cancel(db, its_own & AnalysisJob.rescore_id.is_(None))
        if cancelled or batch.closed_at is None:
            batch.closed_at, batch.cancelled, batch.released_to = batch.closed_at or now(), True, 0
            record(db, user, "batch_cancelled", batch_id=batch.id, jobs=cancelled)
    _release(database, user, batch_id)


def retry_batch(db: Session, user: User, batch_id: int) -> int:
    (batch,) = lock(db, Batch, Batch.id == get_batch(db, user, batch_id).id)
    its_own = AnalysisJob.photograph_id.in_(photographs_of(user, batch)) & AnalysisJob.rescore_id.is_(None)
    retried = analysis_jobs.retry(db, user, its_own, batch_id=batch.id)
    if retried:
        batch.cancelled = False
    return retried


def sweep_batches(database: Database) -> None:
    """So that neither an abandoned upload nor a crash while closing strands a patient."""
    with database.read() as db:
        settled = Batch.source_id.is_not(None) & (Batch.active_at < now() - IDLE_LIMIT_OF_A_SOURCE)
        idle = Batch.closed_at.is_(None) & ((Batch.active_at < now() - IDLE_LIMIT) | settled)
        batch_ids = db.scalars(sa.select(Batch.id).where(idle | Batch.released_to.is_not(None))).all()
    for batch_id in batch_ids:
        close_batch(database, "sweeper", batch_id)


def set_date_order(db: Session, user: User, order: DateOrder) -> None:
    db.add(DateSetting(date_order=order))
    record(db, user, "date_order_set", date_order=order)


def _release(database: Database, actor: Actor, batch_id: int) -> None:
    """In short transactions, so that a large batch shuts nobody out."""
    deadline = time.monotonic() + SECONDS_OF_RELEASING
    while time.monotonic() < deadline:
        if clinical_rows.record_without_files(database, actor, batch_id):
            continue
        with database.write(bulk=True) as db:
            (batch,) = lock(db, Batch, Batch.id == batch_id)
            if batch.released_to is None:
                return
            study_ids = db.scalars(
                sa.select(Placement.study_id)
                .distinct()
                .join(Photograph)
                .where(Photograph.batch_id == batch.id, Placement.replaced_at.is_(None))
                .where(Placement.study_id > batch.released_to)
                .order_by(Placement.study_id)
                .limit(STUDIES_AT_ONCE)
            ).all()
            refresh(db, actor, Study.id.in_(study_ids))
            batch.released_to = study_ids[-1] if len(study_ids) == STUDIES_AT_ONCE else None
