from datetime import date, datetime

import sqlalchemy as sa

from rimscreen.core import zone
from rimscreen.core.formats import day
from rimscreen.core.problems import Problem

FIRST, LAST = date(1, 1, 2), date(9999, 12, 30)  # that lie wholly within the calendar in every zone


def check_order(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise Problem(f"The first date, {day(first)}, is after the last, {day(last)}.")


def between(
    moment: sa.SQLColumnExpression[datetime], first: date | None, last: date | None
) -> sa.ColumnElement[bool]:
    """From the start of one day to the end of another. Either may be left open."""
    check_order(first, last)
    return sa.and_(
        moment >= zone.start_of(max(first, FIRST)) if first else sa.true(),
        moment <= zone.end_of(min(last, LAST)) if last else sa.true(),
    )
