"""What `watch` keeps on the camera's computer: a copy of each file until the server has it, and digests.

So a camera may delete a file, or use its name again, while the server is away.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

TABLES = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS seen (name TEXT PRIMARY KEY, version TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS taken (key TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS waiting (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, day TEXT, size INTEGER, data BLOB
    );
"""


@dataclass(frozen=True)
class Outgoing:
    name: str
    day: str | None = None  # on which it was written, as YYYY-MM-DD
    size: int | None = None
    data: bytes | None = None  # none if it is too large, or cannot be opened


def digest(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


class FileOutbox:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._transaction() as db:
            db.executescript(TABLES)
            self._seen: dict[str, str] = dict(db.execute("SELECT name, version FROM seen"))

    def has_seen(self, name: str, version: str) -> bool:
        return self._seen.get(digest(name)) == version

    def add(self, file: Outgoing, key: str, version: str | None) -> None:
        """It waits to be sent, unless one with that key was added before."""
        with self._transaction() as db:
            if db.execute("INSERT OR IGNORE INTO taken VALUES (?)", [digest(key)]).rowcount:
                values = [file.name, file.day, file.size, file.data]
                db.execute("INSERT INTO waiting (name, day, size, data) VALUES (?, ?, ?, ?)", values)
            if version:
                db.execute("INSERT OR REPLACE INTO seen VALUES (?, ?)", [digest(file.name), version])
        if version:
            self._seen[digest(file.name)] = version

    def first_after(self, number: int) -> tuple[int, Outgoing] | None:
        with self._transaction() as db:
            query = "SELECT id, name, day, size, data FROM waiting WHERE id > ? ORDER BY id LIMIT 1"
            row = db.execute(query, [number]).fetchone()
        return (row[0], Outgoing(*row[1:])) if row else None

    def remove(self, number: int) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM waiting WHERE id = ?", [number])

    def bytes_waiting(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT total(length(data)) FROM waiting").fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            db.execute("PRAGMA secure_delete = ON")  # or a sent photograph would stay in the file
            yield db
