from typing import Any

import sqlalchemy as sa


def finds(query: sa.Select[Any]) -> sa.ColumnElement[bool]:
    """EXISTS, looked up for each row. PostgreSQL may answer a plain one by reading a whole table."""
    one = query.with_only_columns(sa.literal_column("1", sa.Integer), maintain_column_froms=True).limit(1)
    return one.scalar_subquery().is_not(None)
