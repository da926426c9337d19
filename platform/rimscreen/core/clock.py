"""A clock that ran fast leaves leases and deadlines in the far future. Once it is right, they come back."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from rimscreen.core.database import Database, now

SKEW = timedelta(minutes=2)  # that is allowed between two machines' clocks
# A clock that reads less was reset, as by a flat battery. It would find everything in the future.
EARLIEST = datetime(2026, 1, 1, tzinfo=UTC)

log = logging.getLogger(__name__)


class Horizon(NamedTuple):
    column: InstrumentedAttribute[Any]
    ahead: timedelta = timedelta()  # the furthest from now that it is ever set
    rows: sa.ColumnElement[bool] = sa.true()

    def beyond(self) -> sa.ColumnElement[bool]:
        return sa.and_(self.rows, self.column > now() + self.ahead + SKEW)


def is_passed(database: Database, horizon: Horizon) -> bool:
    with database.read() as db:
        passed = now() > EARLIEST and bool(db.scalar(sa.select(sa.exists().where(horizon.beyond()))))
    if passed:
        log.warning("A clock ran fast. Bringing %s back from the future.", str(horizon.column))
    return passed


def pull_back(database: Database, horizon: Horizon) -> None:
    """Each moment beyond it is then as if it had been set just now."""
    if is_passed(database, horizon):
        beyond = sa.update(horizon.column.class_).where(horizon.beyond())
        with database.write() as db:
            db.execute(beyond.values({horizon.column: now() + horizon.ahead}))
