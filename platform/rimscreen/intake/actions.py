"""Taking files in. The object is stored first, then everything about it commits at once."""

from datetime import date, timedelta
from typing import IO

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import Site, User
from rimscreen.analysis.keys import original_key
from rimscreen.analysis.tables import Job
from rimscreen.audit.actions import Actor, record
from rimscreen.database import Database, lock, now
from rimscreen.intake import identity
from rimscreen.intake.arrivals import Arrival, examine, spooled
from rimscreen.intake.tables import Batch, Line, LineStatus
from rimscreen.problems import Conflict, Problem
from rimscreen.programme import Programme
from rimscreen.studies.actions import place, refresh
from rimscreen.studies.tables import Photograph, Placement, Study
from rimscreen_models.dicom import NotAPhotograph
from rimscreen_models.limits import check_bytes
from rimscreen_models.names import is_clutter
from rimscreen_models.results import Refused

IDLE_LIMIT = timedelta(minutes=30)
BULK_AFTER = 20  # files; those beyond it wait for other batches' first ones


def open_batch(
    db: Session,
    user: User,
    site: str | None = None,
    patient_identifier: str | None = None,
    visit_date: date | None = None,
) -> Batch:
    if patient_identifier and identity.PLACEHOLDER.fullmatch(patient_identifier):
        raise Problem("That patient id is a placeholder. Give the real one, or none.")
    if patient_identifier and not visit_date:
        raise Problem("Give the date of the patient's visit too.")
    # It is already tomorrow somewhere.
    if visit_date and visit_date > now().date() + timedelta(days=1):
        raise Problem("The visit date is in the future.")
    batch = Batch(
        site_id=site_for(db, user, site).id,
        uploader_id=user.id,
        patient_identifier=patient_identifier or None,
        visit_date=visit_date,
    )
    db.add(batch)
    db.flush()
    record(db, user, "batch_opened", batch_id=batch.id)
    return batch


def receive(
    programme: Programme, user: User, batch: Batch, name: str, stream: IO[bytes], size: int | None = None
) -> Line:
    """Gives the file its line on the receipt. `size` is what the sender said, if anything."""
    database = programme.database
    if is_clutter(name):
        return turn_away(database, user, batch, name, "skipped", "A file that the operating system made.")
    try:
        with spooled(stream, size) as file:
            arrival = examine(batch, name, file)
            programme.objects.put(original_key(arrival.sha256), file)
    except NotAPhotograph as reason:
        return turn_away(database, user, batch, name, "skipped", str(reason))
    except Refused as reason:
        return turn_away(database, user, batch, name, "refused", str(reason))

    with database.write() as db:
        # One file at a time for each site, so that two uploads cannot both add a patient or photograph.
        lock(db, Site, Site.id == batch.site_id)
        batch = _count_file(db, batch)
        line = _admit(db, user, batch, arrival)
        _add_line(db, user, batch, name, line)
    if line.status == "accepted":
        programme.broker.wake_workers()
    return line


def note_unsent(database: Database, user: User, batch: Batch, name: str, size: int | None) -> Line:
    try:
        if size is not None:
            check_bytes(size)
    except Refused as reason:
        return turn_away(database, user, batch, name, "refused", str(reason))
    return turn_away(database, user, batch, name, "refused", "The sender could not open the file.")


def turn_away(
    database: Database, user: User, batch: Batch, name: str, status: LineStatus, reason: str
) -> Line:
    line = Line(status=status, reason=reason)
    with database.write() as db:
        _add_line(db, user, _count_file(db, batch), name, line)
    return line


def close_batch(db: Session, actor: Actor, batch_id: int) -> None:
    for batch in lock(db, Batch, Batch.id == batch_id, Batch.closed_at.is_(None)):
        batch.closed_at = now()
        record(db, actor, "batch_closed", batch_id=batch.id, received=batch.received)
        its_studies = (
            sa.select(Placement.study_id)
            .join(Photograph)
            .where(Photograph.batch_id == batch.id, Placement.replaced_at.is_(None))
        )
        refresh(db, actor, Study.id.in_(its_studies))


def close_idle_batches(database: Database) -> None:
    """So that an abandoned upload strands no patient."""
    with database.read() as db:
        idle = Batch.closed_at.is_(None) & (Batch.active_at < now() - IDLE_LIMIT)
        batch_ids = db.scalars(sa.select(Batch.id).where(idle)).all()
    for batch_id in batch_ids:
        with database.write() as db:
            close_batch(db, "sweeper", batch_id)


def _count_file(db: Session, batch: Batch) -> Batch:
    (batch,) = lock(db, Batch, Batch.id == batch.id)
    if batch.closed_at:
        raise Conflict("The batch is closed. Send the file in a new one.")
    batch.received += 1
    batch.active_at = now()
    return batch


def _add_line(db: Session, user: User, batch: Batch, name: str, line: Line) -> None:
    line.batch_id, line.file = batch.id, name
    db.add(line)
    db.flush()
    details = {"batch_id": batch.id, "line_id": line.id, "photograph_id": line.photograph_id}
    record(db, user, "file_received", None, status=line.status, **details)


def _admit(db: Session, user: User, batch: Batch, arrival: Arrival) -> Line:
    original = db.scalar(sa.select(Photograph).filter_by(site_id=batch.site_id, sha256=arrival.sha256))
    if original:
        doubt = identity.doubt_about_duplicate(db, original, arrival)
    else:
        doubt = identity.doubt_about_new(db, batch.site_id, arrival)
    if doubt:
        return Line(status="held", reason=doubt, held=arrival.model_dump(mode="json"))
    if original:
        return Line(status="duplicate", photograph_id=original.id)
    return Line(status="accepted", photograph_id=accept(db, user, batch, arrival).id)


def accept(db: Session, user: User, batch: Batch, arrival: Arrival) -> Photograph:
    """Makes a stored file a photograph in its study, with a job."""
    photograph = Photograph(
        site_id=batch.site_id,
        batch_id=batch.id,
        sha256=arrival.sha256,
        size=arrival.size,
        sop_instance_uid=arrival.sop_instance_uid,
        camera=arrival.camera,
        jobs=[Job(bulk=batch.received > BULK_AFTER)],
    )
    db.add(photograph)
    study = identity.study_for(db, batch.site_id, arrival)
    place(db, user, photograph.id, study.id, arrival.eye, arrival.eye_source)
    refresh(db, user, Study.id == study.id)
    return photograph
