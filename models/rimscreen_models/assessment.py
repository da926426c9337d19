"""Outlines and an eye in; the profile and the risk out. Pure, and quick enough for a web request."""

import math

from rimscreen_models.bundle import Fitted
from rimscreen_models.profile import measure
from rimscreen_models.results import DIRECTIONS, Assessment, Disc, Eye, Flag, Profile, Reading
from rimscreen_models.risk import DEFAULT_PREVALENCE
from rimscreen_models.spagen import SpaGen

SURE_OF_EYE = 0.9
POOR_QUALITY = 0.3


def assess(fitted: Fitted, reading: Reading, eye: Eye, prevalence: float | None = None) -> Assessment:
    disc = reading.disc
    if disc is None:
        raise ValueError("An ungradable picture has nothing to assess.")
    prevalence = DEFAULT_PREVALENCE if prevalence is None else prevalence
    profile = measure(disc.outlines, eye)
    local = {"local": fitted.risk.likeness(disc.features)}
    values = evidence(fitted.spagen, disc, profile) | local
    if eye != disc.seen_eye:
        # Either the label or the picture's orientation is wrong. A wrong label must not lower the risk.
        as_seen = evidence(fitted.spagen, disc, measure(disc.outlines, disc.seen_eye)) | local
        counted = max(values, as_seen, key=lambda parts: sum(fitted.risk.contributions(parts).values()))
    else:
        counted = values
    contributions = fitted.risk.contributions(counted)
    log_ratio = sum(contributions.values())
    ratio = math.exp(_bounded(log_ratio))
    raised: dict[Flag, bool] = {
        "eye_disagrees": eye != disc.seen_eye and disc.seen_eye_confidence > SURE_OF_EYE,
        "second_opinion_disagrees": disc.ssgl_vcdr is not None
        and abs(disc.ssgl_vcdr - profile.vcdr) > fitted.ssgl_disagreement,
        "poor_quality": reading.quality < POOR_QUALITY,
    }
    spagen_ratio = float(fitted.spagen.log_likelihood_ratio(profile.cdr, profile.cdar))
    return Assessment(
        profile=profile,
        thin_directions=[
            direction
            for direction, cdr, high in zip(DIRECTIONS, profile.cdr, fitted.healthy.high, strict=True)
            if cdr > high
        ],
        spagen_probability=posterior(spagen_ratio, prevalence),
        rds=values["rds"],
        ssgl_vcdr=disc.ssgl_vcdr,
        likelihood_ratio=ratio,
        contributions=contributions,
        risk=posterior(log_ratio, prevalence),
        suggestion="refer" if ratio >= fitted.risk.threshold else "no_refer",
        band=fitted.risk.band(ratio),
        flags=[flag for flag, is_raised in raised.items() if is_raised],
    )


def evidence(spagen: SpaGen, disc: Disc, profile: Profile) -> dict[str, float | None]:
    """The value of each part that a risk model may use."""
    return {
        "rds": float(spagen.rds(profile.cdr, profile.cdar)),
        "vcdr": profile.vcdr,
        "ssgl_vcdr": disc.ssgl_vcdr,
        "appearance": disc.appearance,
        "wide": disc.wide,
    }


def posterior(log_ratio: float, prevalence: float) -> float:
    if not 0 < prevalence < 1:
        raise ValueError("The prevalence must lie between 0 and 1.")
    odds = math.exp(_bounded(log_ratio)) * prevalence / (1 - prevalence)
    return odds / (1 + odds)


def _bounded(log_ratio: float) -> float:
    return max(-30.0, min(log_ratio, 30.0))
