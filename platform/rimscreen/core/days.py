from datetime import date, datetime

import sqlalchemy as sa

from rimscreen.core import zone
from rimscreen.core.formats import day
from rimscreen.core.problems import Problem


def check_order(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise Problem(f"The first date, {day(first)}, is after the last, {day(last)}.")


def between(
    moment: sa.SQLColumnExpression[datetime], first: date | None, last: date | None
) -> sa.ColumnElement[bool]:
    """From the start of one day to the end of another. Either may be left open."""
    check_order(first, last)
    return sa.and_(
        moment >= zone.start_of(first) if first else sa.true(),
        moment <= zone.end_of(last) if last else sa.true(),
    )
