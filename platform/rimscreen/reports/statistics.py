"""Weighted figures with 95% intervals, in which all of a patient's eyes and visits are one cluster.

Each variance is the sandwich: every row's influence on the figure is summed by patient, and squared.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, Field
from scipy import special

from rimscreen.reports.frames import Array

Z = NormalDist().inv_cdf(0.975)
FEWEST_PATIENTS = 20
WIDEST = 0.3  # of an interval that still tells something


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    too_few: bool = Field(description="The numbers are too small to tell.")
    error: float = Field(0, exclude=True)
    size: float = Field(0, exclude=True)  # the independent, unweighted rows that would tell as much

    def scaled(self, times: float, plus: float = 0) -> "Estimate":
        low, high = sorted(plus + times * limit for limit in (self.low, self.high))
        return Estimate(value=plus + times * self.value, low=low, high=high, too_few=self.too_few)


@dataclass(frozen=True)
class Sample:
    """Whose each row is, and how many rows it stands for."""

    patients: Array
    weights: Array

    @classmethod
    def whole(cls, patients: Array) -> "Sample":
        return cls(patients, np.ones(len(patients)))

    def __getitem__(self, rows: Array) -> "Sample":
        return Sample(self.patients[rows], self.weights[rows])

    def variance(self, influences: Array) -> float:
        return float(np.square(np.bincount(self.patients, self.weights * influences)).sum())

    def is_small(self) -> bool:
        # Hardly anyone has a hundred rows, so a long sample need not be counted in full.
        return len(np.unique(self.patients[: 100 * FEWEST_PATIENTS])) < FEWEST_PATIENTS


def wilson(share: float, size: float, z: float = Z) -> tuple[float, float]:
    centre = share + z * z / (2 * size)
    margin = z * math.sqrt(share * (1 - share) / size + (z / (2 * size)) ** 2)
    return max((centre - margin) / (1 + z * z / size), 0), min((centre + margin) / (1 + z * z / size), 1)


def share(hits: Array, sample: Sample, unseen: float = 0) -> Estimate | None:
    """With Wilson's interval, on the effective size.

    A sample that happened to find no miss would look too sure. So the lower limit allows for one more,
    of the weight `unseen`.
    """
    if not len(hits):
        return None
    total = float(sample.weights.sum())
    value = float(sample.weights[hits].sum() / total) if not hits.all() else 1.0
    variance = sample.variance(hits - value) / total**2
    # With no variance to go by, each patient counts as one row.
    size = value * (1 - value) / variance if variance > 1e-18 else total**2 / sample.variance(np.ones(1))
    size = min(size, len(hits))
    low, high = wilson(value, size)
    if unseen:
        lower = value * total / (total + unseen)
        wider = (variance * total**2 + (unseen * lower) ** 2) / (total + unseen) ** 2
        low = min(low, wilson(lower, min(size, lower * (1 - lower) / wider))[0]) if lower else 0
    return _estimate(value, low, high, sample.is_small(), variance, size)


def is_below(one: Estimate, other: Estimate, chance: float) -> bool:
    """Whether one share is under another, but for this chance. By Newcombe's interval of a difference."""
    z = -NormalDist().inv_cdf(chance)
    up, down = (
        wilson(one.value, one.size, z)[1] - one.value,
        other.value - wilson(other.value, other.size, z)[0],
    )
    return other.value - one.value > math.hypot(up, down)


def confusion(first: Array, second: Array, kinds: int, weights: Array | None = None) -> Array:
    return np.bincount(first.astype(int) * kinds + second, weights, kinds * kinds).reshape(kinds, kinds)


def kappa(first: Array, second: Array, kinds: int, sample: Sample) -> Estimate | None:
    """Cohen's. None if both readers only ever gave one answer, the same."""
    if not len(first):
        return None
    total = sample.weights.sum()
    table = confusion(first, second, kinds, sample.weights) / total
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    by_chance, differ = float(1 - rows @ columns), first != second
    if by_chance < 1e-12:
        return None
    lack = float(sample.weights[differ].sum() / total) / by_chance  # which is 1 - kappa
    influences = (differ - lack * (2 - columns[first] - rows[second] - by_chance)) / by_chance
    variance = sample.variance(influences) / total**2
    spread = math.exp(Z * math.sqrt(variance) / lack) if lack else 1
    least, most = lack / spread, lack * spread
    if differ.sum() < 10 and (few := share(differ, sample)):  # too few for the variance to be trusted
        most = max(most, few.high / by_chance)
    return _estimate(1 - lack, max(1 - most, -1), 1 - least, sample.is_small(), variance)


