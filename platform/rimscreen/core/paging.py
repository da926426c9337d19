"""Lists are paged by id, which stays fast however long they grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.core.database import MAX_ID, Row


class Paging(BaseModel):
    after: int | None = Field(None, ge=0, le=MAX_ID, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=1000)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: Sequence[Row]
    next: int | None


def page_of(db: Session, query: sa.Select[Row], paging: Paging, *, newest_first: bool) -> Page[Row]:
    key = query.column_descriptions[0]["entity"].id
    if paging.after is not None:
        query = query.where(key < paging.after if newest_first else key > paging.after)
    found = db.scalars(query.order_by(key.desc() if newest_first else key).limit(paging.limit + 1)).all()
    rows = found[: paging.limit]
    return Page(rows, rows[-1].id if len(found) > len(rows) else None)
