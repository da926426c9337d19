"""The kinds of chart that reports have, and their axes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from rimscreen.core.formats import day
from rimscreen.reports.document import Axis, Chart, DataPoint, Series, shown
from rimscreen.reports.frames import Array
from rimscreen.reports.shapes import ACCENT, BAD, QUIET
from rimscreen.reports.statistics import Estimate

# Told apart with any colour vision.
PALETTE = (ACCENT, "#d9822b", "#6b4fa3", "#56a7d8", "#b5527f", "#7a8b1e", "#15212c", "#9a7b5a")
MOST_PERIODS = 60


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def axis(values: Iterable[float], label: str = "", *, percent: bool = False, zero: bool = True) -> Axis:
    """With round ticks, wide enough for the values."""
    found = [*values, *[0] * zero] or [0]
    low, high = min(found), max(found)
    rough = (high - low or (0.1 if percent or not zero else 5)) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * 0.999)
    if zero and not percent:  # a count, or days
        step = max(step, 1) if all(value == int(value) for value in found) else step
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    ticks = [round(number * step, 10) for number in range(first, last + 1)]
    named = [(tick, f"{100 * tick:g}%" if percent else f"{tick:,.10g}") for tick in ticks]
    return Axis(label=label, low=ticks[0], high=ticks[-1], ticks=named)


def names_axis(names: Sequence[str]) -> Axis:
    """From the top down."""
    return Axis(low=len(names) - 0.5, high=-0.5, ticks=list(enumerate(names)))


def line(name: str, tint: str, xs: Iterable[float], ys: Iterable[float], *, dashed: bool = False) -> Series:
    marks = [DataPoint(x=x, y=y) for x, y in zip(xs, ys, strict=True)]
    return Series(name=name, kind="dashes" if dashed else "line", colour=tint, marks=marks)


def bars(title: str, counts: Sequence[tuple[str, int, str]]) -> Chart:
    """Each is a name, a count and a colour."""
    series = [
        Series(name="", kind="bars", colour=tint, marks=[DataPoint(x=count, y=row, label=f"{count:,}")])
        for row, (_, count, tint) in enumerate(counts)
    ]
    longest = max(count for _, count, _ in counts)
    room = Axis(low=0, high=1.25 * max(longest, 1), ticks=[])
    return Chart(title=title, x=room, y=names_axis([name for name, _, _ in counts]), series=series)


def forest(title: str, shares: Sequence[tuple[str, Estimate, bool]], overall: Estimate) -> Chart:
    """Each is a name, a share, and whether it stands out."""
    limits = [limit for _, one, _ in shares for limit in (one.low, one.high)]
    series = [line("All graders", QUIET, [overall.value] * 2, [-0.5, len(shares) - 0.5], dashed=True)]
    for name, tint, wanted in (("With its interval", ACCENT, False), ("Below the others", BAD, True)):
        marks = [
            DataPoint(x=one.value, y=row, span=(one.low, one.high), hint=shown(one, "percent"))
            for row, (_, one, stands_out) in enumerate(shares)
            if stands_out == wanted
        ]
        series.append(Series(name=name, kind="dots", colour=tint, marks=marks))
    names = names_axis([name for name, _, _ in shares])
    return Chart(title=title, x=axis(limits, percent=True, zero=False), y=names, series=series)


@dataclass(frozen=True)
class Periods:
    """Days, weeks, months or years: the shortest of which there are not too many."""

    unit: str
    names: list[str]
    of_rows: Array

    @classmethod
    def of(cls, days: Array) -> "Periods":
        dates = days.astype(int).astype("M8[D]")
        span = int(np.ptp(days)) if len(days) else 0
        if span < 140:
            step = 1 if span < 21 else 7
            numbers = (dates.astype(int) + 3) // step  # from a Monday
            first, last = (numbers.min(), numbers.max()) if len(days) else (0, -1)
            starts = (np.arange(first, last + 1) * step - 3).astype("M8[D]").tolist()
            return cls("day" if step == 1 else "week", [day(one) for one in starts], numbers - first)
        by_month = span < 30 * MOST_PERIODS
        periods = dates.astype("M8[M]" if by_month else "M8[Y]")
        begun: list[date] = np.arange(periods.min(), periods.max() + 1).tolist()
        names = [f"{one:%b %Y}" if by_month else str(one.year) for one in begun]
        return cls("month" if by_month else "year", names, (periods - periods.min()).astype(int))

    def axis(self) -> Axis:
        every = math.ceil(len(self.names) / 4) or 1
        return Axis(
            low=-0.5, high=len(self.names) - 0.5, ticks=list(enumerate(self.names))[every // 2 :: every]
        )

    def count(self, rows: Array | None = None) -> Array:
        return np.bincount(self.of_rows if rows is None else self.of_rows[rows], minlength=len(self.names))
