"""Adding lines to a batch's receipt, in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.registers import lock_registers
from rimscreen.core.database import Database, lock, now, storable
from rimscreen.core.problems import Conflict
from rimscreen.intake import limits
from rimscreen.records.tables.intake import Batch, Line


class Writing:
    def __init__(self, db: Session, offered: Sequence[Line]) -> None:
        # One request at a time for each register, so that two cannot both add a patient or photograph.
        lock_registers(db, {line.site_id for line in offered})
        (self.batch,) = lock(db, Batch, Batch.id == offered[0].batch_id)
        self.db = db
        self.lines: list[Line] = []  # for each one offered: itself, or the one that it repeats
        self.added: list[Line] = []
        keyed = sa.select(Line).where(
            Line.batch_id == self.batch.id, Line.key.in_({one.key for one in offered})
        )
        self._by_key = {line.key: line for line in db.scalars(keyed)}

    def takes(self, line: Line) -> bool:
        """Not if a request with the same key has already made it."""
        if first := self._by_key.get(storable(line.key)) if line.key else None:
            if storable(first.file) != storable(line.file) or first.site_id != line.site_id:
                raise Conflict("Another file in this batch was sent with the same Idempotency-Key.")
            self.lines.append(first)
            return False
        check_open(self.batch, room=line.kind != "archive")  # its files have been counted
        return True

    def add(self, line: Line) -> None:
        self.db.add(line)
        self.lines.append(line)
        self.added.append(line)
        self._by_key[storable(line.key)] = line
        self.batch.received += 1
        self.batch.active_at = now()


@contextmanager
def writing(database: Database, actor: Actor, offered: Sequence[Line]) -> Iterator[Writing]:
    with database.write(bulk=True) as db:
        receipt = Writing(db, offered)
        yield receipt
        db.flush()
        for line in receipt.added:
            details = {"batch_id": line.batch_id, "line_id": line.id, "photograph_id": line.photograph_id}
            record(db, actor, "file_received", None, status=line.status, **details)


def check_open(batch: Batch, room: bool = True) -> None:
    if batch.closed_at:
        raise Conflict(
            f"The batch is {'cancelled' if batch.cancelled else 'closed'}. Send the file in a new one."
        )
    if room and batch.received >= limits.MAX_FILES:
        raise Conflict(
            f"The batch has reached its limit of {limits.MAX_FILES:,} files. Send the rest in another."
        )
