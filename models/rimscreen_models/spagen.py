"""SpaGen: a Gaussian model of the rim profile in healthy eyes and in glaucoma.

A profile is its group's mean, two harmonics round the disc, plus the eye's own random effects on the
same five terms, plus noise. The paper's variants give an eye one random effect, its level.
"""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from rimscreen_models.results import DIRECTIONS, Record
from rimscreen_models.views import Floats

Variant = Literal["one_variance", "two_variances", "one_variance_cdar", "two_variances_cdar", "correlated"]
VARIANTS: tuple[Variant, ...] = get_args(Variant)

_ANGLES = np.radians(DIRECTIONS)
BASIS = np.column_stack(
    [np.ones(24), np.sin(_ANGLES), np.cos(_ANGLES), np.sin(2 * _ANGLES), np.cos(2 * _ANGLES)]
)


class SpaGen(Record):
    """Pairs are healthy, then glaucoma."""

    variant: Variant
    coefficients: tuple[list[float], list[float]]  # on the columns of BASIS
    cdar_slope: float
    effects: list[list[float]]  # the covariance of an eye's own coefficients
    noise: tuple[float, float]  # variances

    def covariance(self, group: int) -> Floats:
        return np.asarray(BASIS @ np.array(self.effects) @ BASIS.T + self.noise[group] * np.eye(24))

    def rds(self, cdr: ArrayLike, cdar: ArrayLike) -> Floats:
        """The Rim Deformation Score: half the difference of the squared Mahalanobis distances."""
        level = np.asarray(cdr) - self.cdar_slope * np.asarray(cdar)[..., None]
        distances = []
        for group in (0, 1):
            away = level - BASIS @ self.coefficients[group]
            distances.append((away * np.linalg.solve(self.covariance(group), away.T).T).sum(axis=-1))
        return np.asarray((distances[0] - distances[1]) / 2)

    def log_likelihood_ratio(self, cdr: ArrayLike, cdar: ArrayLike) -> Floats:
        # Equation 6 leaves out the determinants, which differ when the variances do.
        healthy, glaucoma = (np.linalg.slogdet(self.covariance(group))[1] for group in (0, 1))
        return np.asarray(self.rds(cdr, cdar) + (healthy - glaucoma) / 2)


def fit_spagen(
    cdr: Floats, cdar: Floats, glaucoma: ArrayLike, variant: Variant, weights: Floats | None = None
) -> SpaGen:
    """Maximum likelihood. The basis is orthogonal, so an eye's level and its shape separate."""
    group = np.asarray(glaucoma, int)
    if min(np.bincount(group, minlength=2)) < 2:
        raise ValueError("SpaGen needs at least two healthy eyes and two with glaucoma.")
    weights = np.ones(len(cdr)) if weights is None else weights
    weights = weights / weights.sum()
    own = np.linalg.lstsq(BASIS, cdr.T)[0].T
    means = np.array([np.average(own[group == g], axis=0, weights=weights[group == g]) for g in (0, 1)])
    effects, slope = np.zeros((5, 5)), 0.0
    if variant == "correlated":
        noise = np.full(2, weights @ np.square(cdr - own @ BASIS.T).sum(axis=1) / 19)
        away = own - means[group]
        effects = (away.T * weights) @ away - noise[0] * np.linalg.inv(BASIS.T @ BASIS)
    else:
        scatter = np.square(cdr - own[:, :1] - means[group, 1:] @ BASIS[:, 1:].T).sum(axis=1)
        design = np.column_stack([1 - group, group, cdar * variant.endswith("cdar")])
        noise_of = group if variant.startswith("two") else np.zeros_like(group)
        (means[0, 0], means[1, 0], slope), effects[0, 0], noise = _fit_levels(
            own[:, 0], scatter, design, noise_of, weights
        )
    return SpaGen(
        variant=variant,
        coefficients=means.tolist(),
        cdar_slope=slope,
        effects=effects.tolist(),
        noise=noise.tolist(),
    )


def _fit_levels(
    levels: Floats, scatter: Floats, design: Floats, noise_of: ArrayLike, weights: Floats
) -> tuple[Floats, float, Floats]:
    """The fixed effects on an eye's level, the variance between eyes, and each group's noise."""
    from scipy.optimize import minimize  # slow to import, and scoring never fits

    index = np.asarray(noise_of)

    def solve(logs: Floats) -> tuple[float, Floats]:
        noise = np.exp(logs[1:])[index]
        variance = np.exp(logs[0]) + noise / 24
        root = np.sqrt(weights / variance)
        fixed = np.linalg.lstsq(design * root[:, None], levels * root)[0]
        between = np.log(variance) + np.square(levels - design @ fixed) / variance
        return float(weights @ (between + 23 * np.log(noise) + scatter / noise)), fixed

    start = np.log([levels.var(), *[scatter.mean() / 23] * (index.max() + 1)])
    logs = minimize(lambda logs: solve(logs)[0], start, method="L-BFGS-B", options={"ftol": 1e-13}).x
    return solve(logs)[1], float(np.exp(logs[0])), np.resize(np.exp(logs[1:]), 2)
