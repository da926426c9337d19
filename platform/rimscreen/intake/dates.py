"""Dates as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache

from rimscreen.core import zone
from rimscreen.core.problems import Problem
from rimscreen.records.tables.intake import DateOrder

ORDERS: dict[DateOrder, str] = {"day_first": "day first", "month_first": "month first"}

_TIME = re.compile(r"(?:T|,?\s)\d{1,2}:\d\d.*", re.IGNORECASE)
_IDLE = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
FIRST_VISIT = 1950  # so that a mistyped year is not taken for the last century's
FIRST_SERIAL = 43_200  # a spreadsheet's number for a day in 2018; a lower one could be 4/03/24 run together
OLDEST = 110


class BadDate(ValueError):
    """The message is the rest of a sentence that begins with the date."""


class TwoWays(BadDate):
    pass


def readings(text: str, birth: bool = False) -> dict[DateOrder, date]:
    """What the text means in each order in which it is a date."""
    if not birth and _SERIAL.fullmatch(text) and int(text[:5]) >= FIRST_SERIAL:
        return dict.fromkeys(ORDERS, date(1899, 12, 30) + timedelta(int(text[:5])))
    parts = _parts(text)
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        ways = dict.fromkeys(ORDERS, parts)
    elif not (parts[0] + parts[1]).isdigit():  # the month is named, so only one order fits
        ways = dict.fromkeys(ORDERS, parts[::-1] if parts[0].isdigit() else [parts[2], *parts[:2]])
    else:
        ways = {"day_first": parts[::-1], "month_first": [parts[2], *parts[:2]]}
    return {order: day for order, way in ways.items() if (day := _day(way, birth))}


def read_date(text: str, order: DateOrder | None, birth: bool = False) -> date:
    found, parts = readings(text, birth), _parts(text)
    if not found:
        serial = ", though it may be a spreadsheet's number for one" if _SERIAL.fullmatch(text) else ""
        raise BadDate(f"is not a date{serial}. Write it as 2024-03-31.")
    if order is None and len(set(found.values())) > 1:
        raise TwoWays(
            "could be day first or month first. Write it as year-month-day, or have an administrator set "
            "the programme's date order."
        )
    value = found[order] if order in found else next(iter(found.values()))
    if fault := implausible(value):
        raise BadDate(fault)
    if len(parts) == 3 and not any(len(part) == 4 and part.isdigit() for part in parts):
        year_first = "".join(parts).isdigit() and order not in found and _day(parts, birth)
        if year_first and year_first != value and not implausible(year_first):
            raise BadDate("could start with its year. Write it as 2024-03-31.")
        if birth and value.year - 100 >= zone.today().year - OLDEST:
            raise BadDate("could be in either century. Write it with a four-digit year.")
    return value


class SheetDates:
    """Reads one sheet's dates, which must all be in one order."""

    def __init__(self, order: DateOrder | None, sheet: str) -> None:
        self.order, self.sheet = order, sheet
        self.against: str | None = None  # the first date that does not fit the order
        self.two_ways = False
        self._date = lru_cache(1 << 16)(self._read_date)  # a long sheet repeats its dates

    def read(self, row: int, text: str, birth: bool = False) -> date | BadDate:
        day, fits = self._date(text, birth)
        if not fits:
            self.against = self.against or f"Row {row} of the {self.sheet} has the date {text}"
        return day

    def check_one_order(self) -> None:
        """03/31/2024 shows that 03/04/2024, in the same sheet, is not day first."""
        if self.order and self.against and self.two_ways:
            raise Problem(
                f"{self.against}, but the programme's date order is {ORDERS[self.order]}, so its other "
                "dates are in doubt. Write them as year-month-day."
            )

    def _read_date(self, text: str, birth: bool) -> tuple[date | BadDate, bool]:
        """And whether it fits the order."""
        found = readings(text, birth)
        self.two_ways |= len(set(found.values())) > 1
        fits = not found or self.order in found
        try:
            return read_date(text, self.order, birth), fits
        except BadDate as fault:
            return fault.with_traceback(None), fits


def implausible(value: date) -> str | None:
    if value > zone.today() + timedelta(days=1):  # a clinic may lie east of the programme's zone
        return "is in the future."
    return "is before 1900." if value.year < 1900 else None


def _parts(text: str) -> list[str]:
    parts = re.findall(r"\d+|[a-z]+", _IDLE.sub("", _TIME.sub("", text[:100])).lower())
    if len(parts) == 1 and len(parts[0]) == 8:
        return [parts[0][:4], parts[0][4:6], parts[0][6:]]
    return parts


def _day(parts: list[str], birth: bool) -> date | None:
    """From year, month and day. Nothing happened in the future, which settles a short year's century."""
    year, month, day = parts
    named = [number for number, name in enumerate(_MONTHS, 1) if len(month) > 2 and name.startswith(month)]
    with suppress(ValueError, OverflowError):
        if len(year) == 4:
            return date(int(year), named[0] if named else int(month), int(day))
        if len(year) == 2:
            value = date(2000 + int(year), named[0] if named else int(month), int(day))
            earlier = implausible(value) and (birth or value.year - 100 >= FIRST_VISIT)
            return value.replace(year=value.year - 100) if earlier else value
    return None
