"""Backing up a running installation: the rows of one moment, then the objects that they refer to.

An object is stored before its row commits, so the store has them all, unless a patient is erased meanwhile.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event
from rimscreen.backups import rows
from rimscreen.backups.encryption import Encryption
from rimscreen.backups.folder import (
    AUDIT,
    CATALOGUE,
    ENCRYPTED_FORMAT,
    PLAIN_FORMAT,
    BackupFolder,
    BackupManifest,
    EventMark,
    StoredObject,
    TableFiles,
    digest_of,
    entries_so_far,
    private,
)
from rimscreen.backups.inventory import Inventory, Wanted, is_required
from rimscreen.backups.threads import in_threads
from rimscreen.core import schema
from rimscreen.core.database import now
from rimscreen.core.keys import original_key
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.programme import Programme
from rimscreen.trail.chain import seal
from rimscreen_models.progress import counting

MOST_PASSES = 10
NOT_LISTED = (f"{AUDIT}/", "exports/")  # an export expires within a day, and can be made again


@dataclass(frozen=True)
class Made:
    manifest: BackupManifest
    copied: int
    removed: int
    lost: list[str]  # originals that neither the store nor the backup has whole


def back_up(
    programme: Programme, root: Path, *, recheck: bool = False, public_keys: Sequence[str] = ()
) -> Made:
    # Between an upgrade and its migration, the trail is not yet as this version writes it.
    current = _check_source(programme, root) == schema.revisions()[-1]
    folder = BackupFolder(root, Encryption(public_keys))
    with folder.writing():
        _check_same_installation(programme, folder)
        if current:
            seal(programme, seconds=1)  # so that it has a head
        made = _make(programme, folder, recheck)
    if current and not made.lost:
        with programme.database.write() as db:
            record(db, "command_line", "backup_made", objects=made.manifest.objects)
    return made


def _check_source(programme: Programme, root: Path) -> str:
    if root.resolve().is_relative_to(programme.settings.data):
        raise Problem("Keep the backup outside RIMSCREEN_DATA, on another disk if you can.")
    revision = schema.revision_of(programme.database)
    with programme.database.read() as db:
        # A scheduled job that lacks its settings must not seem to work.
        if revision is None or not db.scalar(sa.select(User.id).limit(1)):
            raise Problem("This installation is empty. Check RIMSCREEN_DATA or RIMSCREEN_DATABASE_URL.")
    return revision


def _check_same_installation(programme: Programme, folder: BackupFolder) -> None:
    if (earlier := folder.manifest()) and (mark := earlier.last_event):
        with programme.database.read() as db:
            if db.scalar(sa.select(Event.created_at).filter_by(id=mark.id)) != mark.created_at:
                raise Conflict(f"{folder.root} holds work that this installation lacks. Give a new folder.")


def _make(programme: Programme, folder: BackupFolder, recheck: bool) -> Made:
    copied = 0
    for _ in range(MOST_PASSES):
        with closing(Inventory()) as inventory:
            one = Pass(programme, folder, inventory, recheck)
            manifest = one.run()
            copied += one.copied
            if not one.overtaken:
                folder.finish(manifest)
                return Made(manifest, copied, one.prune(), one.lost)
    raise Conflict("Patients were being erased all through the backup. Run it again.")


class Pass:
    """One snapshot, with its objects. The next pass uses whatever this one copied."""

    def __init__(
        self, programme: Programme, folder: BackupFolder, inventory: Inventory, recheck: bool
    ) -> None:
        self.database, self.objects = programme.database, programme.objects
        self.folder, self.inventory, self.recheck = folder, inventory, recheck
        self.made_at = now()
        self.files = Path(tempfile.mkdtemp(prefix=f"{self.made_at:%Y%m%dT%H%M%SZ}-", dir=folder.snapshots))
        self.copied = 0
        self.lost: list[str] = []
        self.overtaken = False  # by an erasure: the snapshot has the patient, but the store has not

    def run(self) -> BackupManifest:
        trail = [self.folder.add(key, self.objects.chunks(key))[0] for key in self.objects.keys(AUDIT)]
        with rows.snapshot_of(self.database) as snapshot:
            revision = schema.revision_at(snapshot)
            latest = sa.select(Event.id, Event.created_at).order_by(Event.id.desc()).limit(1)
            last_event = snapshot.execute(latest).mappings().first()
            self.inventory.add_uploads(snapshot)
            tables = counting(rows.tables_at(snapshot), "Tables")
            files = TableFiles(self.files, self.folder.encryption)
            counts = {table.name: rows.dump(snapshot, table, files) for table in tables}
        objects = size = 0
        with open(self.files / CATALOGUE, "x", opener=private) as catalogue:
            for entry in chain(trail, self._copy_objects()):
                catalogue.write(entry.model_dump_json() + "\n")
                self.inventory.keep(entry)
                objects, size = objects + 1, size + entry.size
        return BackupManifest(
            format=ENCRYPTED_FORMAT if self.folder.encryption.public_keys else PLAIN_FORMAT,
            rimscreen=version("rimscreen"),
            revision=str(revision),
            made_at=self.made_at,
            last_event=EventMark(**last_event) if last_event else None,
            snapshot=self.files.name,
            files={path.name: digest_of(path) for path in sorted(self.files.iterdir())},
            rows=counts,
            objects=objects,
            bytes=size,
        )

    def prune(self) -> int:
        """Erased patients leave the backup here."""
        for path in list(self.folder.snapshots.iterdir()):
            if path.is_file():
                path.unlink()
            elif path != self.files:
                shutil.rmtree(path)
        removed = 0
        for path in self.folder.objects.glob("*/*"):
            if not self.inventory.keeps(path.name):
                path.unlink()
                removed += 1
        return removed

    def _copy_objects(self) -> Iterator[StoredObject]:
        self.inventory.add_keys(key for key in self.objects.keys("") if not key.startswith(NOT_LISTED))
        for earlier in sorted(self.folder.snapshots.iterdir()):
            self.inventory.add_earlier(entries_so_far(earlier))
        total = self.inventory.settle()
        for wanted, entry in counting(in_threads(self._fetch, self.inventory.wanted()), "Objects", total):
            if entry:
                self.copied += entry is not wanted.earlier
                yield entry
            elif wanted.required:
                with self.database.engine.connect() as live:
                    if is_required(live, wanted.required.sha256):
                        self.lost.append(wanted.key)
                    else:
                        self.overtaken = True
                yield wanted.required  # listed all the same, so that no restore passes over it

    def _fetch(self, wanted: Wanted) -> tuple[Wanted, StoredObject | None]:
        if wanted.earlier and not self.folder.fault_in(wanted.earlier, by_size_alone=not self.recheck):
            return wanted, wanted.earlier
        try:
            entry, digest = self.folder.add(wanted.key, self.objects.chunks(wanted.key))
        except NotFound:
            return wanted, None
        spoilt = wanted.upload and wanted.key == original_key(wanted.upload) and digest != wanted.upload
        return wanted, None if spoilt else entry
