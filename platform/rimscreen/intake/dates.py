"""Dates as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from rimscreen.core.database import now
from rimscreen.records.tables.intake import DateOrder

ORDERS: dict[DateOrder, str] = {"day_first": "day first", "month_first": "month first"}

_TIME = re.compile(r"(?:T|,?\s+)\d{1,2}:\d\d.*", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b", re.IGNORECASE)
_IN_WORDS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")


class BadDate(ValueError):
    """The message is the rest of a sentence that begins with the date."""


class TwoWays(BadDate):
    pass


def readings(text: str) -> dict[DateOrder, date]:
    """What the text means in each order in which it is a date."""
    parts = re.findall(r"\d+|[A-Za-z]+", _ORDINAL.sub("", _TIME.sub("", text)))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    found: dict[DateOrder, date] = {}
    if len(parts) != 3:
        return found
    if not all(part.isdigit() for part in parts):
        for form in _IN_WORDS:
            with suppress(ValueError):
                return dict.fromkeys(ORDERS, datetime.strptime(" ".join(parts), form).date())  # noqa: DTZ007
    elif len(parts[0]) == 4:
        with suppress(ValueError, OverflowError):
            return dict.fromkeys(ORDERS, date(*map(int, parts)))
    elif len(parts[2]) == 4:
        for order, (day, month) in zip(ORDERS, (parts[:2], parts[1::-1]), strict=True):
            with suppress(ValueError, OverflowError):
                found[order] = date(int(parts[2]), int(month), int(day))
    return found


def read_date(text: str, order: DateOrder | None) -> date:
    found = readings(text)
    if not found:
        raise BadDate("is not a date with a four-digit year. Write it as 2024-03-31.")
    if order is None and len(set(found.values())) > 1:
        raise TwoWays(
            "could be day first or month first. Write it as year-month-day, or have an administrator set "
            "the programme's date order."
        )
    value = found[order] if order in found else next(iter(found.values()))
    if fault := implausible(value):
        raise BadDate(fault)
    return value


def implausible(value: date) -> str | None:
    if value > now().date() + timedelta(days=1):  # it is already tomorrow somewhere
        return "is in the future."
    return "is before 1900." if value.year < 1900 else None
