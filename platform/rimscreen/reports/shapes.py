"""Drawings that the page shows as SVG and the PDF as they are. x runs to the right, and y down."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from rimscreen_models.results import Point

INK, QUIET, LINE, SUNKEN, WHITE = "#15212c", "#566573", "#dfe4e9", "#f3f5f7", "#ffffff"
ACCENT, GOOD, WARN, BAD, NEUTRAL = "#0b6b78", "#2f9e77", "#d9a02b", "#b0261f", "#a5b0ba"


@dataclass(frozen=True)
class Polyline:
    kind: ClassVar = "path"
    points: list[Point]
    stroke: str | None = None
    width: float = 1
    dashed: bool = False
    fill: str | None = None
    opacity: float = 1  # of the fill


@dataclass(frozen=True)
class Dot:
    kind: ClassVar = "dot"
    x: float
    y: float
    radius: float
    fill: str
    hint: str = ""  # shown under the pointer


@dataclass(frozen=True)
class ChartText:
    kind: ClassVar = "label"
    x: float
    y: float  # of its middle
    text: str
    anchor: Literal["start", "middle", "end"] = "start"
    fill: str = QUIET
    size: float = 12


Shape = Polyline | Dot | ChartText


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)


def box(left: float, top: float, right: float, bottom: float, fill: str, opacity: float = 1) -> Polyline:
    return Polyline([(left, top), (right, top), (right, bottom), (left, bottom)], fill=fill, opacity=opacity)