@dataclass(frozen=True)
class Roc:
    area: Estimate
    false_positives: Array
    true_positives: Array


def roc(cases: Array, scores: Array, sample: Sample, unseen: float = 0) -> Roc | None:
    """The area's variance is DeLong's, weighted and clustered.

    As in `share`, its lower limit allows for an unseen case: one that scores like a middling healthy eye.
    """
    if cases.all() or not cases.any():
        return None
    _, ranks = np.unique(-scores, return_inverse=True)
    case_total, other_total = sample.weights[cases].sum(), sample.weights[~cases].sum()
    at_cases = np.bincount(ranks, sample.weights * cases) / case_total
    at_others = np.bincount(ranks, sample.weights * ~cases) / other_total
    true, false = at_cases.cumsum(), at_others.cumsum()
    others_below, cases_above = 1 - false + at_others / 2, true - at_cases / 2
    area = min(max(float(at_cases @ others_below), 0), 1)
    variance = sample.variance(
        np.where(cases, (others_below[ranks] - area) / case_total, (cases_above[ranks] - area) / other_total)
    )
    if 1e-9 < area < 1 - 1e-9:
        low, high = _logit_interval(area, variance)
    else:
        low, high = wilson(area, min(len(np.unique(sample.patients[rows])) for rows in (cases, ~cases)))
    if unseen:
        lower = (area * case_total + unseen / 2) / (case_total + unseen)
        wider = (variance * case_total**2 + (unseen * (lower - 0.5)) ** 2) / (case_total + unseen) ** 2
        low = min(low, _logit_interval(lower, wider)[0])
    small = sample[cases].is_small() or sample[~cases].is_small()
    return Roc(_estimate(area, low, high, small, variance), np.append(0, false), np.append(0, true))


def _logit_interval(value: float, variance: float) -> tuple[float, float]:
    middle, margin = special.logit(value), Z * math.sqrt(variance) / (value * (1 - value))
    return special.expit(middle - margin), special.expit(middle + margin)


def shift(values: Array, later: Array, sample: Sample) -> Estimate | None:
    """How far the later rows' mean lies from the earlier ones', in the earlier ones' standard deviations."""
    before, after = values[~later], values[later]
    if len(before) < 2 or not len(after) or (spread := before.std(ddof=1)) < 1e-12:
        return None
    influences = np.where(later, (values - after.mean()) / len(after), (before.mean() - values) / len(before))
    value, variance = (after.mean() - before.mean()) / spread, sample.variance(influences) / spread**2
    error = math.sqrt(variance)
    too_few = sample[later].is_small() or sample[~later].is_small() or Z * error > WIDEST
    return Estimate(value=value, low=value - Z * error, high=value + Z * error, too_few=too_few, error=error)


def funnel_limit(centre: float, sizes: Array, chance: float) -> Array:
    """The rate that a site of each size stays under with this chance: a smoothed binomial quantile."""
    sizes = np.maximum(np.round(sizes), 1).astype(int)
    if not 0 < centre < 1:
        return np.full(len(sizes), centre)
    count = np.clip(np.ceil(special.bdtrik(chance, sizes, centre)), 0, sizes)
    count[special.bdtr(0, sizes, centre) >= chance] = 0
    return np.asarray(np.clip((count + 0.5 - _overshoot(count, sizes, centre, chance)) / sizes, 0, 1))


def _overshoot(count: Array, sizes: Array, centre: float, chance: float) -> Array:
    up_to = special.bdtr(count, sizes, centre)
    below = np.where(count > 0, special.bdtr(np.maximum(count - 1, 0), sizes, centre), 0)
    return np.asarray((up_to - chance) / (up_to - below))


def _estimate(
    value: float, low: float, high: float, small: bool, variance: float, size: float = 0
) -> Estimate:
    low, high = min(low, value), max(high, value)
    too_few = small or high - low > WIDEST
    return Estimate(value=value, low=low, high=high, too_few=too_few, error=math.sqrt(variance), size=size)
