"""Finds what the store need not keep: refused and discarded files, and objects that no row refers to.

A lost photograph is the worst fault. So nothing is deleted here: each gets a disposal for a month later,
which looks again before it acts. Nor is anything sought unless this database is surely this store's.
"""

import logging
import time
from collections import defaultdict
from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.core.keys import digest_in
from rimscreen.core.objects import Objects
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.records.tables.changes import Disposal
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Photograph
from rimscreen.settling import disposal
from rimscreen.trail import heads

# Keys are spread over 256 folders by their digest. One is listed at a time, so all are in under nine hours.
SECONDS_FOR_A_FOLDER = 120
IN_FLIGHT_FOR = timedelta(days=1)

log = logging.getLogger(__name__)

_turns: WeakKeyDictionary[Programme, int] = WeakKeyDictionary()


def sweep(programme: Programme) -> None:
    turn = int(time.time() // SECONDS_FOR_A_FOLDER)
    if _turns.get(programme) != turn:
        _turns[programme] = turn
        look_in(programme, f"{turn % 256:02x}")


def look_in(programme: Programme, folder: str) -> None:
    with programme.database.read() as db:
        if not _belong_together(db, programme.objects):
            return
        found = disposal.unwanted(db) | _orphans(db, programme.objects, folder)
    if found:
        with programme.database.write() as db:
            disposal.order(db, found, after=disposal.GRACE)


def _belong_together(db: Session, objects: Objects) -> bool:
    """The store holds the head of the audit trail, which another database, or an older copy, lacks."""
    try:
        head = heads.Head.parse(objects.get(heads.HEAD).decode())
    except (NotFound, ValueError):
        return False
    return bool(head.length) and not heads.mismatch(db, head) and not heads.breaks(db, objects)


def _orphans(db: Session, objects: Objects, folder: str) -> set[str]:
    kinds: dict[str, set[str]] = defaultdict(set)
    written: dict[str, list[datetime]] = defaultdict(list)
    for kind in ("originals", "pictures"):
        for key, at in objects.dated(f"{kind}/{folder}"):
            if digest := digest_in(key):
                kinds[digest].add(kind)
                written[digest].append(at)
    began_at = db.scalars(sa.select(Event.created_at).order_by(Event.id).limit(1)).one()
    old = sorted(
        one for one, ats in written.items() if began_at <= min(ats) and max(ats) < now() - IN_FLIGHT_FOR
    )
    orphans = set(old)
    for start in range(0, len(old), 1000):
        for column in (Photograph.sha256, Line.sha256, Disposal.sha256):
            orphans -= set(db.scalars(sa.select(column).where(column.in_(old[start : start + 1000]))))
    # An original with pictures was analysed, so it is no failed upload: its rows have been lost.
    if analysed := {digest for digest in orphans if len(kinds[digest]) > 1}:
        log.warning(
            "The store has %d analysed photographs that the database lacks. They are kept.", len(analysed)
        )
    return orphans - analysed
