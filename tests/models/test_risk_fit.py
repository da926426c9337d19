import numpy as np
import pytest

from rimscreen_models.risk_fit import fit_risk


def test_the_threshold_serves_the_hardest_set_and_the_ratio_is_calibrated():
    rng = np.random.default_rng(0)
    sets = np.repeat(["healthy", "plain", "early"], (1000, 900, 100))
    glaucoma = (sets != "healthy").astype(int)
    level = np.select([sets == "plain", sets == "early"], [2, 1])
    values = [{"vcdr": one + rng.normal(), "wide": one + rng.normal(), "ssgl_vcdr": None} for one in level]
    risk = fit_risk(values, glaucoma, sets.tolist(), np.full(2000, 1 / 2000))
    ratios = np.exp([sum(risk.contributions(one).values()) for one in values])
    assert np.mean(ratios[sets == "early"] >= risk.threshold) == pytest.approx(0.905, abs=0.011)
    assert np.mean(ratios / (1 + ratios)) == pytest.approx(0.5, abs=0.01)
    assert set(risk.parts) == {"vcdr", "wide"}
