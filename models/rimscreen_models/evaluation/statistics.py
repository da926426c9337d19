"""Figures with 95% intervals. Each photograph counts as independent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from rimscreen_models.views import Floats

Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean(values: ArrayLike) -> Estimate | None:
    """With a percentile bootstrap's interval, since overlaps and errors are skewed."""
    sample = np.asarray(values, float)
    if not len(sample):
        return None
    rng = np.random.default_rng(0)
    low, high = np.quantile([rng.choice(sample, len(sample)).mean() for _ in range(2000)], (0.025, 0.975))
    return Estimate(float(sample.mean()), float(low), float(high))


def share(hits: ArrayLike) -> Estimate | None:
    """With Wilson's interval."""
    sample = np.asarray(hits, bool)
    if not len(sample):
        return None
    low, high = stats.binomtest(int(sample.sum()), len(sample)).proportion_ci(method="wilson")
    return Estimate(float(sample.mean()), float(low), float(high))


def correlation(a: ArrayLike, b: ArrayLike) -> Estimate | None:
    if np.size(a) < 4 or not np.ptp(a) or not np.ptp(b):
        return None
    found = stats.pearsonr(a, b)
    return Estimate(float(found.statistic), *map(float, found.confidence_interval()))


def area(truth: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve."""
    return float(_placements(truth, scores)[0].mean())


def auroc(truth: ArrayLike, scores: ArrayLike) -> Estimate | None:
    """With DeLong's interval. None without two of each class."""
    if not _both_classes(truth):
        return None
    cases, controls = _placements(truth, scores)
    value, margin = float(cases.mean()), Z * _standard_error(cases, controls)
    return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))


def delong_test(truth: ArrayLike, a: ArrayLike, b: ArrayLike) -> float | None:
    """The two-sided p that two scores of the same eyes have the same AUROC."""
    if not _both_classes(truth):
        return None
    cases, controls = (x - y for x, y in zip(_placements(truth, a), _placements(truth, b), strict=True))
    error = max(_standard_error(cases, controls), 1e-12)
    return float(2 * stats.norm.sf(abs(cases.mean()) / error))


def _both_classes(truth: ArrayLike) -> bool:
    return bool(np.bincount(np.asarray(truth, int), minlength=2).min() >= 2)


def _placements(truth: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    """For each case the share of controls below it, and for each control the share of cases above."""
    is_case, values = np.asarray(truth, bool), np.asarray(scores, float)
    ranks = stats.rankdata(values)
    cases = (ranks[is_case] - stats.rankdata(values[is_case])) / (~is_case).sum()
    controls = 1 - (ranks[~is_case] - stats.rankdata(values[~is_case])) / is_case.sum()
    return cases, controls


def _standard_error(cases: Floats, controls: Floats) -> float:
    return float(np.sqrt(cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls)))
