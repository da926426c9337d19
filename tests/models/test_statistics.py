import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rimscreen_models.evaluation import statistics
from rimscreen_models.evaluation.observations import overlaps
from rimscreen_models.risk_fit import fit_risk, thresholds


def test_auroc_and_its_interval_agree_with_scikit_learn_and_a_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.3
    scores = (rng.normal(size=300) + truth).round(1)  # with ties
    found = statistics.auroc(truth, scores)
    assert found.value == pytest.approx(roc_auc_score(truth, scores))
    drawn = [roc_auc_score(truth[rows], scores[rows]) for rows in rng.integers(300, size=(400, 300))]
    assert (found.low, found.high) == pytest.approx(np.quantile(drawn, (0.025, 0.975)), abs=0.012)


def test_delongs_test_keeps_its_level_and_finds_a_real_difference():
    rng = np.random.default_rng(0)
    truth = np.arange(200) < 60

    def p(noise):
        shared = truth + rng.normal(size=200)
        return statistics.delong_test(
            truth, shared + rng.normal(0, 0.3, 200), shared + rng.normal(0, noise, 200)
        )

    assert np.mean([p(0.3) < 0.05 for _ in range(400)]) == pytest.approx(0.05, abs=0.03)
    assert np.median([p(3) for _ in range(9)]) < 0.01


def test_wilsons_interval_and_figures_that_cannot_be_had():
    assert statistics.share([True] * 8 + [False] * 2) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert statistics.share([]) is statistics.auroc([1, 1, 1], [1, 2, 3]) is None


def test_overlaps():
    found = overlaps(np.array([[0, 1, 2, 2, 0]]), np.array([[0, 0, 1, 2, 0]]))
    assert found["disc"] == pytest.approx((4 / 5, 2 / 3, 0.8))
    assert found["cup"] == pytest.approx((2 / 3, 1 / 2, 0.8))


def test_the_risk_model_recovers_the_likelihood_ratio_for_a_camera_whose_offset_is_unknown():
    rng = np.random.default_rng(0)
    glaucoma, offset = np.arange(4000) % 2, np.repeat([-1, 1], 2000)
    signal = rng.normal(size=4000) + 2 * glaucoma + offset
    rows = [{"wide": value, "appearance": rng.normal(), "ssgl_vcdr": None} for value in signal]
    risk = fit_risk(rows, glaucoma, offset.astype(str), np.full(4000, 1 / 4000))
    assert list(risk.parts) == ["wide"]
    assert risk.parts["wide"].neutral == pytest.approx(1, abs=0.1)
    # The classes lie 2 apart, and the cameras double the variance within each.
    assert risk.parts["wide"].weight == pytest.approx(2 / 2, abs=0.1)


def test_thresholds():
    scores = np.r_[np.arange(10), 2.5, 5.5, np.arange(8.5, 16)]
    found = thresholds(scores, np.repeat([0, 1], 10))
    assert np.log([found["sensitivity"], found["corner"]]) == pytest.approx([5.5, 8.5])
