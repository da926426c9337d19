"""Fit the risk model and its thresholds."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.metrics import roc_curve

from rimscreen_models.risk import Part, RiskModel, Rule
from rimscreen_models.views import Floats

Labels = NDArray[np.integer]
SENSITIVITY = 0.9
# Validation has the training cameras, where appearance alone would win. On other cameras the cup's size
# holds up better, so a strong ridge spreads the weight.
BLENDING_RIDGE = 0.05


def fit_risk(
    values: Sequence[Mapping[str, float | None]], glaucoma: Labels, sets: Sequence[str], weights: Floats
) -> RiskModel:
    """Logistic regression with an intercept for each set. Balanced, its odds are a likelihood ratio."""
    names = list(values[0])
    table = np.array([[row[name] for name in names] for row in values], float)
    known = np.ma.masked_invalid(table)
    centre, spread = np.ma.filled(np.ma.average(known, 0, weights), 0), known.std(axis=0).filled(1) + 1e-9
    parts = np.nan_to_num((table - centre) / spread)
    members = (np.array(sets)[:, None] == np.unique(sets)).astype(float)
    blend, _ = _logistic(parts, members, glaucoma, weights, BLENDING_RIDGE)
    kept = np.flatnonzero(blend >= 0.05 * blend.max())
    # The ridge also shrinks the odds, so their scale is fitted again without it.
    scale, intercepts = _logistic((parts[:, kept] @ blend[kept])[:, None], members, glaucoma, weights, 1e-3)
    slopes = scale * blend[kept]
    # A new camera gets the mean intercept. It is folded into the neutral values, so the parts add up.
    shift = float(weights @ members @ intercepts / slopes.sum())
    return RiskModel(
        parts={
            names[part]: Part(weight=slope / spread[part], neutral=centre[part] - shift * spread[part])
            for part, slope in zip(kept, slopes, strict=True)
        },
        thresholds=thresholds((parts[:, kept] + shift) @ slopes, glaucoma, weights),
    )


def thresholds(log_ratios: Floats, glaucoma: Labels, weights: Floats | None = None) -> dict[Rule, float]:
    false_rate, true_rate, cuts = roc_curve(
        glaucoma, log_ratios, sample_weight=weights, drop_intermediate=False
    )
    ratios = np.exp(np.minimum(cuts, cuts[1]) - 1e-9)
    return {
        "sensitivity": float(ratios[np.argmax(true_rate >= SENSITIVITY)]),
        "corner": float(ratios[np.hypot(false_rate, 1 - true_rate).argmin()]),
    }


def _loss(logits: Floats, glaucoma: Labels, weights: Floats) -> float:
    return float(-weights @ log_expit(np.where(glaucoma, logits, -logits)))


def _logistic(
    parts: Floats, members: Floats, glaucoma: Labels, weights: Floats, penalty: float
) -> tuple[Floats, Floats]:
    """No slope is negative: a larger cup must never argue against glaucoma."""
    design, count = np.hstack([parts, members]), parts.shape[1]
    ridge = np.r_[np.full(count, penalty), np.full(members.shape[1], 1e-4)]

    def objective(terms: Floats) -> tuple[float, Floats]:
        logits = design @ terms
        slope = design.T @ (weights * (expit(logits) - glaucoma)) + ridge * terms
        return _loss(logits, glaucoma, weights) + float(ridge @ terms**2) / 2, slope

    bounds = [(1e-6, None)] * count + [(None, None)] * members.shape[1]
    terms = minimize(objective, np.full(len(ridge), 0.1), jac=True, bounds=bounds).x
    return terms[:count], terms[count:]
