"""What becomes of a stored file: accepted, a duplicate, or held. The caller has locked its register."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.intake import identity, manifest_rows
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.known import Known
from rimscreen.pathway import analysis_jobs
from rimscreen.pathway.placing import lock_studies, place, placement_of, refresh
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.studies import Photograph, Placement, Study

BULK_AFTER = 20  # files; those beyond it wait for other batches' first ones
REASONS = {
    "still_held": "The same file was sent before, and is held.",
    "discarded": "It was held, and a manager discarded it.",
}


def admit(
    known: Known, actor: Actor, batch: Batch, line: Line, arrival: Arrival, match: manifest_rows.Match | None
) -> None:
    """Fills in the file's line."""
    db = known.db
    line.sha256, line.fingerprint, line.issuer = arrival.sha256, arrival.fingerprint, arrival.issuer
    seen = arrival.sha256 in known.digests
    earlier = _earlier_lines(db, arrival) if seen else []
    known.digests.add(arrival.sha256)
    # Sent just so before: whatever a manager has made of it since then stands.
    for twin in earlier:
        held_alike = twin.status == "held" and db.get_one(Batch, twin.batch_id).purpose == batch.purpose
        if twin.fingerprint == line.fingerprint and (twin.photograph or held_alike):
            _duplicate(db, batch, line, twin.photograph)
            return

    original = (find_photograph(db, arrival) or _at_another_site(db, arrival)) if seen else None
    contested = manifest_rows.contest(db, actor, match, line) if match and isinstance(actor, User) else None
    doubt = contested or arrival.contradiction
    copy = _unlisted_copy(earlier, batch) if arrival.patient_identifier else None
    if copy:
        doubt = doubt or identity.doubt_about_patient(known, arrival)
    elif original:
        doubt = doubt or identity.doubt_about_duplicate(known, original, arrival)
    else:
        doubt = doubt or identity.doubt_about_new(known, arrival)
    if doubt:
        line.status, line.reason, line.held = "held", doubt, arrival.model_dump(mode="json")
    elif copy:
        _identify(known, actor, line, arrival, copy)
    elif original:
        _duplicate(db, batch, line, original)
    else:
        line.status, line.photograph = "accepted", _accept(known, actor, batch, arrival)
        for held in earlier:
            if held.status == "held" and held.patient_key == arrival.patient_key:
                _supersede(db, actor, held, line.photograph)


def find_photograph(db: Session, arrival: Arrival) -> Photograph | None:
    return db.scalar(
        sa.select(Photograph).filter_by(site_id=arrival.site_id, sha256=arrival.sha256, validation=False)
    )


def add_photograph(db: Session, batch_id: int, arrival: Arrival, *, bulk: bool) -> Photograph:
    photograph = Photograph(
        site_id=arrival.site_id,
        batch_id=batch_id,
        sha256=arrival.sha256,
        size=arrival.size,
        sop_instance_uid=arrival.sop_instance_uid,
        series_instance_uid=arrival.series_instance_uid,
        study_instance_uid=arrival.study_instance_uid,
        accession_number=arrival.accession_number,
        # It may have been held since before those were kept.
        tags_unread=bool(arrival.sop_instance_uid and not arrival.study_instance_uid),
        camera=arrival.camera,
        taken_on=arrival.visit_date,
        jobs=[AnalysisJob(bulk=bulk)],
    )
    db.add(photograph)
    return photograph


def heed_purpose(db: Session, photograph: Photograph, batch_id: int) -> None:
    """One that was ever sent for screening must be graded, though it came as history too."""
    purposes = [db.get_one(Batch, one).purpose for one in (photograph.batch_id, batch_id)]
    if purposes == ["history", "screening"]:
        photograph.batch_id = batch_id


def point_repeats_at(db: Session, held: Line) -> None:
    """The lines of a held file that was sent again show what became of it."""
    db.flush()
    code = "still_held" if held.status == "held" else held.reason_code
    became = {"photograph_id": held.photograph_id, "reason_code": code, "reason": code and REASONS[code]}
    repeats = sa.update(Line).filter_by(
        site_id=held.site_id, sha256=held.sha256, fingerprint=held.fingerprint, status="duplicate"
    )
    db.execute(repeats.where(Line.id != held.id).values(became))


