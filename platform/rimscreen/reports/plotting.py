"""Lays a chart out as a drawing."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from rimscreen.reports.document import Axis, Chart, DataPoint, Series
from rimscreen.reports.shapes import INK, LINE, NEUTRAL, ChartText, Dot, Drawing, Polyline, Shape, box

WIDTH, PLOT_HEIGHT, ROW_HEIGHT, LINE_HEIGHT = 460, 200, 25, 17
LONGEST_NAME = 160


def plot(chart: Chart) -> Drawing:
    return _Plot(chart).drawing()


def _width(text: str) -> float:
    """Roughly, since the browser chooses the font."""
    return sum(12 if unicodedata.east_asian_width(c) in "WF" else 8.5 if c.isupper() else 6.6 for c in text)


def _short(text: str, room: float = LONGEST_NAME) -> str:
    kept = text[:80]
    while _width(kept) > room:
        kept = kept[:-1]
    return text if kept == text else f"{kept[:-1]}…"


class _Plot:
    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.by_rows = chart.y.low > chart.y.high
        self.left = 12 + max((_width(_short(name)) for _, name in chart.y.ticks), default=0)
        self.right, self.top = WIDTH - 26, 26 if chart.y.label else 8
        self.bottom = self.top + (ROW_HEIGHT * len(chart.y.ticks) if self.by_rows else PLOT_HEIGHT)
        self.stacked: dict[float, float] = defaultdict(float)
        self.labelled: list[tuple[float, float, float]] = []

    def x(self, value: float) -> float:
        return self.left + (self.right - self.left) * _along(self.chart.x, value)

    def y(self, value: float) -> float:
        return self.bottom - (self.bottom - self.top) * _along(self.chart.y, value)

    def drawing(self) -> Drawing:
        chart, shapes = self.chart, list(self.axes())
        for series in chart.series:
            shapes += self.marks(series)
        x, y = 0.0, self.bottom + 14 + LINE_HEIGHT * (bool(chart.x.ticks) + bool(chart.x.label)) + 4
        for series in {one.name: one for one in chart.series if one.name and one.marks}.values():
            name = _short(series.name, WIDTH - 40)
            if x + 22 + _width(name) > WIDTH:
                x, y = 0, y + LINE_HEIGHT
            shapes += [_sample(series, x, y), ChartText(x + 21, y, name)]
            x += 34 + _width(name)
        return Drawing(WIDTH, y + (10 if x else -10), shapes)

    def axes(self) -> Iterator[Shape]:
        for value, name in self.chart.y.ticks:
            y = self.y(value)
            yield ChartText(self.left - 8, y, _short(name), "end")
            if not self.by_rows:
                yield Polyline([(self.left, y), (self.right, y)], LINE)
        for value, name in self.chart.x.ticks:
            x = self.x(value)
            yield ChartText(x, self.bottom + 14, name, "middle")
            yield Polyline([(x, self.top if self.by_rows else self.bottom), (x, self.bottom + 4)], LINE)
        if not self.by_rows:
            yield Polyline([(self.left, self.bottom), (self.right, self.bottom)], NEUTRAL)
        if self.chart.x.label:
            yield ChartText((self.left + self.right) / 2, self.bottom + 31, self.chart.x.label, "middle")
        if self.chart.y.label:
            yield ChartText(0, 8, self.chart.y.label)

    def marks(self, series: Series) -> Iterator[Shape]:
        if series.kind in ("line", "dashes"):
            points = [(self.x(mark.x), self.y(mark.y)) for mark in series.marks]
            dashed = series.kind == "dashes"
            yield Polyline(points, series.colour, 1.2 if dashed else 2, dashed)
            if len(points) == 1:
                yield Dot(*points[0], 3, series.colour)
            return
        for mark in series.marks:
            x, y = self.x(mark.x), self.y(mark.y)
            if series.kind == "columns":
                base = self.stacked[mark.x]
                self.stacked[mark.x] += mark.y
                half = min(self.x(mark.x + 0.38) - x, 24)
                yield box(x - half, self.y(base + mark.y), x + half, self.y(base), series.colour)
            elif series.kind == "bars":
                end = max(x, self.left + 1.5) if mark.x else x
                yield box(self.left, y - 8, end, y + 8, series.colour)
                yield ChartText(end + 6, y, mark.label, fill=INK)
            else:
                yield from self.dot(mark, series.colour)

    def dot(self, mark: DataPoint, colour: str) -> Iterator[Shape]:
        x, y = self.x(mark.x), self.y(mark.y)
        yield Dot(x, y, 4, colour, mark.hint)
        if mark.span:
            yield Polyline([(self.x(limit), y) for limit in mark.span], colour, 2)
        elif mark.label:
            name = _short(mark.label, 110)
            width = _width(name)
            left = min(max(x - width / 2, self.left), WIDTH - width)
            # Above or below; a name with no room is left to the table.
            for middle in (y - 12, y + 13):
                if not any(
                    abs(middle - other) < 12 and left < end and start < left + width
                    for start, end, other in self.labelled
                ):
                    self.labelled.append((left, left + width, middle))
                    yield ChartText(left + width / 2, middle, name, "middle", colour, 11.5)
                    break


def _along(axis: Axis, value: float) -> float:
    return min(max((value - axis.low) / (axis.high - axis.low), 0), 1)


def _sample(series: Series, x: float, y: float) -> Shape:
    if series.kind == "dots":
        return Dot(x + 10, y, 4, series.colour)
    if series.kind == "columns":
        return box(x + 4, y - 5, x + 15, y + 5, series.colour)
    dashed = series.kind == "dashes"
    return Polyline([(x, y), (x + 16, y)], series.colour, 1.2 if dashed else 2, dashed)
