"""Copies rows between a database and files. It reads the tables' shape from the database itself."""

import gzip
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from rimscreen.backups.folder import TableFiles
from rimscreen.core import schema
from rimscreen.core.database import Database
from rimscreen.core.problems import Problem

ROWS_AT_ONCE = 2000
READERS: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    bytes: bytes.fromhex,
}


@contextmanager
def snapshot_of(database: Database) -> Iterator[sa.Connection]:
    """The database as it is at one moment, however long it takes to read."""
    if database.engine.dialect.name == "postgresql":
        with database.engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
            schema.lift_time_limits(connection)
            yield connection
        return
    # A reader shuts out SQLite's writers, so we hold it only to copy its pages. One step, because a copy in
    # several starts again at every write. A database with no name is a private file that goes when we do.
    with closing(sqlite3.connect("")) as copy:
        with closing(database.engine.raw_connection()) as source:
            source.backup(copy)
        with sa.create_engine("sqlite://", creator=lambda: copy).connect() as connection:
            yield connection


def tables_at(connection: sa.Connection) -> list[sa.Table]:
    found = sa.MetaData()
    found.reflect(connection)
    return [table for name, table in sorted(found.tables.items()) if name != schema.VERSION_TABLE]


def drop_tables(connection: sa.Connection) -> None:
    """With their triggers' functions, so that the migrations can start from nothing."""
    if connection.dialect.name == "postgresql":
        used = sa.text(
            "SELECT DISTINCT tgfoid::regprocedure::text FROM pg_trigger"
            " JOIN pg_class ON pg_class.oid = tgrelid"
            " WHERE NOT tgisinternal AND relnamespace = current_schema()::regnamespace"
        )
        for function in connection.scalars(used).all():
            connection.exec_driver_sql(f"DROP FUNCTION {function} CASCADE")
    found = sa.MetaData()
    found.reflect(connection)
    found.drop_all(connection)


def file_name(table: str) -> str:
    return f"{table}.jsonl.gz"


def dump(connection: sa.Connection, table: sa.Table, files: TableFiles) -> int:
    # JSON goes as its exact text, which is quicker and keeps whatever was hashed.
    columns = [sa.cast(one, sa.Text) if isinstance(one.type, sa.JSON) else one for one in table.columns]
    query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=ROWS_AT_ONCE)
    count = 0
    with files.create(file_name(table.name)) as raw, gzip.open(raw, "wb", 1) as file:
        file.write(to_json([column.name for column in table.columns]) + b"\n")
        for rows in connection.execute(query).partitions():
            file.write(b"".join(to_json(tuple(row), bytes_mode="hex") + b"\n" for row in rows))
            count += len(rows)
    return count


@contextmanager
def loading(connection: sa.Connection, tables: list[sa.Table]) -> Iterator[None]:
    """Rows may come in any order, and are checked against each other at the end."""
    if connection.dialect.name == "sqlite":
        yield
        if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise Problem(f"In the backup, row {broken[1]} of {broken[0]} refers to a row that is missing.")
        return
    references = [reference for table in tables for reference in table.foreign_key_constraints]
    for reference in references:
        connection.execute(sa.schema.DropConstraint(reference))
    yield
    for reference in references:
        connection.execute(sa.schema.AddConstraint(reference))
    for table in tables:
        if (column := table.autoincrement_column) is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
            connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
        connection.exec_driver_sql(f'ANALYZE "{table.name}"')


def load(connection: sa.Connection, table: sa.Table, files: TableFiles) -> None:
    """Replaces any rows that the migrations made."""
    if connection.scalar(sa.select(sa.exists().select_from(table))):
        connection.execute(table.delete())
    with files.open(file_name(table.name)) as raw, gzip.open(raw) as file:
        names = json.loads(file.readline())
        types = {name: table.columns[name].type for name in names}
        readers = {
            name: READERS[one.python_type] for name, one in types.items() if one.python_type in READERS
        }
        # With no type, JSON's text is stored as it is.
        columns = [sa.column(name, None if isinstance(one, sa.JSON) else one) for name, one in types.items()]
        insert = sa.table(table.name, *columns).insert()

        def read(line: bytes) -> dict[str, Any]:
            row = dict(zip(names, from_json(line), strict=True))
            return row | {
                name: reader(row[name]) for name, reader in readers.items() if row[name] is not None
            }

        while rows := [read(line) for line in islice(file, ROWS_AT_ONCE)]:
            connection.execute(insert, rows)
