"""Deleting a validation set. Its photographs are no patient's, so no erasure of one would take them all."""

import sqlalchemy as sa

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.intake.queries import get_batch
from rimscreen.records.cameras import CAMERA
from rimscreen.records.erased import allow_erasing
from rimscreen.records.tables.intake import Line, ManifestRow
from rimscreen.records.tables.models import Clearance, SurveyJob
from rimscreen.records.tables.studies import Photograph
from rimscreen.settling import disposal
from rimscreen.settling.wiping import wipe_lines, wipe_photographs, wipe_rows


def delete(programme: Programme, user: User, batch_id: int) -> None:
    with programme.database.write(alone=True) as db:
        batch = get_batch(db, user, batch_id)
        if batch.purpose != "validation":
            raise NotFound("There is no such validation set.")
        if batch.closed_at is None:
            raise Conflict("The set is still being uploaded. Wait for it, or cancel it.")
        allow_erasing(db)
        its_own = sa.select(Photograph).filter_by(batch_id=batch.id, erased=False)
        # Triage may rest on this set, so it stops until a survey has judged what is left.
        db.execute(sa.delete(Clearance).where(Clearance.camera.in_(its_own.with_only_columns(CAMERA))))
        db.add(SurveyJob())
        # An earlier upload of the same photographs names them too.
        repeats = Line.photograph_id.in_(its_own.with_only_columns(Photograph.id))
        lines = sa.select(Line.id).where((Line.batch_id == batch.id) | repeats, ~Line.erased)
        line_ids = db.scalars(lines).all()
        rows = sa.select(ManifestRow.id).where(
            (ManifestRow.batch_id == batch.id) | ManifestRow.line_id.in_(lines)
        )
        wipe_rows(db, db.scalars(rows).all())
        wipe_photographs(db, db.scalars(its_own).all())
        disposal.order(db, wipe_lines(db, line_ids, "Its validation set was deleted."))
        if line_ids:
            record(db, user, "validation_set_deleted", batch_id=batch.id)
    disposal.dispose_if_able(programme)
