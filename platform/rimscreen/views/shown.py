"""Who has seen what they would need not to have seen, to grade blind.

A presenter notes each sighting on the session that it reads with. `save` stores them all at once,
before the response leaves, so a list costs one write and no score is shown unrecorded.
"""

from dataclasses import dataclass, field
from typing import cast

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute, Session, object_session

from rimscreen.accounts.tables import User
from rimscreen.core.database import Database, Table
from rimscreen.records.tables.grading import GradeSighting, ScoreSighting


@dataclass
class Seen:
    photograph_ids: set[int] = field(default_factory=set)
    grading_ids: set[int] = field(default_factory=set)


def session_of(row: Table) -> Session:
    db = object_session(row)
    assert db, "Rows are presented while their session is open."
    return db


def seen_through(db: Session) -> Seen:
    return cast(Seen, db.info.setdefault(Seen, Seen()))


def save(database: Database, reader: Session, user: User) -> None:
    seen = reader.info.pop(Seen, Seen())
    _add(database, reader, user, ScoreSighting, ScoreSighting.photograph_id, seen.photograph_ids)
    _add(database, reader, user, GradeSighting, GradeSighting.grading_id, seen.grading_ids)


def _add(
    database: Database,
    reader: Session,
    user: User,
    table: type[ScoreSighting | GradeSighting],
    column: InstrumentedAttribute[int],
    ids: set[int],
) -> None:
    if not ids:
        return
    known = reader.scalars(sa.select(column).where(table.user_id == user.id, column.in_(ids)))
    if new := ids.difference(known):
        with database.write() as db:
            db.execute(sa.insert(table), [{"user_id": user.id, column.key: one} for one in sorted(new)])
