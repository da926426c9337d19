"""Sources as an administrator sees them."""

import ipaddress
from datetime import datetime, timedelta

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.permissions import may_upload
from rimscreen.accounts.queries import api_tokens_of, sites_of, user_named
from rimscreen.accounts.tables import User
from rimscreen.core import formats
from rimscreen.core.database import now
from rimscreen.core.paging import page_of
from rimscreen.core.programme import Programme
from rimscreen.intake import listeners
from rimscreen.intake.callers import OUR_AE_TITLE
from rimscreen.intake.sources import get_source
from rimscreen.records.tables.intake import Batch, Line, LineStatus
from rimscreen.records.tables.sources import Source, SourceKind, Stranger, StrangerReason
from rimscreen.records.tables.studies import Photograph
from rimscreen.views.receipts import LinePaging
from rimscreen.views.shown import note_view, showing

WATCH_SILENT_AFTER = timedelta(minutes=3)
KINDS: dict[SourceKind, str] = {"dicom": "DICOM", "dicomweb": "DICOMweb", "folder": "Watched folder"}
REFUSALS: dict[StrangerReason, str] = {
    "unknown": "No source has this AE title.",
    "address": "Its source is tied to another address.",
    "switched_off": "Its source is switched off.",
    "called": f"It asked for another AE title than {OUR_AE_TITLE}.",
}


class SourceView(BaseModel):
    id: int
    kind: SourceKind
    name: str = Field(description="Its AE title, its token's user, or what `watch` calls its folder.")
    site: str
    address: str | None
    enabled: bool
    quiet_days: int
    quiet: bool = Field(description="It is on Failsafe.")
    heard_at: datetime | None = Field(description="By a file, an echo or a heartbeat.")
    heard_from: str | None
    received_at: datetime | None


class StrangerView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    ae_title: str
    address: str
    called: str
    reason: StrangerReason
    calls: int
    seen_at: datetime


class ListenerView(BaseModel):
    host: str
    port: int
    tls: bool
    loopback: bool = Field(description="Only its own machine can reach it.")


class Sources(BaseModel):
    sources: list[SourceView]
    strangers: list[StrangerView] = Field(description="The latest callers that were refused.")
    listeners: list[ListenerView]


class SourceLine(BaseModel):
    id: int
    created_at: datetime
    batch_id: int
    file: str
    status: LineStatus
    reason: str | None
    patient_id: str | None = Field(description="As the file stated it.")
    study_id: int | None


class SourceReceipt(BaseModel):
    lines: list[SourceLine] = Field(description="Newest first.")
    next: int | None


class SourceTest(BaseModel):
    ok: bool
    message: str


def present_source(source: Source) -> SourceView:
    same = {name: getattr(source, name) for name in SourceView.model_fields.keys() - {"site", "quiet"}}
    return SourceView(**same, site=source.site.name, quiet=bool(source.quiet_at and source.quiet_at < now()))


def present_sources(db: Session) -> Sources:
    sources = sa.select(Source).options(joinedload(Source.site)).order_by(Source.site_id, Source.name)
    strangers = sa.select(Stranger).order_by(Stranger.seen_at.desc())
    return Sources(
        sources=[present_source(one) for one in db.scalars(sources)],
        strangers=[StrangerView.model_validate(one) for one in db.scalars(strangers)],
        listeners=_present_listeners(db),
    )


def view_source_receipt(
    programme: Programme, user: User, source_id: int, paging: LinePaging
) -> SourceReceipt:
    with showing(programme, user) as db:
        query = sa.select(Line).join(Batch).where(Batch.source_id == get_source(db, source_id).id)
        query = query.where(Line.status == paging.status if paging.status else sa.true())
        query = query.options(joinedload(Line.photograph).joinedload(Photograph.placement))
        page = page_of(db, query, paging, newest_first=True)
        lines = [_present_line(line) for line in page.rows]
        if lines:
            study_ids = sorted({one.study_id for one in lines if one.study_id})
            named = {"source_id": source_id, "study_ids": study_ids, "line_ids": [one.id for one in lines]}
            note_view(db, "receipt_viewed", None, **named)
        return SourceReceipt(lines=lines, next=page.next)


def try_source(db: Session, source_id: int, *, ready: bool) -> SourceTest:
    """We cannot call a sender. So this checks our own end, and says how its last call went."""
    source = get_source(db, source_id)
    if fault := _fault(db, source, ready):
        return SourceTest(ok=False, message=f"{source.name}: {fault}")
    if source.heard_at is None:
        message = "Rimscreen is ready for it, but has not heard from it. Press Echo or Verify on the device."
    else:
        message = f"Rimscreen is ready for it, and last heard from it on {formats.moment(source.heard_at)}."
    if source.kind == "dicom" and all(one.loopback for one in _present_listeners(db)):
        message += " Only the server's own machine can reach the listener: see --dicom-host."
    return SourceTest(ok=True, message=f"{source.name}: {message}")


def _fault(db: Session, source: Source, ready: bool) -> str | None:
    if not source.enabled:
        return "It is switched off."
    if not ready:
        return "Nothing can be stored just now. The Workers page says which service is out."
    if source.kind == "folder":
        if not source.heard_at or now() - source.heard_at > WATCH_SILENT_AFTER:
            return "`rimscreen watch` is not running there, cannot read its folder, or cannot reach us."
    elif source.kind == "dicomweb":
        user = user_named(db, source.name)
        if not (user and user.active and may_upload(user) and source.site in sites_of(db, user)):
            return f"The user {source.name} may no longer upload to {source.site.name}."
        if not api_tokens_of(db, user):
            return f"The user {source.name} has no API token."
    elif not listeners.live(db):
        return "No DICOM listener is running. Start `serve` with --dicom-port, or run `rimscreen dicom`."
    elif refused := _refused_last(db, source):
        when = formats.moment(refused.seen_at)
        return f"A call from {refused.address} was refused on {when}. {REFUSALS[refused.reason]}"
    return None


def _refused_last(db: Session, source: Source) -> Stranger | None:
    its_own = sa.select(Stranger).where(sa.func.upper(Stranger.ae_title) == source.name.upper())
    since = its_own.where(Stranger.seen_at > (source.heard_at or source.created_at))
    return db.scalar(since.order_by(Stranger.seen_at.desc()))


def _present_listeners(db: Session) -> list[ListenerView]:
    return [
        ListenerView(
            host=one.host, port=one.port, tls=one.tls, loopback=ipaddress.ip_address(one.address).is_loopback
        )
        for one in listeners.live(db)
    ]


def _present_line(line: Line) -> SourceLine:
    placement = line.photograph and not line.erased and line.photograph.placement
    return SourceLine(
        id=line.id,
        created_at=line.created_at,
        batch_id=line.batch_id,
        file=line.file,
        status=line.status,
        reason=line.reason,
        patient_id=line.patient_identifier,
        study_id=placement.study_id if placement else None,
    )
