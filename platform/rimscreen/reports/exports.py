"""Research exports.

One is written in parts, each committed under its job's lease. A worker that is killed loses one part, and a
late one changes nothing.
"""

import gc
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core import jobs
from rimscreen.core.clock import Horizon, pull_back
from rimscreen.core.database import lock, now
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.reports import research
from rimscreen.reports.selection import ReportFilters, Selection, covers
from rimscreen.reports.tables import Export, ExportJob
from rimscreen.views.shown import note_view, showing

KEPT_FOR = timedelta(days=1)


def start(programme: Programme, user: User, filters: ReportFilters) -> int:
    """A short one is written before this returns."""
    with programme.database.read() as db:
        selection = Selection.of(db, user, filters)
        studies = db.scalars(research.finished(selection).with_only_columns(sa.func.count())).one()
        scope = selection.in_words(db)
    if not studies:
        raise Conflict("No study with a final outcome matches, so there is nothing to export.")
    about = {"site_ids": selection.site_ids, "studies": studies}
    export = Export(author_id=user.id, filters=filters.given(), scope=scope, **about)
    unfinished = Export.job.has(ExportJob.state.in_(jobs.UNFINISHED)) & (Export.expires_at > now())
    with programme.database.write() as db:
        lock(db, User, User.id == user.id)
        if db.scalar(sa.select(Export.id).where(unfinished, Export.author_id == user.id)):
            raise Conflict("Your last export is still being written. Start another when it is done.")
        export.expires_at, export.job = now() + KEPT_FOR, ExportJob()
        db.add(export)
        db.flush()
        record(db, user, "export_started", None, export_id=export.id, **about)
        short = studies <= research.STUDIES_PER_PART
        leases = jobs.claim(db, ExportJob, 1, ExportJob.export_id == export.id) if short else []
    for lease in leases:
        _work_on(programme, lease)
    return export.id


def exports_of(db: Session, user: User) -> Sequence[Export]:
    own = sa.select(Export).where(Export.author_id == user.id, Export.expires_at > now())
    return [one for one in db.scalars(own.order_by(Export.id.desc())) if covers(db, user, one.site_ids)]


def get_export(db: Session, user: User, export_id: int) -> Export:
    export = db.get(Export, export_id)
    if export is None or export.author_id != user.id or not covers(db, user, export.site_ids):
        raise NotFound("You have no such export.")
    if export.expires_at <= now():
        raise NotFound("That export has expired, or one of its patients has withdrawn. Start another.")
    return export


def download_export(programme: Programme, user: User, export_id: int) -> Iterator[bytes]:
    with showing(programme, user) as db:
        export = get_export(db, user, export_id)
        note_view(db, "export_downloaded", export_id=export.id, site_ids=export.site_ids)
        return content_of(programme, export)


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
        yield f"{export.header}\r\n".encode()
        for key in keys:
            yield programme.objects.get(key)

    return chunks()


def work(programme: Programme) -> None:
    """Takes the next export further, for one turn."""
    with programme.database.write() as db:
        leases = jobs.claim(db, ExportJob, 1)
    for lease in leases:
        _work_on(programme, lease)


def sweep(programme: Programme) -> None:
    jobs.sweep(programme.database, ExportJob)
    pull_back(programme.database, Horizon(Export.expires_at, KEPT_FOR))
    with programme.database.read() as db:
        # A worker that was at it may still store one more part.
        due = sa.select(Export).where(Export.job.has(), Export.expires_at < now() - jobs.LEASE)
        expired = db.scalars(due).all()
    for export in expired:
        _delete(programme, _folder(export))
        with programme.database.write() as db:
            db.execute(sa.delete(ExportJob).filter_by(export_id=export.id))


def _work_on(programme: Programme, lease: jobs.Lease) -> None:
    jobs.attempt(programme.database, ExportJob, lease, lambda: _write(programme, lease))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The plan and a part's rows are all alive, and walking them again and again would treble the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_collector_paused()
def _write(programme: Programme, lease: jobs.Lease) -> None:
    objects, deadline = programme.objects, time.monotonic() + jobs.SECONDS_PER_TURN
    export, plan = _save(programme, lease), None
    if export and (export.plan_key is None or export.header != research.HEADER):
        with programme.database.read() as db:
            plan = research.make_plan(db, Selection(ReportFilters(**export.filters), export.site_ids))
        key = f"{_folder(export)}/plans/{lease.token}"
        objects.put(key, io.BytesIO(plan.model_dump_json().encode()))
        studies = sum(map(len, plan.parts))
        afresh: dict[str, Any] = {"header": research.HEADER, "parts": len(plan.parts), "parts_done": 0}
        export = _save(programme, lease, plan_key=key, studies=studies, **afresh)
    while export and export.plan_key and (number := export.parts_done) != export.parts:
        plan = plan or research.Plan.model_validate_json(objects.get(export.plan_key))
        with programme.database.read() as db:
            part = research.part_of(db, plan.parts[number], plan.cameras)
        gc.collect(0)  # that part's rows, and nothing older
        objects.put(_part_key(export, number), io.BytesIO(part))
        export = _save(programme, lease, parts_done=number + 1)
        if export and export.parts_done != export.parts and time.monotonic() > deadline:
            return jobs.give_back(programme.database, lease.token)
    if export:
        _delete(programme, f"{_folder(export)}/plans")
        _save(programme, lease, done=True, expires_at=now() + KEPT_FOR)


def _save(programme: Programme, lease: jobs.Lease, *, done: bool = False, **progress: Any) -> Export | None:
    """None if the lease has passed to another worker, or the export has expired."""
    with programme.database.write() as db:
        for job in jobs.hold(db, ExportJob, lease):
            (export,) = lock(db, Export, Export.id == job.export_id)
            if export.expires_at <= now():
                job.state = "failed"
                return None
            for name, value in progress.items():
                setattr(export, name, value)
            if progress:  # only crashes at one place add up
                job.suspect, job.attempts_alone, job.back_offs = False, 0, 0
            if done:
                job.state = "done"
            return export
    return None


def _delete(programme: Programme, folder: str) -> None:
    for key in list(programme.objects.keys(folder)):
        programme.objects.delete(key)


def _folder(export: Export) -> str:
    # With its time, since a restored database may use an id again.
    return f"exports/{export.id}-{export.created_at:%Y%m%d%H%M%S}"


def _part_key(export: Export, number: int) -> str:
    return f"{_folder(export)}/{number}.csv"
