"""The chain's last link, kept in the object store, where someone with only the database cannot reach it."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.audit import digests
from rimscreen.core.objects import Objects
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.trail.tables import Link

HEAD = "audit/head"
BREAKS = "audit/breaks"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Head:
    length: int = 0
    digest: str = digests.START

    def __str__(self) -> str:
        return f"{self.length}:{self.digest}"

    @classmethod
    def parse(cls, text: str) -> "Head":
        if not (parts := re.fullmatch(r"(\d+):([0-9a-f]{64})", text.strip())):
            raise ValueError(text)
        return cls(int(parts[1]), parts[2])


def tip(db: Session) -> Head:
    """Where the database's chain ends."""
    last = db.execute(sa.select(Link.id, Link.digest).order_by(Link.id.desc()).limit(1)).first()
    return Head(*last) if last else Head()


def mismatch(db: Session, head: Head) -> str | None:
    """What is wrong, if the database's chain does not pass through this head."""
    length = tip(db).length
    if length < head.length:
        last = db.scalar(sa.select(Link.event_id).filter_by(id=length))
        which = f"those after event {last}" if last else "all"
        return f"The last {head.length - length:,} of {head.length:,} events were removed: {which}."
    if head != Head() and db.scalar(sa.select(Link.digest).filter_by(id=head.length)) != head.digest:
        return f"The chain was cut or rewritten at or before link {head.length}, whose head was {head}."
    return None


def store(objects: Objects, head: Head) -> None:
    objects.put(HEAD, BytesIO(str(head).encode()))


def check(programme: Programme) -> Head | None:
    """The stored head, if it holds. A break is written down, so that no later head hides it."""
    with programme.database.read() as db:
        # In this order, what another process seals meanwhile cannot look like a break.
        before, head = tip(db), None
        with suppress(NotFound, ValueError):
            head = Head.parse(programme.objects.get(HEAD).decode())
        if head:
            fault = mismatch(db, head)
        else:
            fault = f"The chain's head was lost from the object store at {before}." if before.length else None
    if fault:
        log.error("The audit trail is broken. %s", fault)
        key = f"{BREAKS}/{head.length}-{head.digest}" if head else f"{BREAKS}/lost-{before.length}"
        if key not in programme.objects.keys(BREAKS):
            programme.objects.put(key, BytesIO(fault.encode()))
    return None if fault else head


def breaks(db: Session, objects: Objects) -> list[str]:
    """But for those that are mended, as one is that a command made by looking at the wrong database."""
    faults = []
    for key in sorted(objects.keys(BREAKS)):
        length, _, digest = key.removeprefix(f"{BREAKS}/").partition("-")
        if not length.isdecimal() or mismatch(db, Head(int(length), digest)):
            faults.append(objects.get(key).decode(errors="replace"))
    return faults
