"""Taking rows off a list when nothing more can be done, and putting them back."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import MAX_ID, now
from rimscreen.core.entry import Entry
from rimscreen.core.lookups import finds
from rimscreen.core.problems import Conflict
from rimscreen.follow_up.lists import get_list
from rimscreen.follow_up.queries import Rows
from rimscreen.records.tables.follow_up import Dismissal, Excuse


class Ticked(Entry):
    ids: list[Annotated[int, Field(ge=1, le=MAX_ID)]] = Field(min_length=1, max_length=1000)


class Dismissed(Ticked):
    reason: Excuse


def rows_of(db: Session, user: User, name: str, *, dismissed: bool = False) -> Rows:
    """The rows that are on a list, or else those that were taken off it."""
    the_list = get_list(user, name)
    rows = the_list.rows(db, user)
    if not the_list.dismissible:
        return rows.where(sa.false()) if dismissed else rows
    taken_off = finds(
        sa.select(Dismissal.id).where(_in_force(name), Dismissal.row_id == rows.selected_columns.id)
    )
    return rows.where(taken_off if dismissed else ~taken_off)


def dismiss(db: Session, user: User, name: str, asked: Dismissed) -> None:
    named = _named(db, user, name, asked.ids, dismissed=False)
    db.add_all(
        Dismissal(author_id=user.id, list_name=name, row_id=one, reason=asked.reason)
        for one in set(asked.ids)
    )
    record(db, user, "row_dismissed", None, list=name, reason=asked.reason, **named)


def restore(db: Session, user: User, name: str, asked: Ticked) -> None:
    named = _named(db, user, name, asked.ids, dismissed=True)
    theirs = sa.update(Dismissal).where(_in_force(name), Dismissal.row_id.in_(asked.ids))
    db.execute(theirs.values(ended_at=now()))
    record(db, user, "row_restored", None, list=name, **named)


def reasons(db: Session, name: str, row_ids: list[int]) -> dict[int, tuple[Excuse, str]]:
    """Why each row was dismissed, and by whom."""
    found = sa.select(Dismissal.row_id, Dismissal.reason, User.name).join(User)
    rows = db.execute(found.where(_in_force(name), Dismissal.row_id.in_(row_ids)))
    return {row_id: (reason, author) for row_id, reason, author in rows}


def _in_force(name: str) -> sa.ColumnElement[bool]:
    return (Dismissal.list_name == name) & Dismissal.ended_at.is_(None)


def _named(db: Session, user: User, name: str, ids: list[int], *, dismissed: bool) -> dict[str, list[int]]:
    """The rows, as an event names them. All or none are changed."""
    rows = rows_of(db, user, name, dismissed=dismissed)
    found = db.execute(rows.where(rows.selected_columns.id.in_(ids))).all()
    if {row.id for row in found} != set(ids):
        raise Conflict("The list has changed, so nothing was done. Look at it again.")
    return get_list(user, name).named(found)
