"""Sealing: events join the chain after they commit, so that no writer waits for another."""

import time

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.audit import digests
from rimscreen.audit.tables import Event, Unsealed
from rimscreen.core.programme import Programme
from rimscreen.trail import heads, stored
from rimscreen.trail.heads import Head
from rimscreen.trail.mentions import mentions_of
from rimscreen.trail.tables import Link, Mention

EVENTS_A_TURN = 500  # on SQLite, a turn shuts out all other writers
SEALERS_LOCK = 2  # migrations hold 1


def seal(programme: Programme, seconds: float = float("inf")) -> Head:
    """Chains the events that wait, for about so long at most, and stores the head that it returns."""
    stop_at = time.monotonic() + seconds
    kept = heads.check(programme)
    if kept is None:  # even an empty chain has a head, so that a missing one always means a break
        kept = _store_tip(programme, None)
    sealed = EVENTS_A_TURN
    while sealed == EVENTS_A_TURN:
        with programme.database.write(bulk=True) as db:
            sealed = _extend(db)
        if time.monotonic() > stop_at:
            break
    return _store_tip(programme, kept)


def any_unsealed(db: Session) -> bool:
    return db.scalar(sa.select(Unsealed.id).limit(1)) is not None


def _store_tip(programme: Programme, kept: Head | None) -> Head:
    with programme.database.read() as db:
        head = heads.tip(db)
        if kept and heads.mismatch(db, kept):  # cut since the check: the next one writes it down
            return kept
    if head != kept:
        heads.store(programme.objects, head)
    return head


def _extend(db: Session) -> int:
    takes_turn = sa.select(sa.func.pg_try_advisory_xact_lock(SEALERS_LOCK))
    if db.get_bind().dialect.name == "postgresql" and not db.scalar(takes_turn):
        return 0
    first = sa.select(Unsealed.id, Unsealed.event_id, Unsealed.digest).order_by(Unsealed.id)
    waiting = db.execute(first.limit(EVENTS_A_TURN)).all()
    if not waiting:
        return 0
    recorded = {one.event_id: one.digest for one in waiting}
    found = map(stored.decode, db.execute(sa.select(*stored.COLUMNS).where(Event.id.in_(recorded))))
    # An event that was changed or removed while it waited is chained as it was recorded, and so is found.
    events = {event.id: event for event in found if event and event.digest == recorded[event.id]}
    about = mentions_of(db, list(events.values()))

    head, links, mentions = heads.tip(db), [], []
    for _, event_id, digest in waiting:
        own = [
            (site_id, subject, events[event_id].created_at) for site_id, subject in about.get(event_id, ())
        ]
        head = Head(head.length + 1, digests.of_link(head.digest, event_id, digest, own))
        links.append({"id": head.length, "event_id": event_id, "digest": head.digest})
        mentions += [
            {"event_id": event_id, "site_id": site_id, "subject": subject, "created_at": at}
            for site_id, subject, at in own
        ]
    db.connection().execute(sa.insert(Link), links)
    if mentions:
        db.connection().execute(sa.insert(Mention), mentions)
    db.execute(sa.delete(Unsealed).where(Unsealed.id.in_([one.id for one in waiting])))
    return len(waiting)
