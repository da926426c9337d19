"""Who may call the DICOM listener, and the record of those who may not."""

import ipaddress

import sqlalchemy as sa

from rimscreen.core.database import Database, now
from rimscreen.intake import sources
from rimscreen.records.tables.sources import Source, Stranger, StrangerReason

OUR_AE_TITLE = "RIMSCREEN"
MOST_STRANGERS = 50


def greet(database: Database, ae_title: str, called: str, address: str) -> Source | StrangerReason:
    """The caller's source, or else why it is refused."""
    with database.read() as db:
        source = sources.titled(db, ae_title)
    reason: StrangerReason
    if source is None:
        reason = "unknown"
    elif source.address and ipaddress.ip_address(address) not in ipaddress.ip_network(source.address):
        reason = "address"
    elif not source.enabled:
        reason = "switched_off"
    elif called.upper() != OUR_AE_TITLE:
        reason = "called"
    else:
        return source
    _note_stranger(database, ae_title, called, address, reason)
    return reason


def _note_stranger(
    database: Database, ae_title: str, called: str, address: str, reason: StrangerReason
) -> None:
    with database.write(bulk=True) as db:
        stranger = db.scalar(sa.select(Stranger).filter_by(ae_title=ae_title, address=address))
        stranger = stranger or Stranger(ae_title=ae_title, address=address, calls=0)
        stranger.called, stranger.reason, stranger.seen_at = called, reason, now()
        stranger.calls += 1
        db.add(stranger)
        latest = sa.select(Stranger.id).order_by(Stranger.seen_at.desc()).limit(MOST_STRANGERS)
        db.execute(sa.delete(Stranger).where(Stranger.id.not_in(latest)))
