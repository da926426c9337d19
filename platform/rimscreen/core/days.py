from datetime import UTC, date, datetime, time

import sqlalchemy as sa

from rimscreen.core.problems import Problem


def between(
    moment: sa.SQLColumnExpression[datetime], first: date | None, last: date | None
) -> sa.ColumnElement[bool]:
    """From the start of one day to the end of another, in UTC. Either may be left open."""
    if first and last and first > last:
        raise Problem("The first date is after the last.")
    return sa.and_(
        moment >= datetime.combine(first, time.min, UTC) if first else sa.true(),
        moment <= datetime.combine(last, time.max, UTC) if last else sa.true(),
    )
