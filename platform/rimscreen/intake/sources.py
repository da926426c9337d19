"""Adding and changing sources, and noting that one was heard from."""

import ipaddress
import re
from datetime import timedelta

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.queries import default_site, get_site, lock_settings, site_for
from rimscreen.accounts.tables import User
from rimscreen.core.database import Database, lock, now
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, Forbidden, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records.tables.sources import Source, SourceKind, Stranger

AE_TITLE = re.compile(r"[ -\[\]-~]{1,16}")  # printable ASCII, but for the backslash
QUIET_DAYS = 4  # so that a long weekend alarms nobody
MOST_QUIET_DAYS = 365
NOTE_CONTACT_EVERY = timedelta(seconds=30)


class NewSource(Entry):
    ae_title: str
    site: str | None = None
    address: str | None = Field(None, description="The only IP address or network from which it may call.")
    quiet_days: int = Field(
        QUIET_DAYS, ge=0, le=MOST_QUIET_DAYS, description="With no file, before Failsafe lists it. 0: never."
    )


class SourceChange(Entry):
    """What is left out stays as it is. Only a DICOM source's site and address can change."""

    site: str | None = None
    address: str | None = Field(None, description="Empty for any address.")
    quiet_days: int | None = Field(None, ge=0, le=MOST_QUIET_DAYS)
    enabled: bool | None = None


def add_source(db: Session, actor: Actor, new: NewSource) -> Source:
    if not AE_TITLE.fullmatch(new.ae_title):
        raise Problem("An AE title has 1 to 16 plain letters, digits or signs, and no backslash.")
    lock_settings(db)
    if known := titled(db, new.ae_title):
        raise Conflict(f"There is already a source called {known.name}, at {known.site.name}.")
    source = Source(
        kind="dicom",
        name=new.ae_title,
        site=get_site(db, new.site) if new.site else default_site(db),
        address=_network(new.address),
        quiet_days=new.quiet_days,
    )
    _add(db, actor, source)
    welcome = sa.func.upper(Stranger.ae_title) == source.name.upper()
    db.execute(sa.delete(Stranger).where(welcome, Stranger.reason == "unknown"))
    return source


def change_source(
    db: Session, actor: Actor, source_id: int, change: SourceChange, seen: Facts | None = None
) -> Source:
    lock(db, Source, Source.id == source_id)
    source = get_source(db, source_id)
    require_unchanged(seen, source_facts(source))
    if source.kind != "dicom" and (change.site or change.address):
        raise Problem("Only a DICOM source has a site and an address that can be changed here.")
    if change.site:
        source.site = get_site(db, change.site)
    if change.address is not None:
        source.address = _network(change.address)
    was = source.enabled, source.quiet_days
    source.enabled = source.enabled if change.enabled is None else change.enabled
    source.quiet_days = source.quiet_days if change.quiet_days is None else change.quiet_days
    if (source.enabled, source.quiet_days) != was:
        expect_files(source)
    record(db, actor, "source_changed", None, **_details(source))
    return source


def source_facts(source: Source) -> Facts:
    return {
        "the site": source.site.name,
        "the address": source.address or "any",
        "the days of quiet": str(source.quiet_days),
        "the source": "on" if source.enabled else "off",
    }


def get_source(db: Session, source_id: int) -> Source:
    if (source := db.get(Source, source_id)) is None:
        raise NotFound("There is no such source.")
    return source


def titled(db: Session, ae_title: str) -> Source | None:
    """Letter case does not count, since people type a title twice: on the camera, and here."""
    same = sa.func.upper(Source.name) == ae_title.upper()
    return db.scalar(sa.select(Source).where(Source.kind == "dicom", same))


def with_token(
    database: Database, user: User, kind: SourceKind, name: str, site: str | None, address: str | None
) -> Source:
    """A sender whose user may upload needs no other leave, so its first call adds it."""
    with database.read() as db:
        which = {"kind": kind, "name": name, "site_id": site_for(db, user, site).id}
        source = db.scalar(sa.select(Source).filter_by(**which))
    if source is None:
        with database.write() as db:
            lock_settings(db)
            source = db.scalar(sa.select(Source).filter_by(**which))
            source = source or _add(db, user, Source(**which, quiet_days=QUIET_DAYS))
    check_enabled(source)
    note_contact(database, source, address)
    return source


def check_enabled(source: Source) -> None:
    if not source.enabled:
        raise Forbidden("An administrator has switched this source off.", code="switched_off")


def note_contact(database: Database, source: Source, address: str | None, *, always: bool = False) -> None:
    """Seldom, since some senders call once for each file."""
    if always or not source.heard_at or abs(now() - source.heard_at) > NOTE_CONTACT_EVERY:
        with database.write() as db:
            db.execute(sa.update(Source).filter_by(id=source.id).values(heard_at=now(), heard_from=address))


def expect_files(source: Source) -> None:
    """Starts its count of quiet days afresh."""
    expected = source.enabled and source.quiet_days
    source.quiet_at = now() + timedelta(days=source.quiet_days) if expected else None


def _add(db: Session, actor: Actor, source: Source) -> Source:
    db.add(source)
    db.flush()
    expect_files(source)
    record(db, actor, "source_added", None, **_details(source))
    return source


def _details(source: Source) -> dict[str, object]:
    return {
        "source_id": source.id,
        "site_id": source.site.id,
        "address": source.address,
        "quiet_days": source.quiet_days,
        "enabled": source.enabled,
    }


def _network(address: str | None) -> str | None:
    if not address:
        return None
    try:
        network = ipaddress.ip_network(address, strict=False)
    except ValueError:
        raise Problem("Give an IP address, such as 10.0.4.21, or a network, such as 10.0.4.0/24.") from None
    return str(network.network_address if network.num_addresses == 1 else network)
