"""Whole columns from the database, as arrays.

A million rows take seconds to fetch one by one. Here the database packs each column of numbers into
one value, and groups by the columns of words and truths, so that a query gives a handful of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from rimscreen.core import zone

Array = NDArray[Any]
NONE = -1  # in place of a number that is null, and of a row that is not there
DAY, QUARTER = 86400, 900


@dataclass(frozen=True)
class Frame:
    """Rows in no particular order. A column of words holds indices into its `labels`."""

    columns: dict[str, Array]
    labels: dict[str, list[Any]]

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Array) -> "Frame":
        return Frame({name: column[rows] for name, column in self.columns.items()}, self.labels)

    def coded(self, name: str, words: Sequence[object]) -> Array:
        """Each row's place among the words, or `NONE`."""
        places = [words.index(label) if label in words else NONE for label in self.labels[name]]
        return np.array(places, np.int8)[self[name]]

    def among(self, name: str, *words: object) -> Array:
        return np.asarray(self.coded(name, words) != NONE)


def fetch(db: Session, source: sa.Select[Any], **columns: Any) -> Frame:
    """`source` gives the joins and conditions."""
    numbers = [name for name, one in columns.items() if isinstance(one.type, sa.Integer | sa.Float)]
    words = [name for name in columns if name not in numbers]
    rows = source.with_only_columns(*(one.label(name) for name, one in columns.items())).subquery()
    binary = _is_postgres(db)
    if binary:
        # Its default would spill these joins to disk.
        db.execute(sa.text("SET LOCAL work_mem = '64MB'"))
    keys = [rows.c[name] for name in words]
    packed = [_packed(rows.c[name], binary).label(f"all_{name}") for name in numbers]
    query = sa.select(sa.func.count().label("size"), *keys, *packed).select_from(rows).group_by(*keys)
    groups = [group for group in db.execute(query).mappings() if group["size"]]

    frame, sizes = Frame({}, {}), [group["size"] for group in groups]
    for name in numbers:
        kind = "f8" if isinstance(columns[name].type, sa.Float) else "i4"
        parts = [group[f"all_{name}"] for group in groups]
        frame.columns[name] = (
            np.frombuffer(b"".join(parts), f">{kind}").astype(kind)
            if binary
            else np.fromstring(",".join(parts), kind, sep=",")
        )
    for name in words:
        if isinstance(columns[name].type, sa.Boolean):
            frame.columns[name] = np.repeat(np.array([bool(group[name]) for group in groups], bool), sizes)
        else:
            frame.labels[name] = sorted({group[name] for group in groups}, key=str)
            places = {label: place for place, label in enumerate(frame.labels[name])}
            frame.columns[name] = np.repeat(np.array([places[one[name]] for one in groups], "i4"), sizes)
    return frame


def days(db: Session, moment: Any) -> sa.ColumnElement[float]:
    """Since 1970, for a date or a moment."""
    if _is_postgres(db):
        return sa.func.date_part("epoch", moment, type_=sa.Double).op("/")(DAY)
    return sa.func.julianday(moment, type_=sa.Double) - 2440587.5


def local_days(moments: Array) -> Array:
    """The day on which each moment falls in the programme's zone. Both are as `days` gives them."""
    # Days begin, and clocks change, only on a quarter of an hour. A little is added for rounding.
    quarters, rows = np.unique((moments * DAY + 1e-4) // QUARTER, return_inverse=True)
    found = [zone.day_of(datetime.fromtimestamp(one * QUARTER, UTC)) for one in quarters.tolist()]
    return np.array(found, "M8[D]").astype(float)[rows]


def spanning(column: Any, ids: Array) -> sa.ColumnElement[bool]:
    """Takes in these ids, and others between them. It is quicker to drop those here than to join."""
    return sa.between(column, int(ids.min()), int(ids.max())) if len(ids) else sa.false()


def places(ids: Array, wanted: Array) -> Array:
    """The row that has each wanted id, or `NONE`. Of rows that share an id, the last."""
    table = np.full(max(ids.max(initial=0), wanted.max(initial=0)) + 2, NONE, "i4")
    np.maximum.at(table, ids, np.arange(len(ids), dtype="i4"))
    return table[wanted]


def pick(column: Array, rows: Array, otherwise: object = NONE) -> Array:
    """The column's value at each row, where a row may be `NONE`."""
    return np.concatenate([column, np.full((1, *column.shape[1:]), otherwise, column.dtype)])[rows]


def _is_postgres(db: Session) -> bool:
    return db.get_bind().dialect.name == "postgresql"


def _packed(column: sa.ColumnElement[Any], binary: bool) -> sa.ColumnElement[Any]:
    value = sa.func.coalesce(column, sa.literal_column(str(NONE)))
    if not binary:
        return sa.func.group_concat(value)
    send = sa.func.float8send if isinstance(column.type, sa.Float) else sa.func.int4send
    return sa.func.string_agg(send(value), sa.literal_column("''::bytea"))
