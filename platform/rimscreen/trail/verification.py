"""Finding what was done to the trail. It may run while the programme does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.audit import digests
from rimscreen.audit.tables import Event, Unsealed
from rimscreen.core.programme import Programme
from rimscreen.trail import chain, heads, stored
from rimscreen.trail.heads import Head
from rimscreen.trail.tables import Link, Mention

ROWS_A_QUERY = 5000


def faults(programme: Programme, noted: Sequence[Head] = ()) -> Iterator[str]:
    """A sentence for each. `noted` are heads that someone wrote down earlier, which must still hold."""
    head = chain.seal(programme)
    with programme.database.read() as db:
        yield from heads.breaks(db, programme.objects)
        yield from _in_links(db, heads.tip(db).length)
        yield from _in_unsealed(db)
        yield from _inserted(db)
        yield from filter(None, (heads.mismatch(db, one) for one in (head, *noted)))


def _in_links(db: Session, length: int) -> Iterator[str]:
    chained = sa.select(Link.id, Link.event_id, Link.digest).outerjoin(Event, Event.id == Link.event_id)
    before, last_event_id = Head(), None
    while links := _read(db, chained, Link.id, before.length, length):
        mentions = _mentions(db, [link[1] for link in links])
        for number, event_id, digest, *content in links:
            if gap := number - before.length - 1:
                after = f"after event {last_event_id} and " if last_event_id else ""
                yield f"{gap:,} of the chain's events were removed, {after}before event {event_id}."
            else:
                event = stored.decode(content)
                if not event or digest != digests.of_link(
                    before.digest, event_id, event.digest, mentions[event_id]
                ):
                    yield _harmed(event_id, content)
            before, last_event_id = Head(number, digest), event_id


def _in_unsealed(db: Session) -> Iterator[str]:
    waiting = sa.select(Unsealed.id, Unsealed.event_id, Unsealed.digest).outerjoin(Unsealed.event)
    after, last = 0, db.scalar(sa.select(sa.func.max(Unsealed.id))) or 0
    while rows := _read(db, waiting, Unsealed.id, after, last):
        for _, event_id, digest, *content in rows:
            event = stored.decode(content)
            if not event or digest != event.digest:
                yield _harmed(event_id, content)
        after = rows[-1][0]


def _harmed(event_id: int, content: Sequence[object]) -> str:
    return f"Event {event_id} was {'removed' if content[0] is None else 'changed'}."


def _inserted(db: Session) -> Iterator[str]:
    # One query looks in both tables, so an event that is being sealed is in one or the other.
    unknown = ~sa.exists().where(Link.event_id == Event.id) & Event.id.not_in(sa.select(Unsealed.event_id))
    after = sa.select(sa.func.min(Event.id))
    start = db.scalar(after)
    while start is not None:  # a range at a time, because on SQLite a reader holds up writers
        end = start + 10 * ROWS_A_QUERY
        for event_id in db.scalars(
            sa.select(Event.id).where(Event.id >= start, Event.id < end, unknown)
        ).all():
            yield f"Event {event_id} was inserted: it is not in the chain."
        start = db.scalar(after.where(Event.id >= end))


def _read(
    db: Session, query: sa.Select[int, int, str], key: sa.SQLColumnExpression[int], after: int, last: int
) -> Sequence[Sequence[Any]]:
    some = (
        query.add_columns(*stored.COLUMNS).where(key > after, key <= last).order_by(key).limit(ROWS_A_QUERY)
    )
    return db.execute(some).all()


def _mentions(db: Session, event_ids: list[int]) -> dict[int, list[digests.Mentioned]]:
    mentions = defaultdict(list)
    theirs = sa.select(Mention.event_id, Mention.site_id, Mention.subject, Mention.created_at)
    for event_id, site_id, subject, at in db.execute(theirs.where(Mention.event_id.in_(event_ids))):
        mentions[event_id].append((site_id, subject, at))
    return mentions
