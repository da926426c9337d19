"""Fit the risk model and its thresholds."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from rimscreen_models.risk import Part, RiskModel, Rule
from rimscreen_models.views import Floats

Diagnoses = NDArray[np.integer]
SENSITIVITY = 0.9
FEWEST_CASES = 30  # for a set to have a say of its own in the threshold
HIGH = 10.0  # the likelihood ratio at which the high band starts
# Which part holds up best differs from camera to camera, so a strong ridge spreads the weight.
BLENDING_RIDGE = 0.05
# The trial that speaks for the wide network has learnt less than it, so the fit gives it too small a say.
# Half raises validation's AUROC on the hardest sets, and costs the left-out ones 0.01 at most.
WIDE_SHARE = 0.5


def fit_risk(
    values: Sequence[Mapping[str, float | None]], glaucoma: Diagnoses, sets: Sequence[str], weights: Floats
) -> RiskModel:
    """Logistic regression. With the two classes weighted alike, its odds are a likelihood ratio."""
    names = list(values[0])
    table = np.array([[row[name] for name in names] for row in values], float)
    known = np.ma.masked_invalid(table)
    centre, spread = np.ma.filled(np.ma.average(known, 0, weights), 0), known.std(axis=0).filled(1) + 1e-9
    parts = np.nan_to_num((table - centre) / spread)
    blend, _ = logistic(parts, glaucoma, weights, np.full(len(names), BLENDING_RIDGE))
    wide = names.index("wide")
    blend[wide] = max(blend[wide], (blend.sum() - blend[wide]) * WIDE_SHARE / (1 - WIDE_SHARE))
    kept = np.flatnonzero(blend >= 0.05 * blend.max())
    scale, intercept = calibration(parts[:, kept] @ blend[kept], glaucoma, weights)
    slopes = scale * blend[kept]
    shift = intercept / slopes.sum()  # folded into the neutral values, so that the parts add up
    log_ratios = (parts[:, kept] + shift) @ slopes
    cuts = thresholds(log_ratios, glaucoma, weights)
    for name in set(sets):
        if len(cases := log_ratios[(np.array(sets) == name) & (glaucoma == 1)]) >= FEWEST_CASES:
            lowest = np.quantile(cases, 1 - SENSITIVITY, method="lower")
            cuts["sensitivity"] = min(cuts["sensitivity"], float(np.exp(lowest - 1e-9)))
    return RiskModel(
        parts={
            names[part]: Part(weight=slope / spread[part], neutral=centre[part] - shift * spread[part])
            for part, slope in zip(kept, slopes, strict=True)
        },
        thresholds=cuts,
        high=HIGH,
    )


def thresholds(log_ratios: Floats, glaucoma: Diagnoses, weights: Floats | None = None) -> dict[Rule, float]:
    order = np.argsort(-log_ratios)
    counted = np.ones(len(order)) if weights is None else weights[order]
    false_rate, true_rate = (
        np.cumsum(members) / members.sum()
        for members in (counted * (glaucoma[order] == kind) for kind in (0, 1))
    )
    ratios = np.exp(log_ratios[order] - 1e-9)
    return {
        "sensitivity": float(ratios[np.argmax(true_rate >= SENSITIVITY - 1e-9)]),
        "corner": float(ratios[np.hypot(false_rate, 1 - true_rate).argmin()]),
    }


def calibration(scores: Floats, glaucoma: Diagnoses, weights: Floats) -> tuple[float, float]:
    """The slope and intercept that turn scores, which a ridge has shrunk, into log odds."""
    (slope,), intercept = logistic(scores[:, None], glaucoma, weights, np.array([1e-3]))
    return float(slope), intercept


def log_loss(logits: Floats, glaucoma: Diagnoses, weights: Floats) -> float:
    return float(-weights @ log_expit(np.where(glaucoma, logits, -logits)))


def logistic(
    columns: Floats, glaucoma: Diagnoses, weights: Floats, ridges: Floats, free: int = 0
) -> tuple[Floats, float]:
    """Slopes and an intercept. Only the last `free` may be negative: a larger cup never argues for health."""
    design, ridge = np.column_stack([columns, np.ones(len(columns))]), np.r_[ridges, 1e-4]

    def objective(terms: Floats) -> tuple[float, Floats]:
        logits = design @ terms
        slope = design.T @ (weights * (expit(logits) - glaucoma)) + ridge * terms
        return log_loss(logits, glaucoma, weights) + float(ridge @ terms**2) / 2, slope

    bounds = [(1e-6, None)] * (len(ridges) - free) + [(None, None)] * (free + 1)
    terms = minimize(objective, np.zeros(len(ridge)), jac=True, bounds=bounds).x
    return terms[:-1], float(terms[-1])
