"""Template filters."""

from collections.abc import Callable
from datetime import date, datetime

from rimscreen.core import zone


def ratio(value: float) -> str:
    return f"{value:.2f}"


def percent(value: float) -> str:
    """Never 0% or 100%, which would claim a certainty that no model has."""
    if value < 0.01:
        return "<1%"
    if value < 0.0995:  # most borderline eyes lie here, and whole percents would not tell them apart
        return f"{value:.1%}"
    return ">99%" if value > 0.99 else f"{value:.0%}"


def day(value: date) -> str:
    """With the month in words, so that it reads the same in every country."""
    if isinstance(value, datetime):
        value = zone.day_of(value)
    return f"{value.day} {value:%b %Y}"


def moment(value: datetime) -> str:
    """With the zone's short name, which tells the two hours apart when the clocks go back."""
    short = zone.local(value).tzname() or ""
    return f"{day(value)}, {zone.local(value):%H:%M} {short if short.isalpha() else 'UTC' + short}"


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


FILTERS: dict[str, Callable[..., str]] = {
    "ratio": ratio,
    "percent": percent,
    "day": day,
    "moment": moment,
    "counted": counted,
}
