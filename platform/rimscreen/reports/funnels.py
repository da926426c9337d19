"""Sites compared. A small site's rate may stray further by chance than a large one's."""

from dataclasses import dataclass

import numpy as np

from rimscreen.reports import charts
from rimscreen.reports.document import Chart, DataPoint, Series, shown
from rimscreen.reports.frames import Array
from rimscreen.reports.shapes import ACCENT, BAD, NEUTRAL, QUIET
from rimscreen.reports.statistics import Estimate, Sample, funnel_limit, share

LIMITS = {"95% limits": (0.025, NEUTRAL), "99.8% limits": (0.001, BAD)}
OUTLIER = 0.001


@dataclass(frozen=True)
class Funnel:
    """Lists follow the sites, each of which has a study."""

    rates: list[Estimate]
    sizes: Array
    centre: float
    inflation: float  # of the variance, by patients who came more than once
    sides: Array  # 1 above the outer limit, -1 below it, else 0


def funnel_of(hits: Array, sites: list[Array], sample: Sample) -> Funnel:
    """`sites` has each one's rows."""
    rates = [rate for rows in sites if (rate := share(hits[rows], sample[rows]))]
    sizes, values = np.array([len(rows) for rows in sites]), np.array([rate.value for rate in rates])
    independent = (sizes * values * (1 - values)).sum()
    clustered = sum((rate.error * size) ** 2 for rate, size in zip(rates, sizes, strict=True))
    inflation = max(clustered / independent, 1) if independent else 1
    kept = np.ones(len(sites), bool)
    # An outlier would drag the centre after it, and put sound sites outside the limits.
    while True:
        centre = float(np.average(values[kept], weights=sizes[kept]))
        low, high = (funnel_limit(centre, sizes / inflation, chance) for chance in (OUTLIER, 1 - OUTLIER))
        sides = (values > high).astype(int) - (values < low)
        if not sides[kept].any() or kept.sum() - 1 <= len(sites) / 2:
            return Funnel(rates, sizes, centre, inflation, sides)
        kept[np.argmax(np.abs(values - centre) * np.sqrt(sizes) * (kept & (sides != 0)))] = False


def funnel_chart(title: str, names: list[str], funnel: Funnel) -> Chart:
    x = charts.axis([1.05 * funnel.sizes.max(), 5], "Studies with an outcome")
    sizes = np.unique(np.ceil(np.geomspace(max(funnel.sizes.min() / 2, x.high / 100), x.high, 60)))
    series = [charts.line("Centre", QUIET, [0, x.high], [funnel.centre] * 2)]
    highest = 0.0
    for name, (chance, tint) in LIMITS.items():
        for side in (chance, 1 - chance):
            limit = funnel_limit(funnel.centre, sizes / funnel.inflation, side)
            series.append(charts.line(name, tint, sizes, limit, dashed=True))
            highest = max(highest, np.interp(funnel.sizes.min(), sizes, limit))
    for name, tint, outside in (("Outside", BAD, True), ("", ACCENT, False)):
        marks = [
            DataPoint(
                x=size, y=rate.value, label=site if outside else "", hint=f"{site}: {shown(rate, 'percent')}"
            )
            for site, size, rate, side in zip(names, funnel.sizes, funnel.rates, funnel.sides, strict=True)
            if bool(side) == outside
        ]
        series.append(Series(name=name, kind="dots", colour=tint, marks=marks))
    y = charts.axis([min(1.1 * max(highest, *(rate.value for rate in funnel.rates)), 1)], percent=True)
    for limit_line in series[1:5]:
        limit_line.marks = [mark for mark in limit_line.marks if mark.y <= y.high]
    return Chart(title=title, x=x, y=y, series=series)
