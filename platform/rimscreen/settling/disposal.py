"""The one way in which an uploaded file leaves the object store: by a `Disposal` that names it."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.core.database import lock_named, now
from rimscreen.core.jobs import OUTAGES
from rimscreen.core.keys import PictureSize, original_key, picture_key
from rimscreen.core.programme import Programme
from rimscreen.intake.stored import DISPOSAL_KEPT_FOR
from rimscreen.records.erased import allow_erasing
from rimscreen.records.tables.changes import Disposal
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Photograph
from rimscreen.settling.wiping import wipe_lines, wipe_photographs

GRACE = timedelta(days=30)  # for what nobody asked to have deleted

REFUSED = Photograph.refusal.is_not(None) & ~Photograph.erased
DISCARDED = (Line.status == "refused") & Line.held.is_not(None) & Line.sha256.is_not(None)


def order(db: Session, digests: Iterable[str], after: timedelta = timedelta(0)) -> None:
    db.add_all(Disposal(sha256=digest, due_at=now() + after) for digest in set(digests))


def unwanted(db: Session) -> set[str]:
    """Files that a worker refused or a manager discarded, and that have no disposal yet."""
    refused = sa.select(Line.sha256).outerjoin(Line.photograph).where(Line.status == "refused")
    found = db.scalars(refused.where(REFUSED | DISCARDED, ~sa.exists().where(Disposal.sha256 == Line.sha256)))
    return {digest for digest in found if digest}


def dispose_if_able(programme: Programme) -> None:
    """Straight after an erasure, which stands even if the store is out. The sweeper will finish it."""
    with suppress(*OUTAGES):
        dispose(programme)


def dispose(programme: Programme) -> None:
    with programme.database.read() as db:
        due = db.execute(sa.select(Disposal.id, Disposal.sha256).where(Disposal.due_at <= now())).all()
    for disposal_id, digest in due:
        _let_go(programme, digest)
        with programme.database.write() as db:
            lock_named(db, "objects", alone=True)  # see `intake.stored`
            if disposal := db.get(Disposal, disposal_id):
                _carry_out(programme, db, disposal)


def _let_go(programme: Programme, digest: str) -> None:
    """Refused and discarded files give up their bytes, unless a photograph or a held file has the same."""
    refused, discarded = REFUSED & (Photograph.sha256 == digest), DISCARDED & (Line.sha256 == digest)
    wanted = sa.exists().where(Photograph.sha256 == digest, Photograph.refusal.is_(None))
    held = sa.exists().where(Line.sha256 == digest, Line.status == "held")
    may_go = sa.select((sa.exists().where(refused) | sa.exists().where(discarded)) & ~wanted & ~held)
    with programme.database.read() as db:
        if not db.scalar(may_go):
            return
    with programme.database.write(alone=True) as db:
        if db.scalar(may_go):
            allow_erasing(db)
            line_ids = db.scalars(sa.select(Line.id).filter_by(sha256=digest)).all()
            wipe_photographs(db, db.scalars(sa.select(Photograph).where(refused)).all())
            unaccepted = sa.select(Line.id).filter_by(sha256=digest, photograph_id=None)
            wipe_lines(db, db.scalars(unaccepted).all(), "It was discarded, and deleted a month later.")
            db.execute(
                sa.update(Line).filter_by(sha256=digest).values(sha256=None, fingerprint=None, held=None)
            )
            record(db, "sweeper", "file_expired", line_ids=list(line_ids))


def _carry_out(programme: Programme, db: Session, disposal: Disposal) -> None:
    digest = disposal.sha256
    if disposal.due_at > now():  # another sweeper was first
        return
    photographed = sa.exists().where(Photograph.sha256 == digest)
    if db.scalar(sa.select(photographed | sa.exists().where(Line.sha256 == digest, Line.held.is_not(None)))):
        db.delete(disposal)
        return
    for size in get_args(PictureSize):
        programme.objects.delete(picture_key(digest, size))
    if disposal.deleted:
        db.delete(disposal)
        return
    programme.objects.delete(original_key(digest))
    # It stays a while, to warn an upload of the same bytes, and since a worker may yet store their pictures.
    db.execute(sa.delete(Disposal).where(Disposal.sha256 == digest, Disposal.id != disposal.id))
    disposal.deleted, disposal.due_at = True, now() + DISPOSAL_KEPT_FOR
