"""The geometry of the SVG drawings in `studies/drawings.html`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rimscreen.records.outlines import turn
from rimscreen.views.photographs import PhotographView
from rimscreen.views.studies import StudyView
from rimscreen_models.results import DIRECTIONS, Eye, Outlines, Point, Profile, Range

STEP = DIRECTIONS[1]
NOTABLE_ASYMMETRY = 0.2  # of vCDR
WIDEST_CHANGE = 0.25  # of the rim, that a chart has room for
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


def leading_profiles(study: StudyView) -> dict[Eye, Profile]:
    leads = {eye: photographs[0].figures for eye, photographs in study.decided.items() if photographs}
    return {eye: assessment.profile for eye, assessment in leads.items() if assessment}


def factor(log_ratio: float) -> str:
    """What one part of the risk model does to the odds."""
    size = math.exp(min(log_ratio, 9))
    return f"▲ ×{size:.{1 if size < 10 else 0}f}" if log_ratio > 0 else f"▼ ×{max(size, 0.01):.2f}"


def drawing(photograph: PhotographView) -> dict[str, object]:
    """What the workstation's script draws on a photograph."""
    # An arbitrator starts from the correction that counts, as the result will. A masked one still turns it.
    fix, assessment = next((one for one in photograph.corrections if one.counts), None), photograph.figures
    others = [one.outlines for one in photograph.corrections if one.outlines and one is not fix]
    redrawn = fix and fix.outlines
    outlines = redrawn or photograph.outlines
    beside = [photograph.outlines, *others] if redrawn else others
    return {
        "size": photograph.width and (photograph.width, photograph.height),
        "turned": bool(fix and fix.turned),
        "redrawn": bool(redrawn),
        "outlines": outlines.model_dump() if outlines else None,
        "beside": [one.model_dump() for one in beside if one],
        "centre": assessment and assessment.profile.centre,
        "thin": assessment.thin_directions if assessment else [],
    }


def upright(photograph: PhotographView) -> Outlines | None:
    """The outlines that its figures come from, on the picture the right way up."""
    fix = photograph.correction
    outlines = (fix and fix.outlines) or photograph.outlines
    if outlines and fix and fix.turned and photograph.width and photograph.height:
        return turn(outlines, photograph.width, photograph.height)
    return outlines


def towards(centre: Point, direction: float, distance: float, eye: Eye) -> Point:
    """A point in photograph coordinates. In a right eye, temporal is the picture's left."""
    across, up = math.cos(math.radians(direction)), math.sin(math.radians(direction))
    return centre[0] + distance * (-across if eye == "R" else across), centre[1] - distance * up


@dataclass(frozen=True)
class Unrolled:
    """The rim from temporal round to temporal. It stands on the disc's edge, so a thinner rim is lower."""

    left: float
    top: float
    width: float
    height: float

    def x(self, direction: float) -> float:
        return round(self.left + self.width * min(max(direction / 360, 0), 1), 1)

    def y(self, value: float) -> float:
        return round(self.top + self.height * (1 - min(max(value, 0), 1)), 1)

    def curve(self, values: Sequence[float]) -> list[Point]:
        return [(self.x(STEP * index), self.y(value)) for index, value in enumerate([*values, values[0]])]

    def line(self, cdr: Sequence[float]) -> list[Point]:
        return self.curve([1 - value for value in cdr])

    def band(self, group: Range | None) -> list[Point]:
        return self.line(group.high) + self.line(group.low)[::-1] if group else []

    def columns(self, directions: Sequence[int]) -> list[tuple[float, float]]:
        """The left edge and width of each direction's column. Temporal is at both ends."""
        drawn = [*directions, 360] if 0 in directions else directions
        edges = [(self.x(direction - STEP / 2), self.x(direction + STEP / 2)) for direction in drawn]
        return [(left, round(right - left, 1)) for left, right in edges]


class RimChange(Unrolled):
    """No change is half way up."""

    def y(self, value: float) -> float:
        return super().y(0.5 + value / (2 * WIDEST_CHANGE))


@dataclass(frozen=True)
class Polar:
    """The profile as it lies in the photograph, with the disc drawn as a circle about (0, 0)."""

    eye: Eye
    radius: float

    def at(self, direction: float, cdr: float) -> Point:
        return towards((0, 0), direction, self.radius * max(cdr, 0), self.eye)

    def line(self, cdr: Sequence[float]) -> list[Point]:
        return [self.at(STEP * index, min(value, 1)) for index, value in enumerate([*cdr, cdr[0]])]

    def band(self, group: Range | None) -> list[Point]:
        return self.line(group.high) + self.line(group.low)[::-1] if group else []

    def wedge(self, direction: int) -> list[Point]:
        return [(0, 0), *(self.at(direction + STEP * part, 1) for part in (-0.5, 0, 0.5))]


def rim(plot: Unrolled | Polar, cdr: Sequence[float]) -> list[Point]:
    """What lies between the cup and the disc's edge."""
    return plot.line(cdr) + plot.line([1] * len(cdr))[::-1]


def reading(direction: int, cdr: Sequence[float], healthy: Range | None) -> str:
    index = DIRECTIONS.index(direction)
    said = f"{direction}° {sector(direction)}: rim {1 - cdr[index]:.2f}"
    if healthy:
        said += f", healthy {max(1 - healthy.high[index], 0):.2f} to {min(1 - healthy.low[index], 1):.2f}"
    return said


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
