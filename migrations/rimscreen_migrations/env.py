from typing import Literal

import sqlalchemy as sa
from alembic import context

from rimscreen.core.database import Database
from rimscreen.core.schema import changing
from rimscreen.core.settings import load_settings
from rimscreen.tables import metadata


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """Plain types, so that a migration does not change when our own types do."""
    return f"sa.{item.impl_instance!r}" if kind == "type" and isinstance(item, sa.TypeDecorator) else False


database: Database = context.config.attributes.get("database") or Database(load_settings())
with changing(database) as connection:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, render_item=render_item)
    context.run_migrations()
