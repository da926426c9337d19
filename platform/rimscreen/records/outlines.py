"""A grader's outlines: checking them, and assessing them as the model's own are."""

from typing import Annotated

from pydantic import Field

from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.records.models import fitted_of
from rimscreen.records.tables.analyses import Analysis
from rimscreen_models.assessment import assess
from rimscreen_models.profile import measure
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


def assessment_of(
    analysis: Analysis, eye: Eye | None, outlines: Outlines | None = None, turned: bool = False
) -> Assessment | None:
    """By the model that made the analysis. If `turned`, it is of the picture the right way up."""
    if analysis.assessment is None:
        return None
    stored = Assessment.model_validate(analysis.assessment)
    eye = eye or stored.profile.eye
    if eye == stored.profile.eye and not (outlines or turned):
        return stored
    reading = Reading.model_validate(analysis.reading)
    assert reading.disc
    outlines, seen_eye = outlines or reading.disc.outlines, reading.disc.seen_eye
    if turned:
        outlines, seen_eye = turn(outlines, reading.width, reading.height), OTHER_EYE[seen_eye]
    disc = reading.disc.model_copy(update={"outlines": outlines, "seen_eye": seen_eye})
    try:
        if fitted := fitted_of(analysis):
            return assess(fitted, reading.model_copy(update={"disc": disc}), eye, _prevalence_in(stored))
        # Another model's figures must not stand in for this one's, so only the geometry is new.
        return stored.model_copy(update={"profile": measure(outlines, eye), "thin_directions": []})
    except ValueError as error:
        raise Problem(str(error)) from None


def _prevalence_in(assessment: Assessment) -> float:
    """The setting that it was made under, which may have changed since."""
    return assessment.risk / (assessment.risk + (1 - assessment.risk) * assessment.likelihood_ratio)
