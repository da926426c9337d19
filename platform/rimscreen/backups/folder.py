"""A backup's folder. docs/backups.md describes the format."""

import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated

from pydantic import BaseModel, Field, ValidationError

from rimscreen.backups.encryption import Encryption
from rimscreen.core.objects import CHUNK_BYTES, sync
from rimscreen.core.problems import Conflict, Problem

PLAIN_FORMAT, ENCRYPTED_FORMAT = 1, 2  # so that a version that cannot decrypt says so
PUBLIC_KEYS = "public-keys.txt"
MANIFEST, LOCK, CATALOGUE = "backup.json", "rimscreen-backup.lock", "objects.jsonl"
# The audit trail's head. It must never be ahead of the rows, so it is backed up first and restored last.
AUDIT = "audit"

# These become paths, so none may lead out of its folder.
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Key = Annotated[str, Field(pattern=r"^[^/.][^/]*(/[^/.][^/]*)*$")]


class StoredObject(BaseModel):
    """One object's line in the catalogue."""

    key: Key
    sha256: Digest
    size: int


class EventMark(BaseModel):
    """An audit event. Only the installation that made a backup, or one restored from it, has its last."""

    id: int
    created_at: datetime


class BackupManifest(BaseModel):
    format: int
    rimscreen: str
    revision: str
    made_at: datetime
    last_event: EventMark | None
    snapshot: FileName
    files: dict[FileName, Digest]
    rows: dict[FileName, int]
    objects: int
    bytes: int


@dataclass(frozen=True)
class TableFiles:
    """Those of one snapshot."""

    path: Path
    encryption: Encryption

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with open(self.path / name, "xb", opener=private) as raw, self.encryption.writing(raw) as file:
            yield file

    def open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return self.encryption.reading(self.path / name)


class BackupFolder:
    def __init__(self, root: Path, encryption: Encryption | None = None) -> None:
        self.encryption = encryption or Encryption()
        self.root, self.objects, self.snapshots = root, root / "objects", root / "snapshots"

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._errors():
            self.root.mkdir(parents=True, exist_ok=True)
            # We delete what a backup no longer needs, so the folder must be ours alone.
            if not (self.root / LOCK).exists() and {p.name for p in self.root.iterdir()} - {"lost+found"}:
                raise Conflict(f"{self.root} holds other files. Give a new folder, or an earlier backup's.")
            self.root.chmod(0o700)
            with open(self.root / LOCK, "a", opener=private) as lock:
                self._lock(lock, fcntl.LOCK_EX)
                for folder in (self.objects, self.snapshots):
                    folder.mkdir(0o700, exist_ok=True)
                self._hold_to_keys()
                yield

    def _hold_to_keys(self) -> None:
        """Earlier copies are used again, so a folder keeps the keys that it began with, or has none."""
        path, wanted = self.root / PUBLIC_KEYS, self.encryption.public_keys
        if any(self.snapshots.iterdir()) or any(self.objects.iterdir()):
            earlier = self.manifest()
            encrypted = path.exists() or (earlier and earlier.format == ENCRYPTED_FORMAT)
            has = path.read_text().split() if encrypted else []
            if has != wanted:
                how = f"is encrypted to {', '.join(has)}" if has else "is not encrypted"
                raise Conflict(f"The backup in {self.root} {how}. Keep to that, or give a new folder.")
        elif wanted:
            path.write_text("".join(f"{key}\n" for key in wanted))
            sync(path)
        else:
            path.unlink(missing_ok=True)

    @contextmanager
    def reading(self) -> Iterator[BackupManifest]:
        with self._errors():
            if not (self.root / LOCK).exists():
                raise Problem(f"There is no backup in {self.root}: it has no {LOCK}.")
            with (self.root / LOCK).open() as lock:
                self._lock(lock, fcntl.LOCK_SH)
                manifest = self.manifest()
                if manifest is None:
                    raise Problem(f"The backup in {self.root} was never finished: it has no {MANIFEST}.")
                yield manifest

    def manifest(self) -> BackupManifest | None:
        try:
            found = json.loads((self.root / MANIFEST).read_bytes())
            if found["format"] > ENCRYPTED_FORMAT:
                raise Problem("The backup is from a newer version of Rimscreen. Install that version.")
            return BackupManifest.model_validate(found)
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError):
            raise Problem(f"{self.root / MANIFEST} is damaged.") from None

    def finish(self, manifest: BackupManifest) -> None:
        """The one step that replaces the earlier backup with this one."""
        snapshot = self.snapshots / manifest.snapshot
        for path in (*self.objects.iterdir(), self.objects, *snapshot.iterdir(), snapshot, self.snapshots):
            sync(path)
        with self._partial() as file:
            file.write(manifest.model_dump_json(indent=2).encode())
            _flush(file)
            Path(file.name).replace(self.root / MANIFEST)
        sync(self.root)

    def path_of(self, sha256: str) -> Path:
        return self.objects / sha256[:2] / sha256

    def add(self, key: str, chunks: Iterable[bytes]) -> tuple[StoredObject, str]:
        """And the digest of its own bytes, which is not the entry's if they are encrypted."""
        digest = hashlib.sha256()
        with self._partial() as file:
            with self.encryption.writing(file) as plain:
                for chunk in chunks:
                    digest.update(chunk)
                    plain.write(chunk)
            _flush(file)  # a later run trusts a file that has its name and size
            stored = digest.hexdigest() if plain is file else digest_of(Path(file.name))
            entry = StoredObject(key=key, sha256=stored, size=file.tell())
            self.path_of(entry.sha256).parent.mkdir(0o700, exist_ok=True)
            Path(file.name).replace(self.path_of(entry.sha256))
        return entry, digest.hexdigest()

    def fault_in(self, entry: StoredObject, *, by_size_alone: bool = False) -> str | None:
        path = self.path_of(entry.sha256)
        try:
            sound = path.stat().st_size == entry.size and (by_size_alone or digest_of(path) == entry.sha256)
        except FileNotFoundError:
            return "missing"
        except OSError as error:
            return f"unreadable ({error.strerror})"
        return None if sound else "damaged"

    @contextmanager
    def _partial(self) -> Iterator[IO[bytes]]:
        with tempfile.NamedTemporaryFile(dir=self.snapshots, delete=False, buffering=CHUNK_BYTES) as file:
            try:
                yield file
            finally:
                Path(file.name).unlink(missing_ok=True)

    def _lock(self, file: IO[str], kind: int) -> None:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"Another backup or restore is using {self.root}.") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Problem(f"Cannot use {error.filename or self.root}: {error.strerror}.") from error


def entries_in(snapshot: Path) -> Iterator[StoredObject]:
    with (snapshot / CATALOGUE).open("rb") as lines:
        yield from map(StoredObject.model_validate_json, lines)


def entries_so_far(snapshot: Path) -> Iterator[StoredObject]:
    """As much of a catalogue as can be read, whether or not its run finished."""
    with suppress(FileNotFoundError, NotADirectoryError, ValidationError):
        yield from entries_in(snapshot)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
