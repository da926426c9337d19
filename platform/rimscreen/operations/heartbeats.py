"""Each pool of workers says every few seconds that it is alive."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.operations.tables import WorkerPool

SECONDS_BETWEEN_BEATS = 10
SILENT_AFTER = timedelta(seconds=45)
FORGOTTEN_AFTER = timedelta(days=1)

log = logging.getLogger(__name__)


def is_live() -> sa.ColumnElement[bool]:
    return WorkerPool.seen_at > now() - SILENT_AFTER


def set_fault(db: Session, key: str, fault: str | None) -> None:
    """None once the pool works again. Its last fault is kept, for the Workers page."""
    last = {"fault": fault, "fault_at": now()} if fault else {}
    db.execute(sa.update(WorkerPool).filter_by(key=key).values(stalled=bool(fault), **last))


class Heartbeat:
    def __init__(self, programme: Programme, key: str, processes: int) -> None:
        self.key, self.started_at = key, now()
        self.facts = {
            "host": socket.gethostname(),
            "device": programme.settings.device,
            "model": programme.bundle.version,
            "processes": processes,
        }

    def beat(self, db: Session) -> None:
        worker = db.scalar(sa.select(WorkerPool).filter_by(key=self.key))
        worker = worker or WorkerPool(key=self.key, created_at=self.started_at, **self.facts)
        worker.seen_at = now()
        db.add(worker)
        db.execute(sa.delete(WorkerPool).where(WorkerPool.seen_at < now() - FORGOTTEN_AFTER))

    def stop(self, db: Session) -> None:
        db.execute(sa.delete(WorkerPool).filter_by(key=self.key))


@contextmanager
def beating(programme: Programme, key: str, processes: int) -> Iterator[None]:
    heartbeat, stopping = Heartbeat(programme, key, processes), threading.Event()
    # The pool forks from this process, and a child must inherit no connection and none of SQLite's locks.
    connected = threading.Lock()
    os.register_at_fork(
        before=connected.acquire, after_in_parent=connected.release, after_in_child=connected.release
    )

    def tell(alive: bool) -> None:
        with connected:
            try:
                with programme.database.write() as db:
                    (heartbeat.beat if alive else heartbeat.stop)(db)
            except DBAPIError as outage:
                log.warning("Cannot record a heartbeat: %s", outage.orig)
            finally:
                programme.database.engine.dispose()

    def keep_beating() -> None:
        tell(alive=True)
        while not stopping.wait(SECONDS_BETWEEN_BEATS):
            tell(alive=True)
        tell(alive=False)

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(timeout=2)  # a database that is out must not hold up the stop
