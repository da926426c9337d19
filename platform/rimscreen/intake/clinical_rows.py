"""Putting a manifest's clinical data on the visit, whether or not the row's photograph came."""

from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.accounts.registers import lock_registers
from rimscreen.core.database import Database
from rimscreen.grading.protocols import rules_in_force
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.identity import doubt_about_patient
from rimscreen.intake.known import Known
from rimscreen.pathway.examining import add_reported
from rimscreen.pathway.placing import placement_of, refresh
from rimscreen.records.examinations import Clinical, clinical_of
from rimscreen.records.people import fill_in
from rimscreen.records.plausibility import doubts_about
from rimscreen.records.register import record_meant, study_on, surviving, survivors
from rimscreen.records.tables.intake import Batch, Line, ManifestRow
from rimscreen.records.tables.studies import EYES, Study

ROWS_AT_ONCE = 200
NOBODY = "Its pressure of {:g} mmHg has referred nobody. {}"


def record_with_file(known: Known, batch: Batch, line: Line, arrival: Arrival) -> None:
    """Once the file has its place. A held file's data waits with it."""
    if arrival.extras is None:
        return
    db, said, user = known.db, arrival.clinical, batch.uploader
    assert user, "A source sends no manifest."
    if line.status == "held" and said.pressures:
        line.reason = f"{line.reason} Its row's pressure, {max(said.pressures):g} mmHg, waits with it."
    if line.photograph is None or (line.status == "accepted" and not said.stated()):
        return
    db.flush()
    placement = placement_of(db, line.photograph.id)
    if placement is None:
        return
    study, remarks = db.get_one(Study, placement.study_id), [line.reason, *arrival.extras.unread]
    if arrival.patient_identifier and study.patient not in survivors(db, known.records(arrival)):
        remarks.append("Its clinical data was not recorded, since it has been moved to another patient.")
    else:
        if study.patient:
            fill_in(study.patient, arrival.person)
        day = arrival.visit_date if _is_retake(db, study, arrival) else None
        if said.stated() and _add(db, user, batch, study, day, said):
            whole = clinical_of(db, study.id)
            remarks += [f"{one} It is recorded; check it." for one in doubts_about(whole)]
            if any(0 < (said.pressure(eye) or 0) < (whole.pressure(eye) or 0) for eye in EYES):
                remarks.append("The visit also has a higher pressure, which counts until it is corrected.")
            if study.state != "analysing" or study.outcome:  # or else its batch's closing does it
                refresh(db, user, Study.id == study.id)
    line.reason = " ".join(filter(None, remarks)) or None


def record_without_files(database: Database, actor: Actor, batch_id: int) -> bool:
    """For some of a closed batch's rows that got no photograph. Returns whether it found any."""
    unusable = sa.exists().where(Line.id == ManifestRow.line_id, Line.status.in_(["refused", "skipped"]))
    waiting = (
        sa.select(ManifestRow)
        .where(ManifestRow.batch_id == batch_id, ManifestRow.extras.is_not(None))
        .where(ManifestRow.line_id.is_(None) | unusable)
        .limit(ROWS_AT_ONCE)
    )
    with database.read() as db:
        sites = {row.site_id for row in db.scalars(waiting)}
    if not sites:
        return False
    with database.write(bulk=True) as db:
        lock_registers(db, sites)
        batch, limit = db.get_one(Batch, batch_id), rules_in_force(db).pressure_limit
        rows = db.scalars(waiting.where(ManifestRow.site_id.in_(sites))).all()
        arrivals = [_arrival(batch, row) for row in rows]
        known, study_ids, referring = Known(db, arrivals), set(), []
        for row, arrival in zip(rows, arrivals, strict=True):
            row.extras, highest = None, max(arrival.clinical.pressures, default=0)
            refers = highest >= limit and batch.purpose == "screening"
            unnamed = None if arrival.patient_identifier else "The row has no patient id."
            doubt = arrival.contradiction or unnamed or doubt_about_patient(known, arrival)
            if refers and (doubt or batch.cancelled):
                row.fault = NOBODY.format(highest, doubt or "The batch was cancelled.")
            elif doubt or batch.purpose == "validation":
                continue
            elif study := known.register(arrival) if refers else _existing(known, arrival):
                day = arrival.visit_date
                if _add(db, actor, batch, study, day, arrival.clinical) or refers:
                    study_ids.add(study.id)
                if refers:
                    referring.append((row, highest, study))
        refresh(db, actor, Study.id.in_(study_ids))
        for row, highest, study in referring:
            if study.purpose != "screening":
                row.fault = NOBODY.format(highest, "That visit was uploaded as history.")
    return True


def _add(db: Session, actor: Actor, batch: Batch, study: Study, day: date | None, said: Clinical) -> bool:
    assert batch.uploader_id, "A source sends no manifest."
    entry = add_reported(db, actor, batch.uploader_id, study, day, said)
    if entry and batch.purpose == "history" and study.purpose == "screening":
        entry.raised = False  # an earlier visit refers nobody
    return entry is not None


def _is_retake(db: Session, study: Study, arrival: Arrival) -> bool:
    """Rather than a visit whose date a manager has put right."""
    joined = (Study.retake_of_id == study.id) & (Study.visit_date == arrival.visit_date)
    return arrival.visit_date != study.visit_date and bool(db.scalar(sa.select(sa.exists().where(joined))))


def _arrival(batch: Batch, row: ManifestRow) -> Arrival:
    """A row that names nobody is not the batch's patient's, since it may be a line of totals."""
    arrival = Arrival(site_id=row.site_id, visit_date=batch.visit_date)
    arrival.add_row(row)
    return arrival


def _existing(known: Known, arrival: Arrival) -> Study | None:
    """A long manifest is often sent with a few of its files at a time, so the rest add no patients."""
    records = known.records(arrival)
    if not (record := records and record_meant(known.db, records, arrival.person)):
        return None
    known.db.flush()
    study = study_on(known.db, arrival.site_id, surviving(known.db, record), arrival.visit_date)
    return known.register(arrival) if study and (study.state != "empty" or study.retake_of_id) else None
