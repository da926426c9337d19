"""What the models make of a photograph. Every class here round-trips through JSON.

Photograph coordinates: pixels of the upright picture at full size, x to the right and y down,
with (0, 0) at the top left corner of the top left pixel.

Directions: degrees round the cup, 0 temporal, 90 superior, 180 nasal, 270 inferior, in either eye.
In a right eye, temporal is the picture's left.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Eye = Literal["R", "L"]
ExportFault = Literal["sideways", "several", "false_colour", "too_small"]
Point = tuple[float, float]
Band = Literal["low", "borderline", "high"]
Flag = Literal["eye_disagrees", "second_opinion_disagrees", "poor_quality"]
RefusalCode = Literal[
    "unreadable", "damaged", "too_large", "unsupported", "several_pictures", "not_a_photograph"
]

DIRECTIONS = tuple(range(0, 360, 15))
FLAG_MESSAGES: dict[Flag, str] = {
    "eye_disagrees": "The picture looks like the other eye. It may be mislabelled or upside down.",
    "second_opinion_disagrees": "A second estimate of vCDR is far from the outline's. Check the cup.",
    "poor_quality": "The picture is poor, so the outlines are less sure.",
}
BAND_NAMES: dict[Band, str] = {
    "low": "Low: suggests no referral",
    "borderline": "Borderline: needs a closer look",
    "high": "High: suggests referral",
}


class Refused(Exception):
    """The file is not a picture that we can read. The message is a sentence for the user."""

    def __init__(self, sentence: str, code: RefusalCode = "unreadable") -> None:
        super().__init__(sentence)
        self.code = code


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Outlines(Record):
    """Closed polygons in photograph coordinates. A disc with no cup has an empty `cup`."""

    disc: list[Point]
    cup: list[Point]

    def scaled(self, across: float, down: float) -> "Outlines":
        disc, cup = (
            [(round(x * across, 2), round(y * down, 2)) for x, y in points]
            for points in (self.disc, self.cup)
        )
        return Outlines(disc=disc, cup=cup)


class Disc(Record):
    """What was seen at the optic disc. None of it depends on which eye is stated."""

    outlines: Outlines
    seen_eye: Eye
    seen_eye_confidence: float
    appearance: float
    ssgl_vcdr: float | None
    # The wide network's logit and features. A model of format 1 has no such network.
    wide: float | None = None
    features: list[float] | None = None


class Reading(Record):
    """One model version's reading of one picture: a disc, or the reason why there is none."""

    model: str
    width: int
    height: int
    quality: float
    disc: Disc | None
    reason: str | None
    export_fault: ExportFault | None = None  # the reason's code, if another photograph would not mend it


class Profile(Record):
    """The geometry of one pair of outlines. Lists follow `DIRECTIONS`."""

    eye: Eye
    centre: Point  # where the rays start
    vcdr: float
    hcdr: float
    cdar: float
    cdr: list[float]
    rim: list[float]  # width in disc diameters
    narrowest_rim: float
    narrowest_direction: int
    narrowest_clock_hour: int


class Assessment(Record):
    profile: Profile
    thin_directions: list[int]  # where the profile is above the healthy range
    spagen_probability: float
    rds: float
    ssgl_vcdr: float | None
    likelihood_ratio: float
    contributions: dict[str, float]  # each part's share of the log likelihood ratio
    risk: float
    suggestion: Literal["refer", "no_refer"]
    band: Band | None = None  # `refer` is borderline or high; None from a model that has no bands
    flags: list[Flag]


class Range(Record):
    """The central 90% of profiles in one group of eyes. Lists follow `DIRECTIONS`."""

    low: list[float]
    mean: list[float]
    high: list[float]
