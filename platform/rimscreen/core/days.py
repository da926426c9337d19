from datetime import UTC, date, datetime, time

import sqlalchemy as sa

from rimscreen.core.formats import day
from rimscreen.core.problems import Problem


def check_order(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise Problem(f"The first date, {day(first)}, is after the last, {day(last)}.")


def between(
    moment: sa.SQLColumnExpression[datetime], first: date | None, last: date | None
) -> sa.ColumnElement[bool]:
    """From the start of one day to the end of another, in UTC. Either may be left open."""
    check_order(first, last)
    return sa.and_(
        moment >= datetime.combine(first, time.min, UTC) if first else sa.true(),
        moment <= datetime.combine(last, time.max, UTC) if last else sa.true(),
    )
