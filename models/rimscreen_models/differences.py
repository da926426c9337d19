"""How a disc differs between two aligned photographs, against the noise of repeat photographs."""

from typing import Literal

import numpy as np

from rimscreen_models.alignment import Overlay
from rimscreen_models.profile import measure
from rimscreen_models.results import DIRECTIONS, Eye, Outlines, Record


class Noise(Record):
    """What 95% of a stable eye's pairs stay within. For the rim, that is in every direction at once."""

    vcdr: float
    rim: float


NOISE = Noise(vcdr=0.05, rim=0.1)  # from benchmarks/comparison.py


class Difference(Record):
    earlier_vcdr: float
    vcdr: float
    rim: list[float]  # the change in its share of each of `DIRECTIONS`; below zero is thinner
    noise: Noise | None  # None where it is not known, and then nothing is marked
    cup: Literal["larger", "smaller"] | None
    thinner: list[int]
    wider: list[int]

    @property
    def worse(self) -> bool:
        return self.cup == "larger" or bool(self.thinner)


def difference(
    later: Outlines, earlier: Outlines, overlay: Overlay, eye: Eye, noise: Noise | None, turned: bool = False
) -> Difference:
    """Both outlines must be one model's. If `turned`, the later photograph is upside down.

    The figures are rounded first, so that a mark always agrees with the figures beside it.
    """
    profile, carried = measure(later, eye), measure(overlay.carry(earlier), eye)
    vcdr, earlier_vcdr = round(profile.vcdr, 2), round(measure(earlier, eye).vcdr, 2)
    rim = np.roll(np.subtract(carried.cdr, profile.cdr), turned * len(DIRECTIONS) // 2).round(2).tolist()
    limits, grown = noise or Noise(vcdr=1, rim=1), round(vcdr - earlier_vcdr, 2)
    return Difference(
        earlier_vcdr=earlier_vcdr,
        vcdr=vcdr,
        rim=rim,
        noise=noise,
        cup="larger" if grown > limits.vcdr else "smaller" if grown < -limits.vcdr else None,
        thinner=[way for way, change in zip(DIRECTIONS, rim, strict=True) if change < -limits.rim],
        wider=[way for way, change in zip(DIRECTIONS, rim, strict=True) if change > limits.rim],
    )
