"""Refit the risk for one camera from its diagnoses. It needs readings only: no picture, and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Fitted
from rimscreen_models.evaluation.statistics import area
from rimscreen_models.results import Eye, Reading
from rimscreen_models.risk import Part, RiskModel, Rule
from rimscreen_models.risk_fit import HIGH, Diagnoses, calibration, log_loss, logistic, thresholds
from rimscreen_models.views import Floats

FEWEST_PATIENTS = 15  # with glaucoma, and without
FOLDS, REPEATS = 5, 3
RIDGES = (1.0, 0.1, 0.01, 0.002)
COMPONENTS = 64  # of the features; a few hundred photographs say nothing of the rest
SMALLEST_GAIN = 0.01  # in AUROC
LEAST_AGREEMENT = 0.6  # an AUROC under this, before adapting, points at the diagnoses
QUALITY_SEPARATES = 0.7
Rows = NDArray[np.bool_]


class Diagnosed(NamedTuple):
    patient: str
    glaucoma: bool
    reading: Reading
    eye: Eye | None = None  # as stated; without it, as seen


class Accuracy(NamedTuple):
    auroc: float
    sensitivity: float
    specificity: float


@dataclass(frozen=True)
class Adaptation:
    photographs: int
    patients: int
    before: Accuracy
    after: Accuracy  # on patients whom that fit had not seen
    gain: tuple[float, float]  # the 90% interval of the gain in AUROC
    quality_auroc: float  # of picture quality alone, whichever way it points
    fitted: Fitted | None  # None unless the gain is real

    @property
    def warning(self) -> str | None:
        if self.quality_auroc < QUALITY_SEPARATES:
            return None
        return (
            f"Picture quality alone separates the diagnoses (AUROC {self.quality_auroc:.2f}), so a fit may "
            "learn how the two groups were photographed. Draw both from the same clinics and days."
        )


@dataclass(frozen=True)
class _Sample:
    log_ratios: Floats
    features: Floats
    glaucoma: Diagnoses
    patients: NDArray[np.integer]

    def __getitem__(self, rows: Rows) -> "_Sample":
        return _Sample(self.log_ratios[rows], self.features[rows], self.glaucoma[rows], self.patients[rows])

    @property
    def weights(self) -> Floats:
        """The two classes count alike, and so do the patients in each, however often photographed."""
        each = 1 / np.bincount(self.patients)[self.patients]
        return np.asarray(each / np.bincount(self.glaucoma, each)[self.glaucoma] / 2)

    def folds(self, seed: int) -> Iterator[Rows]:
        """The rows to hold aside in turn: whole patients, with the cases dealt evenly."""
        everyone = np.random.default_rng(seed).permutation(np.unique(self.patients))
        dealt = everyone[np.argsort(np.isin(everyone, self.patients[self.glaucoma == 1]), kind="stable")]
        return (np.isin(self.patients, dealt[fold::FOLDS]) for fold in range(FOLDS))


class _Line(NamedTuple):
    """A new log likelihood ratio, from the old one and the features."""

    slope: float
    local: Floats
    intercept: float

    def __call__(self, sample: _Sample) -> Floats:
        return np.asarray(self.slope * sample.log_ratios + sample.features @ self.local + self.intercept)


def adapt(fitted: Fitted, diagnosed: Sequence[Diagnosed]) -> Adaptation:
    """The readings must come from the networks that `fitted` goes with. Ungradable ones are passed over."""
    check_adaptable(fitted)
    scored = [one for one in diagnosed if one.reading.disc]
    sample = _sample(fitted, scored)
    before = _accuracy(sample.log_ratios, sample.log_ratios >= np.log(fitted.risk.threshold), sample.glaucoma)
    if before.auroc < LEAST_AGREEMENT:
        raise ValueError(
            f"The diagnoses barely agree with the model (AUROC {before.auroc:.2f}). "
            "Check that each is beside its own photograph, and that 1 means glaucoma."
        )
    scores, referred = np.zeros((2, REPEATS, len(scored)))
    for repeat in range(REPEATS):
        for aside in sample.folds(repeat):
            line, cuts = _fit(sample[~aside])
            scores[repeat, aside] = line(sample[aside])
            referred[repeat, aside] = scores[repeat, aside] >= np.log(cuts[fitted.risk.rule])
    each = [_accuracy(*pair, sample.glaucoma) for pair in zip(scores, referred, strict=True)]
    after, gain = Accuracy(*map(float, np.mean(each, axis=0))), _gain(sample, scores)
    is_real = gain[0] > 0 and after.auroc - before.auroc >= SMALLEST_GAIN
    quality = area(sample.glaucoma, [one.reading.quality for one in scored])
    return Adaptation(
        photographs=len(scored),
        patients=len(np.unique(sample.patients)),
        before=before,
        after=after,
        gain=gain,
        quality_auroc=max(quality, 1 - quality),
        fitted=fitted.model_copy(update={"name": "adapted", "risk": _risk(fitted.risk, *_fit(sample))})
        if is_real
        else None,
    )


def check_adaptable(fitted: Fitted) -> None:
    if fitted.format < 2:
        raise ValueError(f"{fitted.version} has no wide network, so it cannot be adapted. Use a newer model.")


def _sample(fitted: Fitted, scored: Sequence[Diagnosed]) -> _Sample:
    cases = {one.patient for one in scored if one.glaucoma}
    healthy = {one.patient for one in scored if not one.glaucoma}
    if min(len(cases), len(healthy)) < FEWEST_PATIENTS:
        raise ValueError(
            f"There are gradable photographs of {len(cases)} patients with glaucoma and {len(healthy)} "
            f"without. It takes {FEWEST_PATIENTS} of each. Aim for 200 photographs."
        )
    ratios, features = [], []
    for one in scored:
        if not (disc := one.reading.disc) or disc.features is None:
            raise ValueError(f"The readings by {one.reading.model} have no features. Analyse them again.")
        ratios.append(assess(fitted, one.reading, one.eye or disc.seen_eye).likelihood_ratio)
        features.append(disc.features)
    patients = np.unique([one.patient for one in scored], return_inverse=True)[1]
    return _Sample(
        np.log(ratios), np.array(features), np.array([one.glaucoma for one in scored], int), patients
    )


def _fit(sample: _Sample) -> tuple[_Line, dict[Rule, float]]:
    """The ridge, the scale and the thresholds all come from an inner cross-validation."""
    unseen = np.zeros((len(RIDGES), len(sample.glaucoma)))
    for aside in sample.folds(0):
        unseen[:, aside] = [line(sample[aside]) for line in _lines(sample[~aside], RIDGES)]
    glaucoma, weights = sample.glaucoma, sample.weights
    best = int(np.argmin([log_loss(scores, glaucoma, weights) for scores in unseen]))
    scale, shift = calibration(unseen[best], glaucoma, weights)
    (line,) = _lines(sample, [RIDGES[best]])
    calibrated = _Line(scale * line.slope, scale * line.local, scale * line.intercept + shift)
    return calibrated, thresholds(scale * unseen[best] + shift, glaucoma, weights)


def _lines(sample: _Sample, ridges: Sequence[float]) -> Iterator[_Line]:
    centre = sample.features.mean(axis=0)
    centred = sample.features - centre
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -COMPONENTS:]
    axes *= 4 / (np.sqrt(centred.var(axis=0).sum()) + 1e-9)  # so that a ridge means the same for any network
    columns, count = np.column_stack([sample.log_ratios, centred @ axes]), axes.shape[1]
    for ridge in ridges:
        penalties = np.r_[1e-3, np.full(count, ridge)]
        slopes, intercept = logistic(columns, sample.glaucoma, sample.weights, penalties, free=count)
        local = axes @ slopes[1:]
        yield _Line(float(slopes[0]), local, intercept - float(centre @ local))


def _risk(old: RiskModel, line: _Line, cuts: dict[Rule, float]) -> RiskModel:
    parts = {
        name: Part(weight=line.slope * part.weight, neutral=part.neutral) for name, part in old.parts.items()
    }
    local, neutral = line.local, -line.intercept
    if old.local:  # adapted before
        local = local + parts["local"].weight * np.array(old.local)
        neutral += parts["local"].weight * parts["local"].neutral
    parts["local"] = Part(weight=1, neutral=neutral)
    return RiskModel(parts=parts, thresholds=cuts, rule=old.rule, high=HIGH, local=local.round(6).tolist())


def _gain(sample: _Sample, scores: Floats) -> tuple[float, float]:
    """By a bootstrap over patients, since one person's photographs are alike."""
    rng = np.random.default_rng(0)
    rows_of = [np.flatnonzero(sample.patients == patient) for patient in np.unique(sample.patients)]
    gains: list[float] = []
    while len(gains) < 600:
        rows = np.concatenate([rows_of[drawn] for drawn in rng.integers(len(rows_of), size=len(rows_of))])
        if np.ptp(glaucoma := sample.glaucoma[rows]):
            after = area(glaucoma, scores[len(gains) % REPEATS][rows])
            gains.append(after - area(glaucoma, sample.log_ratios[rows]))
    low, high = np.quantile(gains, (0.05, 0.95))
    return float(low), float(high)


def _accuracy(scores: Floats, referred: Floats | Rows, glaucoma: Diagnoses) -> Accuracy:
    caught, wrongly = (float(referred[glaucoma == kind].mean()) for kind in (1, 0))
    return Accuracy(area(glaucoma, scores), caught, 1 - wrongly)
