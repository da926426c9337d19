"""The geometry of the SVG drawings in `studies/drawings.html`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rimscreen.studies.presenters import PhotographView
from rimscreen_models.results import DIRECTIONS, Eye, Outlines, Point, Profile, Range

STEP = DIRECTIONS[1]
QUADRANTS = {0: "Temporal", 90: "Superior", 180: "Nasal", 270: "Inferior"}
SECTORS = (
    "temporal",
    "superotemporal",
    "superior",
    "superonasal",
    "nasal",
    "inferonasal",
    "inferior",
    "inferotemporal",
)


def points(polygon: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in polygon)


def sector(direction: int) -> str:
    return SECTORS[round(direction / 45) % len(SECTORS)]


def sectors(directions: Iterable[int]) -> str:
    names = dict.fromkeys(map(sector, directions))
    return "In every sector" if len(names) == len(SECTORS) else ", ".join(names).capitalize() or "None"


def highest_risk(photographs: Sequence[PhotographView]) -> PhotographView:
    """Where one photograph must stand for an eye, a worrying one is never hidden behind a better one."""
    return max(photographs, key=lambda view: view.assessment.risk if view.assessment else -1)


def towards(centre: Point, direction: float, distance: float, eye: Eye) -> Point:
    """A point in photograph coordinates. In a right eye, temporal is the picture's left."""
    across, up = math.cos(math.radians(direction)), math.sin(math.radians(direction))
    return centre[0] + distance * (-across if eye == "R" else across), centre[1] - distance * up


@dataclass(frozen=True)
class Unrolled:
    """The profile as a line from temporal round to temporal, with CDR 0 at the bottom and 1 at the top."""

    left: float
    top: float
    width: float
    height: float

    def x(self, direction: float) -> float:
        return round(self.left + self.width * min(max(direction / 360, 0), 1), 1)

    def y(self, cdr: float) -> float:
        return round(self.top + self.height * (1 - min(max(cdr, 0), 1)), 1)

    def line(self, cdr: Sequence[float]) -> list[Point]:
        return [(self.x(STEP * index), self.y(value)) for index, value in enumerate([*cdr, cdr[0]])]

    def band(self, group: Range) -> list[Point]:
        return self.line(group.high) + self.line(group.low)[::-1]

    def columns(self, directions: Sequence[int]) -> list[tuple[float, float]]:
        """The left edge and width of each direction's column. Temporal is at both ends."""
        drawn = [*directions, 360] if 0 in directions else directions
        edges = [(self.x(direction - STEP / 2), self.x(direction + STEP / 2)) for direction in drawn]
        return [(left, round(right - left, 1)) for left, right in edges]


class CloseUp:
    """A square round the disc, in photograph coordinates."""

    def __init__(self, outlines: Outlines, profile: Profile) -> None:
        self.centre, self.eye = profile.centre, profile.eye
        self.radius = max(math.dist(self.centre, point) for point in outlines.disc)
        self.side = 3.3 * self.radius
        self.left, self.top = self.centre[0] - self.side / 2, self.centre[1] - self.side / 2

    def at(self, direction: float, radii: float) -> Point:
        return towards(self.centre, direction, radii * self.radius, self.eye)

    def arc(self, direction: int) -> list[Point]:
        return [self.at(direction + STEP * part, 1.17) for part in (-0.5, -0.25, 0, 0.25, 0.5)]
