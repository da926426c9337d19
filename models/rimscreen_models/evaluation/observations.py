"""What the model made of each labelled picture, beside what the experts did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.profile import measure
from rimscreen_models.progress import counting
from rimscreen_models.results import Assessment, Outlines, Profile, Reading
from rimscreen_models.sets import Example
from rimscreen_models.ssgl import Patch, patch_of
from rimscreen_models.tracing import CUP, RIM, mask_of, outlines_of
from rimscreen_models.views import Pixels


class Overlap(NamedTuple):
    dice: float
    jaccard: float
    pixel_accuracy: float


@dataclass(frozen=True)
class Drawing:
    """Outlines, by the model or by experts, and what follows from them."""

    outlines: Outlines
    profile: Profile
    patch: Patch


@dataclass(frozen=True)
class Observation:
    example: Example
    reading: Reading
    assessment: Assessment | None = None
    own: Drawing | None = None
    expert: Drawing | None = None
    overlaps: dict[str, Overlap] = field(default_factory=dict)  # of what the experts drew

    @property
    def true_vcdr(self) -> float | None:
        """The label's comes first: it may be from a mask larger than the one here."""
        stated = self.example.annotation.vcdr
        return self.expert.profile.vcdr if stated is None and self.expert else stated


def observe_all(analyser: Analyser, examples: Sequence[Example], doing: str) -> list[Observation]:
    return [_observe(analyser, example) for example in counting(examples, doing)]


def _observe(analyser: Analyser, example: Example) -> Observation:
    picture = example.read_picture()
    reading, mask = analyser.read(picture), example.read_mask(picture)
    eye = example.annotation.eye or (reading.disc.seen_eye if reading.disc else None)

    def drawing(outlines: Outlines | None) -> Drawing | None:
        if outlines is None or eye is None:
            return None
        patch = patch_of(picture.pixels, np.array(outlines.disc) / picture.scale, eye)
        return Drawing(outlines, measure(outlines, eye), patch)

    expert = None if mask is None or example.is_disc_only else drawing(outlines_of(mask))
    if reading.disc is None or eye is None:
        return Observation(example, reading, expert=expert)
    outlines = reading.disc.outlines
    found = {} if mask is None else overlaps(mask, mask_of(outlines, picture.width, picture.height))
    if example.is_disc_only:
        del found["cup"]
    return Observation(
        example, reading, assess(analyser.bundle.fitted, reading, eye), drawing(outlines), expert, found
    )


def overlaps(truth: Pixels, found: Pixels) -> dict[str, Overlap]:
    """The disc includes the cup. Two absent cups agree."""
    figures = {}
    for name, level in (("disc", RIM), ("cup", CUP)):
        a, b = truth >= level, found >= level
        both, either = int(np.count_nonzero(a & b)), int(np.count_nonzero(a | b))
        jaccard = both / either if either else 1.0
        figures[name] = Overlap(2 * jaccard / (1 + jaccard), jaccard, 1 - (either - both) / truth.size)
    return figures
