"""The migrations that make the tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

import rimscreen_migrations
from rimscreen.core.database import Database, Table
from rimscreen.core.problems import Problem

VERSION_TABLE = "alembic_version"


def alembic_config(database: Database) -> Config:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", "rimscreen_migrations:")
    return config


@cache
def _scripts() -> ScriptDirectory:
    return ScriptDirectory(Path(rimscreen_migrations.__file__).parent)


@cache
def revisions() -> tuple[str, ...]:
    """Oldest first."""
    return tuple(script.revision for script in _scripts().walk_revisions())[::-1]


def revision_of(database: Database) -> str | None:
    database.check()
    with database.engine.connect() as connection:
        return revision_at(connection)


def revision_at(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def migrate(database: Database) -> None:
    _check_known(revision_of(database))
    command.upgrade(alembic_config(database), "head")


def require_current(database: Database) -> None:
    """Sets up an empty database. One with data in it is migrated only when someone asks."""
    if revision_of(database) is None:
        migrate(database)
    check_current(database)


def check_current(database: Database) -> None:
    revision = revision_of(database)
    _check_known(revision)
    if revision != revisions()[-1]:
        raise Problem("The database is from an older version of Rimscreen. Run `rimscreen migrate`.")


def _check_known(revision: str | None) -> None:
    if revision and revision not in revisions():
        raise Problem("The database is from a newer Rimscreen, and `rimscreen migrate` cannot take it back.")


@contextmanager
def changing(database: Database) -> Iterator[sa.Connection]:
    """A transaction that may make and drop tables. On SQLite it does not check foreign keys."""
    try:
        with database.writer.connect() as connection:
            embedded = connection.dialect.name == "sqlite"
            if embedded:
                # SQLite alters a table by copying and dropping it, which foreign keys would forbid.
                connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            with connection.begin():
                if not embedded:
                    lift_time_limits(connection)
                    # Processes that start together migrate in turn, as they do on SQLite.
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(1)))
                yield connection
    finally:
        database.engine.dispose()  # no later caller may get the connection without foreign keys


def lift_time_limits(connection: sa.Connection) -> None:
    """For one PostgreSQL transaction that goes through whole tables."""
    for limit in ("statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"):
        connection.exec_driver_sql(f"SET LOCAL {limit} = 0")


def upgrade(connection: sa.Connection, to: str) -> None:
    """Migrates as a part of the caller's transaction, which comes from `changing`."""
    context = MigrationContext.configure(connection, opts={"target_metadata": Table.metadata})
    steps = _scripts().iterate_revisions(to, context.get_current_revision())
    with Operations.context(context):
        for script in reversed(list(steps)):
            script.module.upgrade()
    context.stamp(_scripts(), to)
