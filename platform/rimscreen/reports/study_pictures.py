"""The pictures in a study's PDF."""

import io
from math import ceil, floor
from typing import Any

from PIL import Image

from rimscreen.reports.printing import Backdrop, drawn
from rimscreen.reports.shapes import (
    BAD,
    GOOD,
    INK,
    LINE,
    WHITE,
    ChartText,
    Dot,
    Drawing,
    Polyline,
    Shape,
    box,
)
from rimscreen.views.charts import QUADRANTS, CloseUp, Unrolled, rim
from rimscreen_models.results import DIRECTIONS, Assessment, Outlines, Point, Range

DISC, CUP, THIN, RIM = "#4df0ff", "#1636d8", "#8f0d12", "#e39a5c"
ACROSS, DOWN = 300, 270  # a photograph's frame
MOST_PIXELS = 900, 810  # in that frame. Some health records take no attachment of over 1 MB in base64


def whole(jpeg: bytes) -> dict[str, Any]:
    backdrop = Backdrop(_to_print(Image.open(io.BytesIO(jpeg))), (0, 0), (ACROSS, DOWN))
    return drawn(Drawing(ACROSS, DOWN), backdrop)


def _to_print(picture: Image.Image) -> bytes:
    picture.thumbnail(MOST_PIXELS, Image.Resampling.LANCZOS)
    picture.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def close_up(
    jpeg: bytes, size: Point, outlines: Outlines, assessment: Assessment, turned: bool
) -> dict[str, Any]:
    """The outlines and the assessment are of the picture the right way up."""
    square = CloseUp(outlines, assessment.profile)
    scale = DOWN / square.side

    def at(point: Point) -> Point:
        return ACROSS / 2 + scale * (point[0] - square.centre[0]), DOWN / 2 + scale * (
            point[1] - square.centre[1]
        )

    shapes: list[Shape] = [
        Polyline([at(point) for point in [*outlines.disc, *outlines.disc[:1]]], DISC, 1.3),
        Polyline([at(point) for point in [*outlines.cup, *outlines.cup[:1]]], CUP, 1.3, dashed=True),
    ]
    for colour, thickness in ((WHITE, 4.2), (THIN, 2.6)):
        arcs = (square.arc(direction) for direction in assessment.thin_directions)
        shapes += [Polyline([at(point) for point in arc], colour, thickness) for arc in arcs]
    for direction, name in QUADRANTS.items():
        x, y = at(square.at(direction, 1.47))
        shapes += [Dot(x, y, 7, INK), ChartText(x, y, name[0], "middle", WHITE, 9)]
    picture = Image.open(io.BytesIO(jpeg)).rotate(180 * turned)
    (x, y), pixel = at((0, 0)), scale * size[0] / picture.width  # in the frame's units
    left, top = floor(-x / pixel), floor(-y / pixel)
    part = picture.crop((left, top, ceil((ACROSS - x) / pixel), ceil((DOWN - y) / pixel)))
    corner, extent = (x + left * pixel, y + top * pixel), (part.width * pixel, part.height * pixel)
    backdrop = Backdrop(_to_print(part), corner, extent)
    return drawn(Drawing(ACROSS, DOWN, shapes), backdrop)


def profile(assessment: Assessment, healthy: Range | None) -> dict[str, Any]:
    plot, cdr = Unrolled(22, 5, 275, 102), assessment.profile.cdr
    shapes: list[Shape] = [
        box(left, plot.y(1), left + across, plot.y(0), BAD, 0.1)
        for left, across in plot.columns(assessment.thin_directions)
    ]
    for value in (0, 0.2, 0.4, 0.6, 0.8, 1):
        shapes.append(Polyline([(plot.x(0), plot.y(value)), (plot.x(360), plot.y(value))], LINE, 0.6))
        shapes.append(ChartText(plot.left - 5, plot.y(value), f"{value:.1f}", "end", size=8.5))
    for direction in (*QUADRANTS, 360):
        x, name = plot.x(direction), QUADRANTS[direction % 360]
        shapes.append(Polyline([(x, plot.y(0)), (x, plot.y(1))], LINE, 0.6))
        shapes.append(
            ChartText(
                x, 116, name, "start" if direction == 0 else "end" if direction == 360 else "middle", size=8.5
            )
        )
    shapes.append(Polyline(rim(plot, cdr), fill=RIM, opacity=0.45))
    if healthy:
        shapes.append(Polyline(plot.band(healthy), fill=GOOD, opacity=0.2))
    shapes.append(Polyline(plot.line(cdr), INK, 1.4))
    shapes += [
        Dot(plot.x(direction), plot.y(1 - value), 2.4, BAD)
        for direction, value in zip(DIRECTIONS, cdr, strict=True)
        if direction in assessment.thin_directions
    ]
    return drawn(Drawing(300, 123, shapes))
