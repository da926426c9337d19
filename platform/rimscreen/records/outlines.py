"""A grader's outlines: checking them, and assessing them as the model's own are. No database."""

from typing import Annotated

from pydantic import Field

from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.core.programme import Programme
from rimscreen_models.assessment import assess
from rimscreen_models.results import Assessment, Eye, Outlines, Point, Reading

MAX_POINTS = 720
OTHER_EYE: dict[Eye, Eye] = {"R": "L", "L": "R"}


class Drawn(Entry):
    """Closed polygons in photograph coordinates, even if the picture is turned."""

    disc: Annotated[list[Point], Field(min_length=3, max_length=MAX_POINTS)]
    cup: Annotated[list[Point], Field(max_length=MAX_POINTS)]


def checked(drawn: Drawn, reading: Reading) -> Outlines:
    if len(drawn.cup) in (1, 2):
        raise Problem("A cup needs three points or more, or none.")
    # A disc may run over the picture's edge.
    width, height = reading.width, reading.height
    if any(abs(x / width - 0.5) > 0.75 or abs(y / height - 0.5) > 0.75 for x, y in drawn.disc + drawn.cup):
        raise Problem("The outlines lie outside the photograph.")
    return Outlines(disc=drawn.disc, cup=drawn.cup).scaled(1, 1)


def turn(outlines: Outlines, width: int, height: int) -> Outlines:
    disc, cup = ([(width - x, height - y) for x, y in points] for points in (outlines.disc, outlines.cup))
    return Outlines(disc=disc, cup=cup)


def reassess(
    programme: Programme, reading: Reading, eye: Eye, outlines: Outlines | None, turned: bool
) -> Assessment:
    """If `turned`, the profile is that of the picture the right way up."""
    assert reading.disc
    outlines, seen_eye = outlines or reading.disc.outlines, reading.disc.seen_eye
    if turned:
        outlines, seen_eye = turn(outlines, reading.width, reading.height), OTHER_EYE[seen_eye]
    disc = reading.disc.model_copy(update={"outlines": outlines, "seen_eye": seen_eye})
    corrected = reading.model_copy(update={"disc": disc})
    try:
        return assess(programme.bundle, corrected, eye, programme.settings.prevalence)
    except ValueError as error:
        raise Problem(str(error)) from None
