"""Choosing the programme's time zone."""

from functools import cache
from zoneinfo import available_timezones

from pydantic import Field, field_validator
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.entry import Entry
from rimscreen.core.stale import Facts, require_unchanged


@cache
def names() -> list[str]:
    """Those of places. `Etc/GMT+5` is five hours behind, and `EST` has no summer time."""
    places = (name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
    return [zone.DEFAULT, *sorted(places)]


class NewZone(Entry):
    time_zone: str = Field(description="Its IANA name, such as `Europe/London`, or `UTC`.")

    @field_validator("time_zone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in names():
            raise ValueError("There is no such zone. Name a region and a city, as in Europe/London")
        return name


def facts(db: Session) -> Facts:
    return {"the time zone": zone.chosen(db) or zone.DEFAULT}


def set_zone(db: Session, user: User, new: NewZone, seen: Facts | None = None) -> None:
    require_unchanged(seen, facts(db))
    if new.time_zone != zone.chosen(db):
        db.add(zone.ZoneSetting(name=new.time_zone))
        record(db, user, "zone_set", time_zone=new.time_zone)
