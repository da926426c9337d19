"""What a user has been shown: for the audit trail, and to know who can no longer grade blind.

Both are noted on the session that is read with. `save` stores them all at once, before the answer
leaves, so a list costs one write and nothing is shown unrecorded.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute, Session, object_session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.core.database import Database, Table
from rimscreen.core.programme import Programme
from rimscreen.records.tables.grading import SeenGrades, SeenScore


@dataclass
class Seen:
    photograph_ids: set[int] = field(default_factory=set)
    grading_ids: set[int] = field(default_factory=set)
    views: list[tuple[EventKind, int | None, dict[str, object]]] = field(default_factory=list)


@contextmanager
def showing(programme: Programme, user: User) -> Iterator[Session]:
    """A session to read with, for an answer that goes to this user."""
    with programme.database.read() as db:
        yield db
        save(programme.database, db, user)


def note_view(db: Session, kind: EventKind, study_id: int | None = None, **details: object) -> None:
    seen_through(db).views.append((kind, study_id, details))


def session_of(row: Table) -> Session:
    db = object_session(row)
    assert db, "Rows are presented while their session is open."
    return db


def seen_through(db: Session) -> Seen:
    return cast(Seen, db.info.setdefault(Seen, Seen()))


def save(database: Database, reader: Session, user: User) -> None:
    seen = reader.info.pop(Seen, Seen())
    new = {
        SeenScore: _not_yet_stored(reader, user, SeenScore, SeenScore.photograph_id, seen.photograph_ids),
        SeenGrades: _not_yet_stored(reader, user, SeenGrades, SeenGrades.grading_id, seen.grading_ids),
    }
    if seen.views or any(new.values()):
        with database.write() as db:
            for kind, study_id, details in seen.views:
                record(db, user, kind, study_id, **details)
            for table, rows in new.items():
                if rows:
                    db.execute(sa.insert(table), rows)


def _not_yet_stored(
    reader: Session,
    user: User,
    table: type[SeenScore | SeenGrades],
    column: InstrumentedAttribute[int],
    ids: set[int],
) -> list[dict[str, int]]:
    known = reader.scalars(sa.select(column).where(table.user_id == user.id, column.in_(ids))) if ids else ()
    return [{"user_id": user.id, column.key: one} for one in sorted(ids.difference(known))]
