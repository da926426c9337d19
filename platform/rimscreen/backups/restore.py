"""Restoring into an empty installation. The rows come last, in one transaction, so it is whole or empty."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.backups import rows
from rimscreen.backups.folder import (
    AUDIT,
    CATALOGUE,
    ENCRYPTED_FORMAT,
    BackupFolder,
    BackupManifest,
    StoredObject,
    TableFiles,
    digest_of,
    entries_in,
)
from rimscreen.backups.threads import in_threads
from rimscreen.core import schema
from rimscreen.core.problems import Conflict, Problem
from rimscreen.core.programme import Programme
from rimscreen.deliveries import destinations
from rimscreen.tables import metadata
from rimscreen.trail.heads import HEAD
from rimscreen_models.progress import counting


def check_files(folder: BackupFolder, manifest: BackupManifest) -> None:
    if manifest.revision not in schema.revisions():
        raise Problem("The backup is from a newer version of Rimscreen. Install that version.")
    for name in (CATALOGUE, *map(rows.file_name, manifest.rows)):
        path = folder.snapshots / manifest.snapshot / name
        if not path.is_file() or digest_of(path) != manifest.files.get(name):
            raise Problem(f"{path} is {'damaged' if path.is_file() else 'missing'}.")


def check_key(folder: BackupFolder, manifest: BackupManifest, *, needed: bool) -> None:
    """The hashes are of the files as they lie, so those can be checked with no key."""
    encrypted, given = manifest.format == ENCRYPTED_FORMAT, bool(folder.encryption.identities)
    if given and not encrypted:
        raise Problem("The backup is not encrypted, so it takes no --key.")
    if encrypted and needed and not given:
        raise Problem("The backup is encrypted. Give the file with its secret key, as --key FILE.")
    if given:
        with _table_files(folder, manifest).open(rows.file_name(User.__tablename__)):
            pass


def faulty_objects(folder: BackupFolder, manifest: BackupManifest) -> Iterator[tuple[StoredObject, str]]:
    checked = in_threads(lambda entry: (entry, folder.fault_in(entry)), _entries(folder, manifest))
    for entry, fault in counting(checked, "Checking", manifest.objects):
        if fault:
            yield entry, fault


def check_empty(programme: Programme, folder: BackupFolder, manifest: BackupManifest) -> None:
    programme.database.check()
    with programme.database.engine.connect() as connection:
        _check_no_rows(connection)
    programme.objects.prepare()
    # It may hold what an earlier try stored, or the head of an empty trail.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE ours (key PRIMARY KEY) WITHOUT ROWID")
        scratch.executemany("INSERT INTO ours VALUES (?)", ([one.key] for one in _entries(folder, manifest)))
        for key in programme.objects.keys():  # noqa: SIM118
            if key != HEAD and not scratch.execute("SELECT 1 FROM ours WHERE key = ?", [key]).fetchone():
                raise Conflict(f"The object store is not empty: it holds {key}, which is not in the backup.")


def restore(
    programme: Programme, folder: BackupFolder, manifest: BackupManifest, left_out: set[str]
) -> list[str]:
    """Call the four checks first. Returns the names of the destinations that it has paused."""

    def put(entry: StoredObject) -> None:
        with folder.encryption.reading(folder.path_of(entry.sha256)) as file:
            programme.objects.put(entry.key, file)

    last: list[StoredObject] = []

    def first() -> Iterator[StoredObject]:
        for entry in counting(_entries(folder, manifest), "Objects", manifest.objects):
            if entry.key in left_out:
                continue
            if entry.key.startswith(f"{AUDIT}/"):
                last.append(entry)
            else:
                yield entry

    for _ in in_threads(put, first()):
        pass
    with schema.changing(programme.database) as connection:
        _check_no_rows(connection)
        rows.drop_tables(connection)
        schema.upgrade(connection, manifest.revision)
        tables = rows.tables_at(connection)
        if lacking := {table.name for table in tables} - set(manifest.rows):
            raise Problem(f"The backup lacks the table {min(lacking)}.")
        with rows.loading(connection, tables):
            for table in counting(tables, "Tables"):
                rows.load(connection, table, _table_files(folder, manifest))
        schema.upgrade(connection, schema.revisions()[-1])
        with Session(connection) as db:
            details = {"made_at": manifest.made_at.isoformat(), "objects_left_out": len(left_out)}
            record(db, "command_line", "backup_restored", None, **details)
            # This may be a drill, and a result that waited then may have been amended since.
            paused = {one.id: one.name for one in destinations.all_destinations(db) if not one.paused}
            for number in paused:
                destinations.set_paused(db, "command_line", number, True)
            db.flush()
        for entry in last:
            put(entry)
    return list(paused.values())


def _check_no_rows(connection: sa.Connection) -> None:
    """All work is some user's, so an installation that has no user is empty."""
    names = set(sa.inspect(connection).get_table_names())
    if foreign := names - {*metadata.tables, schema.VERSION_TABLE}:
        raise Conflict(f"The database is not empty: it has a table {min(foreign)}.")
    if User.__tablename__ in names and connection.scalar(sa.select(User.id).limit(1)):
        raise Conflict("This installation is not empty. Restore into a new database and object store.")


def _table_files(folder: BackupFolder, manifest: BackupManifest) -> TableFiles:
    return TableFiles(folder.snapshots / manifest.snapshot, folder.encryption)


def _entries(folder: BackupFolder, manifest: BackupManifest) -> Iterator[StoredObject]:
    return entries_in(folder.snapshots / manifest.snapshot)
