"""Research exports as jobs. The database owns each one, and the broker only wakes a worker.

An export is written in parts, each committed under the lease's token. A worker that is killed loses one
part, and a late one changes nothing.
"""

import io
import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.broker import EXPORT
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound, Unavailable
from rimscreen.core.programme import Programme
from rimscreen.reports import research
from rimscreen.reports.selection import Filters, Selection, covers
from rimscreen.reports.tables import Export

LEASE, KEPT_FOR = timedelta(seconds=30), timedelta(days=1)
MAX_ATTEMPTS = 3
SECONDS_PER_TASK = 5  # after which photographs get their turn with the worker
UNFINISHED = ("waiting", "running")

log = logging.getLogger(__name__)


def start(programme: Programme, reader: Session, user: User, selection: Selection) -> int:
    """A short one is written before this returns."""
    studies = reader.scalars(research.finished(selection).with_only_columns(sa.func.count())).one()
    if not studies:
        raise Conflict("No study with a final outcome matches, so there is nothing to export.")
    about = {"site_ids": selection.site_ids, "studies": studies}
    export = Export(
        author_id=user.id, filters=selection.filters.given(), scope=selection.in_words(reader), **about
    )
    with programme.database.write() as db:
        lock(db, User, User.id == user.id)
        if db.scalar(sa.select(Export.id).where(Export.author_id == user.id, Export.state.in_(UNFINISHED))):
            raise Conflict("Your last export is still being written. Start another when it is done.")
        export.expires_at = now() + KEPT_FOR
        db.add(export)
        db.flush()
        record(db, user, "export_started", None, export_id=export.id, **about)
    if studies <= research.STUDIES_PER_PART:
        work(programme, Export.id == export.id)
    else:
        programme.broker.wake_workers(EXPORT)
    return export.id


def exports_of(db: Session, user: User) -> Sequence[Export]:
    own = sa.select(Export).where(Export.author_id == user.id, Export.expires_at > now())
    return [one for one in db.scalars(own.order_by(Export.id.desc())) if covers(db, user, one.site_ids)]


def get_export(db: Session, user: User, export_id: int) -> Export:
    export = db.get(Export, export_id)
    if export is None or export.author_id != user.id or not covers(db, user, export.site_ids):
        raise NotFound("You have no such export.")
    if export.expires_at <= now():
        raise NotFound("That export has expired. Start another.")
    return export


def content_of(programme: Programme, export: Export) -> Iterator[bytes]:
    """Raises at once, and not half way through the file, unless every part is there."""
    if export.state != "done":
        raise Conflict(
            "That export failed. Start another."
            if export.state == "failed"
            else "That export is not ready yet."
        )
    keys = [_part_key(export, number) for number in range(export.parts_done)]
    if not set(keys) <= set(programme.objects.keys(_folder(export))):
        raise NotFound("That export is no longer stored. Start another.")

    def chunks() -> Iterator[bytes]:
        yield research.header()
        for key in keys:
            yield programme.objects.get(key)

    return chunks()


def claimable() -> sa.ColumnElement[bool]:
    free = (Export.state == "waiting") | (Export.state == "running") & (Export.leased_until < now())
    return free & (Export.expires_at > now())


def work(programme: Programme, *which: sa.ColumnElement[bool]) -> None:
    """Takes one export further, for a few seconds."""
    if (export := _claim(programme, *which)) is None:
        return
    try:
        _write(programme, export)
    except (Unavailable, OperationalError) as outage:
        log.warning("Export %d must wait: %s", export.id, outage)
        _save(programme, export, state="waiting", attempts=export.attempts - 1)
    except Exception:
        log.exception("Export %d failed", export.id)
        _save(programme, export, state="waiting")


def expire(programme: Programme) -> None:
    with programme.database.read() as db:
        # A worker that was at it may still store one more part.
        due = sa.select(Export).where(
            Export.state.in_([*UNFINISHED, "done", "failed"]), Export.expires_at < now() - LEASE
        )
        exports = db.scalars(due).all()
    for export in exports:
        _delete(programme, _folder(export))
        with programme.database.write() as db:
            db.execute(sa.update(Export).filter_by(id=export.id).values(state="expired", token=None))


def _claim(programme: Programme, *which: sa.ColumnElement[bool]) -> Export | None:
    with programme.database.write() as db:
        # The one that has waited longest since its last turn.
        turns = (
            sa.select(Export)
            .where(claimable(), *which)
            .order_by(Export.leased_until.nulls_first(), Export.id)
        )
        export = db.scalar(turns.limit(1).with_for_update(skip_locked=True))
        if export and export.attempts >= MAX_ATTEMPTS:
            export.state, export.token = "failed", None
            return None
        if export:
            export.state, export.token, export.leased_until = "running", secrets.token_hex(16), now() + LEASE
            export.attempts += 1  # now, because a worker that crashes can count nothing
        return export


def _write(programme: Programme, export: Export) -> None:
    objects, deadline = programme.objects, time.monotonic() + SECONDS_PER_TASK
    if export.plan_key is None:
        with programme.database.read() as db:
            plan = research.make_plan(db, Selection(Filters(**export.filters), export.site_ids))
        key = f"{_folder(export)}/plans/{export.token}"
        objects.put(key, io.BytesIO(plan.model_dump_json().encode()))
        studies = sum(map(len, plan.parts))
        if not _save(programme, export, plan_key=key, parts=len(plan.parts), studies=studies, attempts=1):
            return
    elif export.parts_done != export.parts:
        plan = research.Plan.model_validate_json(objects.get(export.plan_key))
    while (number := export.parts_done) != export.parts:
        with programme.database.read() as db:
            part = research.part_of(programme, db, plan.parts[number], plan.cameras)
        objects.put(_part_key(export, number), io.BytesIO(part))
        rests = time.monotonic() > deadline and number + 1 != export.parts
        state = "waiting" if rests else "running"
        if not _save(programme, export, parts_done=number + 1, state=state, attempts=int(not rests)):
            return
        if rests:
            return programme.broker.wake_workers(EXPORT)
    _delete(programme, f"{_folder(export)}/plans")
    _save(programme, export, state="done", expires_at=now() + KEPT_FOR)


def _save(programme: Programme, export: Export, **values: Any) -> bool:
    """Renews the lease too. False if it has passed to another worker."""
    held = sa.update(Export).filter_by(id=export.id, token=export.token, state="running")
    with programme.database.write() as db:
        saved = db.connection().execute(held.values(leased_until=now() + LEASE, **values)).rowcount
    for name, value in values.items():
        setattr(export, name, value)
    return bool(saved)


def _delete(programme: Programme, folder: str) -> None:
    for key in list(programme.objects.keys(folder)):
        programme.objects.delete(key)


def _folder(export: Export) -> str:
    # With its time, since a restored database may use an id again.
    return f"exports/{export.id}-{export.created_at:%Y%m%d%H%M%S}"


def _part_key(export: Export, number: int) -> str:
    return f"{_folder(export)}/{number}.csv"
