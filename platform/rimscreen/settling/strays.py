"""Deleting a file that was sent by mistake. Nothing that may be someone's eye can go this way."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.pathway.placing import placement_of, placements_in, refresh
from rimscreen.records.erased import allow_erasing
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.settling import disposal, queries
from rimscreen.settling.mover import Mover
from rimscreen.settling.wiping import wipe_lines, wipe_photographs, wipe_studies


def delete_file(programme: Programme, user: User, line_id: int) -> None:
    """Its bytes and its name go for good, on every receipt that has it."""
    with programme.database.write(alone=True) as db:
        line = queries.get(db, user, Line, line_id)
        if line.erased:
            return
        if line.kind == "manifest" and db.get_one(Batch, line.batch_id).closed_at is None:
            raise Conflict("The batch is still open, and needs the manifest's path to match its rows.")
        copies = (Line.site_id == line.site_id) & (Line.sha256 == line.sha256) if line.sha256 else sa.false()
        if line.photograph:
            copies |= Line.photograph_id == line.photograph_id
        else:  # a discarded file may repeat a photograph, which stays
            copies &= Line.photograph_id.is_(None)
        lines = db.scalars(sa.select(Line).where((Line.id == line.id) | copies)).all()
        if any(one.status == "held" for one in lines):
            raise Conflict("The file is held. Discard it first.")
        allow_erasing(db)
        if line.photograph and not line.photograph.erased:
            _take_out(db, user, line.photograph)
            wipe_photographs(db, [line.photograph])
        line_ids = [one.id for one in lines]
        disposal.order(db, wipe_lines(db, line_ids, "A manager deleted it."))
        db.execute(
            sa.update(Line).where(Line.id.in_(line_ids), Line.status == "accepted").values(status="refused")
        )
        record(db, user, "file_deleted", line_ids=line_ids)
    disposal.dispose_if_able(programme)


def _take_out(db: Session, user: User, photograph: Photograph) -> None:
    if (placement := placement_of(db, photograph.id)) is None:
        return
    if not photograph.analyses and all(job.state != "failed" for job in photograph.jobs):
        raise Conflict("The file has not been analysed yet, so it may be a photograph of an eye.")
    if any(analysis.status == "scored" for analysis in photograph.analyses):
        raise Conflict("The file shows an optic disc, so it is someone's. Move it to its patient instead.")
    study, is_alone = placement.study, len(placements_in(db, placement.study_id)) == 1
    if study.patient_id and is_alone:
        raise Conflict(
            "It is the only photograph of that visit, and the patient would drop off every list. "
            "If it is not theirs, move it to Unidentified first."
        )
    Mover(db, user).take_out(photograph.id)
    refresh(db, user, Study.id == study.id)
    if is_alone:
        wipe_studies(db, [study.id])
