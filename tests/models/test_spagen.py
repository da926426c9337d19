import numpy as np
import pytest
from scipy.stats import multivariate_normal

from rimscreen_models.assessment import posterior
from rimscreen_models.spagen import VARIANTS, fit_spagen

ANGLES = 2 * np.pi * np.arange(24) / 24
TERMS = np.array([np.ones(24), np.sin(ANGLES), np.cos(ANGLES), np.sin(2 * ANGLES), np.cos(2 * ANGLES)])
MEANS = np.array([[0.45, 0.01, 0.04, 0, 0.01], [0.6, -0.02, 0.05, 0.01, -0.02]])


def simulate(eyes, effects, noise, slope=0.0):
    rng = np.random.default_rng(1)
    group, cdar = (rng.random(eyes) < 0.3).astype(int), rng.uniform(0.1, 0.6, eyes)
    own = MEANS[group] + rng.multivariate_normal(np.zeros(5), effects, eyes)
    errors = rng.normal(size=(eyes, 24)) * np.sqrt(noise)[group, None]
    return own @ TERMS + slope * cdar[:, None] + errors, cdar, group


def densities(model, cdr, cdar):
    shared = TERMS.T @ np.array(model.effects) @ TERMS
    level = cdr - model.cdar_slope * cdar[:, None]
    groups = zip(model.coefficients, model.noise, strict=True)
    normals = [multivariate_normal(mean @ TERMS, shared + noise * np.eye(24)) for mean, noise in groups]
    return np.array([normal.logpdf(level) for normal in normals])


def test_the_papers_model_recovers_simulated_parameters():
    eyes = simulate(5000, np.diag([0.004, 0, 0, 0, 0]), [0.0004, 0.0016], slope=0.3)
    model = fit_spagen(*eyes, "two_variances_cdar")
    assert np.array(model.coefficients) == pytest.approx(MEANS, abs=0.008)
    assert (model.cdar_slope, model.effects[0][0]) == pytest.approx((0.3, 0.004), rel=0.07)
    assert model.noise == pytest.approx((0.0004, 0.0016), rel=0.03)


def test_the_correlated_model_recovers_simulated_parameters():
    effects = np.diag([0.004, 0.001, 0.002, 0.0005, 0.0003])
    effects[0, 2] = effects[2, 0] = 0.0015
    model = fit_spagen(*simulate(8000, effects, [0.0009, 0.0009]), "correlated")
    assert np.array(model.effects) == pytest.approx(effects, abs=1.5e-4)
    assert model.noise == pytest.approx((0.0009, 0.0009), rel=0.02)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_bayes_rule_at_a_maximum_of_the_likelihood(variant):
    cdr, cdar, group = simulate(200, np.diag([0.004, 0.001, 0.001, 0.0005, 0.0003]), [0.0004, 0.0009], 0.2)
    model = fit_spagen(cdr, cdar, group, variant)
    healthy, glaucoma = densities(model, cdr, cdar)
    assert model.log_likelihood_ratio(cdr, cdar) == pytest.approx(glaucoma - healthy)
    bayes = 1 / (1 + 0.8 / 0.2 * np.exp(healthy[0] - glaucoma[0]))
    assert posterior(float(model.log_likelihood_ratio(cdr[0], cdar[0])), 0.2) == pytest.approx(bayes)
    assert np.allclose(model.rds(cdr, cdar), glaucoma - healthy) == ("two" not in variant)

    def likelihood(model):
        return densities(model, cdr, cdar)[group, np.arange(200)].sum()

    for name in ("coefficients", "effects", "noise", "cdar_slope"):
        for factor in (0.98, 1.02):
            nudged = model.model_copy(update={name: np.multiply(getattr(model, name), factor)})
            assert likelihood(nudged) <= likelihood(model) + 1e-6
