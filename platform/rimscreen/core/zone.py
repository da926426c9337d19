"""The programme's one time zone. Moments are stored in UTC; days, and all that people read, are in this zone.

Each process keeps a copy, which `follow` renews before every request, sweep and worker's turn.
"""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, Session

from rimscreen.core.database import Table, now

DEFAULT = "UTC"

_current = ZoneInfo(DEFAULT)


class ZoneSetting(Table):
    """The latest row holds."""

    __tablename__ = "zone_settings"

    name: Mapped[str]  # such as Europe/London


def chosen(db: Session) -> str | None:
    return db.scalar(sa.select(ZoneSetting.name).order_by(ZoneSetting.id.desc()).limit(1))


def follow(db: Session) -> None:
    global _current
    _current = ZoneInfo(chosen(db) or DEFAULT)


def current() -> ZoneInfo:
    return _current


def local(moment: datetime) -> datetime:
    return moment.astimezone(_current)


def day_of(moment: datetime) -> date:
    return local(moment).date()


def today() -> date:
    return day_of(now())


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, _current)


def end_of(day: date) -> datetime:
    """Its last microsecond. Where the clocks go back at midnight, the last hour comes twice."""
    return datetime.combine(day, time.max, _current).replace(fold=1)
