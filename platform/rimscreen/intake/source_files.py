"""Taking in a source's files, which come one by one with nobody to open or close a batch.

A batch takes a source's files for a few seconds, and the sweeper closes it once it has been idle for a little
longer. A study waits for all its batches, so eyes that come apart are graded together, and a source that
never pauses holds no study back.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.intake import sources
from rimscreen.intake.reception import Reception, Sent
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.sources import Source

TAKES_FILES_FOR = timedelta(seconds=15)
BATCHES_AT_ONCE = 20  # that are looked through for one that still takes files


@dataclass
class Inlet:
    """One source, and what is said of every file that it sends."""

    programme: Programme
    actor: Actor
    source_id: int
    pattern: str | None = None
    visit_date: date | None = None
    batch: Batch | None = field(default=None, init=False)  # the last that it used

    def receive(self, sent: Sent) -> Line:
        """Once it returns, the file is stored and its line is committed. `sent` may be opened twice."""
        try:
            return self._receive(sent)
        except Conflict:  # its batch was closed or cancelled while the file was being stored
            self.batch = None
            return self._receive(sent)

    def _receive(self, sent: Sent) -> Line:
        if not self.batch or abs(now() - self.batch.created_at) > TAKES_FILES_FOR:
            self.batch = self._batch()
        return Reception(self.programme, self.actor, self.batch).receive(sent)

    def _batch(self) -> Batch:
        database = self.programme.database
        with database.read() as db:
            if batch := self._still_taking(db):
                return batch
        with database.write() as db:
            (source,) = lock(db, Source, Source.id == self.source_id)
            sources.check_enabled(source)
            if batch := self._still_taking(db):
                return batch
            batch = Batch(site_id=source.site_id, **self._marks())
            db.add(batch)
            source.received_at = now()
            sources.expect_files(source)
            db.flush()
            record(db, self.actor, "batch_opened", batch_id=batch.id, source_id=source.id)
            return batch

    def _still_taking(self, db: Session) -> Batch | None:
        its_own = sa.select(Batch.id).filter_by(source_id=self.source_id)
        latest = its_own.order_by(Batch.id.desc()).limit(BATCHES_AT_ONCE).correlate(None)
        young = Batch.created_at.between(now() - TAKES_FILES_FOR, now() + TAKES_FILES_FOR)
        like = sa.select(Batch).filter_by(closed_at=None, **self._marks())
        return db.scalar(like.where(Batch.id.in_(latest), young))

    def _marks(self) -> dict[str, object]:
        return {
            "source_id": self.source_id,
            "uploader_id": self.actor.id if isinstance(self.actor, User) else None,
            "pattern": self.pattern,
            "visit_date": self.visit_date,
        }
