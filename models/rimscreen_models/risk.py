"""The risk model: a sum of a few parts, which is the log of a likelihood ratio."""

from collections.abc import Mapping, Sequence
from typing import Literal

from rimscreen_models.results import Band, Record

Rule = Literal["sensitivity", "corner"]

DEFAULT_PREVALENCE = 0.04
PART_NAMES = {
    "rds": "Rim profile (SpaGen)",
    "vcdr": "vCDR",
    "ssgl_vcdr": "Second opinion (SSGL)",
    "appearance": "Appearance of the disc",
    "wide": "The disc and its surroundings",
    "local": "Likeness to this programme's cases",
}


class Part(Record):
    weight: float
    neutral: float  # the value that argues neither way


class RiskModel(Record):
    parts: dict[str, Part]
    thresholds: dict[Rule, float]  # likelihood ratios, so a change of prevalence changes no referral
    rule: Rule = "sensitivity"
    high: float | None = None  # the likelihood ratio from which the band is high; None if it has no bands
    local: list[float] | None = None  # weights on the wide network's features, from `adapt`

    @property
    def threshold(self) -> float:
        return self.thresholds[self.rule]

    def band(self, likelihood_ratio: float) -> Band | None:
        if self.high is None:
            return None
        if likelihood_ratio < self.threshold:
            return "low"
        return "borderline" if likelihood_ratio < self.high else "high"

    def likeness(self, features: Sequence[float] | None) -> float | None:
        """The value of the `local` part."""
        if self.local is None or features is None:
            return None
        return sum(weight * feature for weight, feature in zip(self.local, features, strict=True))

    def contributions(self, values: Mapping[str, float | None]) -> dict[str, float]:
        return {
            name: 0.0 if (value := values[name]) is None else part.weight * (value - part.neutral)
            for name, part in self.parts.items()
        }
