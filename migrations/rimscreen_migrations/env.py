from typing import Literal

import sqlalchemy as sa
from alembic import context

from rimscreen.database import Database
from rimscreen.schema import changing, metadata
from rimscreen.settings import load_settings


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """Plain types, so that a migration does not change when our own types do."""
    return f"sa.{item.impl_instance!r}" if kind == "type" and isinstance(item, sa.TypeDecorator) else False


database: Database = context.config.attributes.get("database") or Database(load_settings())
with changing(database) as connection:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, render_item=render_item)
    context.run_migrations()