def _at_another_site(db: Session, arrival: Arrival) -> Photograph | None:
    """The same bytes, if both sites name a patient for them and share a register."""
    if arrival.patient_identifier is None:
        return None
    return db.scalar(
        sa.select(Photograph)
        .join(Photograph.placement)
        .join(Study, Study.id == Placement.study_id)
        .where(Photograph.sha256 == arrival.sha256, Photograph.site_id.in_(sites_sharing(arrival.site_id)))
        .where(Study.patient_id.is_not(None))
        .order_by(Photograph.id)
    )


def _earlier_lines(db: Session, arrival: Arrival) -> Sequence[Line]:
    same_bytes = sa.select(Line).filter_by(site_id=arrival.site_id, sha256=arrival.sha256)
    return db.scalars(same_bytes.where((Line.status != "duplicate") | Line.held.is_not(None))).all()


def _unlisted_copy(earlier: Sequence[Line], batch: Batch) -> Line | None:
    """The same bytes, which came sooner in this batch under a name that told of no patient."""
    for line in earlier:
        placement = line.photograph and line.photograph.placement
        if (
            line.batch_id == batch.id
            and line.patient_key is None
            and placement
            and not placement.study.patient
        ):
            return line
    return None


def _identify(known: Known, actor: Actor, line: Line, arrival: Arrival, copy: Line) -> None:
    """As if the two had come in the other order. The batch is open, so no grader has seen the photograph."""
    db, photograph, study = known.db, copy.photograph, known.register(arrival)
    assert photograph and photograph.placement
    db.flush()
    both = Study.id.in_([photograph.placement.study_id, study.id])
    lock_studies(db, both)
    old = placement_of(db, photograph.id)  # a worker may have seen its eye, or refused it, meanwhile
    if old:
        eye = (arrival.eye, arrival.eye_source) if arrival.eye else (old.eye, old.eye_source)
        place(db, actor, photograph.id, study.id, *eye)
    photograph.taken_on, photograph.camera = arrival.visit_date, arrival.camera
    line.status, line.photograph = "accepted", photograph
    copy.status, copy.reason = "duplicate", None
    db.expire(photograph, ["placement"])
    refresh(db, actor, both)


def _accept(known: Known, actor: Actor, batch: Batch, arrival: Arrival) -> Photograph:
    db, study = known.db, known.register(arrival)
    photograph = add_photograph(db, batch.id, arrival, bulk=batch.received >= BULK_AFTER)
    eye = {"eye": arrival.eye, "eye_source": arrival.eye_source}
    author_id = actor.id if isinstance(actor, User) else None
    db.add(Placement(photograph=photograph, study=study, author_id=author_id, **eye))
    if study.state != "analysing":  # which it is anyway, until the batch closes
        refresh(db, actor, Study.id == study.id)
    return photograph


def _duplicate(db: Session, batch: Batch, line: Line, original: Photograph | None) -> None:
    line.status, line.photograph = "duplicate", original
    if original is None:
        line.reason_code, line.reason = "still_held", REASONS["still_held"]
        return
    if original.site_id != line.site_id:
        line.reason = "Another site has already sent it, for the same patient."
        if db.get_one(Batch, original.batch_id).purpose == "screening":
            return
    # This batch finishes an upload that was cut off, so the study need not wait for that one to go idle.
    first = db.get_one(Batch, original.batch_id)
    if first.closed_at is None and first.purpose == batch.purpose:
        original.batch_id = batch.id
    heed_purpose(db, original, batch.id)
    if first.cancelled:
        analysis_jobs.resume(
            db, (AnalysisJob.photograph_id == original.id) & AnalysisJob.rescore_id.is_(None)
        )


def _supersede(db: Session, actor: Actor, held: Line, photograph: Photograph) -> None:
    db.flush()
    heed_purpose(db, photograph, held.batch_id)
    held.status, held.photograph = "duplicate", photograph
    held.reason = "It was held, and was then sent again with its details put right."
    point_repeats_at(db, held)
    record(db, actor, "held_settled", line_id=held.id, photograph_id=photograph.id)
