from typing import Literal

import sqlalchemy as sa
from alembic import context

from rimscreen.database import Database
from rimscreen.schema import metadata
from rimscreen.settings import load_settings


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """Plain types, so that a migration does not change when our own types do."""
    return f"sa.{item.impl_instance!r}" if kind == "type" and isinstance(item, sa.TypeDecorator) else False


database: Database = context.config.attributes.get("database") or Database(load_settings())
with database.writer.connect() as connection:
    embedded = connection.dialect.name == "sqlite"
    if embedded:
        # SQLite alters a table by copying and dropping it, which foreign keys would forbid.
        connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
    with connection.begin():
        if not embedded:
            # Processes that start together migrate in turn, as they do on SQLite.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(1)))
        context.configure(connection, target_metadata=metadata, render_as_batch=True, render_item=render_item)
        context.run_migrations()
database.engine.dispose()  # no later caller may get the connection without foreign keys
