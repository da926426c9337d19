"""Which objects a backup needs. There may be millions, so they are listed in a scratch database."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from rimscreen.backups.folder import StoredObject
from rimscreen.core.keys import digest_in, original_key
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Photograph

NEVER_CHANGED = ("models/", "originals/", "pictures/", "reports/")  # their keys hold digests
# The uploads whose originals must be in the store.
REQUIRED = (
    sa.select(Photograph.sha256, Photograph.size).where(~Photograph.erased),
    sa.select(Line.sha256, sa.literal(0)).where(Line.held.is_not(None), Line.sha256.is_not(None)),
)
# These stay if the store has them. One is a held file that was discarded, which can be undone.
KEPT = sa.select(Line.sha256).where(Line.sha256.is_not(None))


class Wanted(NamedTuple):
    key: str
    upload: str | None  # the digest of the photograph that it is, or was made from
    required: StoredObject | None  # what an original must be
    earlier: StoredObject | None  # the copy that an earlier run made


class Inventory:
    def __init__(self) -> None:
        self.scratch = sqlite3.connect("")
        self.scratch.executescript("""
            CREATE TABLE uploads (sha256 PRIMARY KEY, required_size) WITHOUT ROWID;
            CREATE TABLE wanted (key PRIMARY KEY, upload, sha256, size) WITHOUT ROWID;
            CREATE TABLE files (sha256 PRIMARY KEY) WITHOUT ROWID;
        """)

    def close(self) -> None:
        self.scratch.close()

    def add_uploads(self, snapshot: sa.Connection) -> None:
        for query in (*REQUIRED, KEPT.add_columns(sa.null())):
            rows = snapshot.execute(query.execution_options(yield_per=2000))
            self.scratch.executemany("INSERT OR IGNORE INTO uploads VALUES (?, ?)", map(tuple, rows))
        required = self.scratch.execute("SELECT sha256 FROM uploads WHERE required_size IS NOT NULL")
        self.add_keys(original_key(sha256) for (sha256,) in required)

    def add_keys(self, keys: Iterable[str]) -> None:
        rows = ((key, digest_in(key)) for key in keys)
        self.scratch.executemany("INSERT OR IGNORE INTO wanted (key, upload) VALUES (?, ?)", rows)

    def add_earlier(self, entries: Iterable[StoredObject]) -> None:
        """An earlier copy of what never changes serves, even if the store has since lost it."""
        lasting = (one for one in entries if one.key.startswith(NEVER_CHANGED))
        rows = ((one.key, digest_in(one.key), one.sha256, one.size) for one in lasting)
        self.scratch.executemany("INSERT OR REPLACE INTO wanted VALUES (?, ?, ?, ?)", rows)

    def settle(self) -> int:
        """Leaves out what was uploaded after the snapshot, or erased before it, and counts the rest."""
        self.scratch.execute(
            "DELETE FROM wanted WHERE upload IS NOT NULL AND upload NOT IN (SELECT sha256 FROM uploads)"
        )
        return int(self.scratch.execute("SELECT count(*) FROM wanted").fetchone()[0])

    def wanted(self) -> Iterator[Wanted]:
        for key, upload, required_size, sha256, size in self.scratch.execute(
            "SELECT key, upload, required_size, wanted.sha256, size"
            " FROM wanted LEFT JOIN uploads ON uploads.sha256 = upload ORDER BY key"
        ):
            required = None
            if required_size is not None and key == original_key(upload):
                required = StoredObject(key=key, sha256=upload, size=required_size)
            yield Wanted(key, upload, required, sha256 and StoredObject(key=key, sha256=sha256, size=size))

    def keep(self, entry: StoredObject) -> None:
        self.scratch.execute("INSERT OR IGNORE INTO files VALUES (?)", [entry.sha256])

    def keeps(self, sha256: str) -> bool:
        return bool(self.scratch.execute("SELECT 1 FROM files WHERE sha256 = ?", [sha256]).fetchone())


def is_required(live: sa.Connection, sha256: str) -> bool:
    return any(live.execute(query.where(query.selected_columns[0] == sha256)).first() for query in REQUIRED)
