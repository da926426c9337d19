"""Looking for what is left of an erased patient."""

import hashlib
from datetime import timedelta

import sqlalchemy as sa

from rimscreen.core.database import now
from rimscreen.records.tables.changes import Disposal
from rimscreen.settling.disposal import dispose
from rimscreen.tables import metadata


def digest(data):
    return hashlib.sha256(data).hexdigest()


def tables_with(clinic, *words):
    """The columns that hold any of the words, in any letter case."""
    with clinic.database.read() as db:
        return {
            f"{table.name}.{column}"
            for table in metadata.sorted_tables
            for row in db.execute(sa.select(table)).mappings()
            for column, value in row.items()
            if any(word.lower() in str(value).lower() for word in words)
        }


def stored(clinic, data):
    """The keys of this file, and of the pictures made from it."""
    return [key for key in clinic.programme.objects.keys("") if digest(data) in key]


def let_time_pass(clinic):
    """Until every disposal has been carried out and forgotten."""
    for _ in range(2):
        clinic.set(Disposal, due_at=now() - timedelta(seconds=1))
        dispose(clinic.programme)
    assert not clinic.rows(Disposal)
