"""Each DICOM listener says every few seconds that it is alive, so that a page can tell."""

import socket
from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import Database, now
from rimscreen.records.tables.sources import Listener

SECONDS_BETWEEN_BEATS = 15
SILENT_AFTER = timedelta(seconds=45)


def beat(database: Database, address: str, port: int, *, tls: bool, alive: bool = True) -> None:
    which = {"host": socket.gethostname(), "address": address, "port": port}
    with database.write() as db:
        db.execute(sa.delete(Listener).filter_by(**which))
        db.execute(sa.delete(Listener).where(~_is_live()))
        if alive:
            db.add(Listener(**which, tls=tls, seen_at=now()))


def live(db: Session) -> Sequence[Listener]:
    found = db.scalars(sa.select(Listener).where(_is_live()).order_by(Listener.host, Listener.port))
    return list({(one.host, one.port): one for one in found}.values())  # processes may share a port


def _is_live() -> sa.ColumnElement[bool]:
    return Listener.seen_at.between(now() - SILENT_AFTER, now() + SILENT_AFTER)
