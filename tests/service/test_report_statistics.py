"""The reports' statistics, against scikit-learn, statsmodels and SciPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from rimscreen.reports import charts
from rimscreen.reports.funnels import funnel_of
from rimscreen.reports.statistics import Sample, confusion, funnel_limit, is_below, kappa, roc, share, shift
from rimscreen_models.evaluation.statistics import auroc


@pytest.fixture
def eyes():
    """Two alike for each patient, weighted, with two readers' grades and tied scores."""
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(300), 2)
    truth = rng.choice(3, 300, p=[0.7, 0.2, 0.1])[patients]
    first, second = (np.where(rng.random(600) < 0.8, truth, rng.integers(3, size=600)) for _ in range(2))
    scores = (1.5 * (first == 1) + rng.normal(size=300)[patients]).round(1)
    return first, second, scores, Sample(patients, rng.choice([1.0, 10.0], 300)[patients])


def jackknife(figure, sample):
    """The standard error, by leaving out each patient in turn."""
    values = np.array([figure(sample.patients != one) for one in np.unique(sample.patients)])
    return np.sqrt((len(values) - 1) * values.var())


@pytest.mark.parametrize(("hits", "size"), [(0, 7), (7, 7), (3, 10), (81, 263)])
def test_a_plain_share_has_wilsons_interval(hits, size):
    found = share(np.arange(size) < hits, Sample.whole(np.arange(size)))
    assert (found.low, found.high) == pytest.approx(proportion_confint(hits, size, method="wilson"))
    assert found.too_few == (size < 20)


def test_a_weighted_share_has_the_cluster_robust_error(eyes):
    first, _, _, sample = eyes
    options = {"groups": sample.patients, "use_correction": False}
    fit = sm.WLS(1.0 * (first == 1), np.ones(600), sample.weights).fit(cov_type="cluster", cov_kwds=options)
    found = share(first == 1, sample)
    assert (found.value, found.error) == pytest.approx((fit.params[0], fit.bse[0]))


@pytest.mark.parametrize("hits", [0, 12, 40])
def test_a_second_eye_that_only_repeats_the_first_tells_nothing_more(hits):
    one, patients = np.arange(40) < hits, np.arange(40)
    both = share(np.tile(one, 2), Sample.whole(np.tile(patients, 2)))
    assert both.model_dump() == pytest.approx(share(one, Sample.whole(patients)).model_dump())


def test_kappa(eyes):
    first, second, _, sample = eyes

    def expected(rows):
        return metrics.cohen_kappa_score(first[rows], second[rows], sample_weight=sample.weights[rows])

    table = metrics.confusion_matrix(first, second, sample_weight=sample.weights)
    assert confusion(first, second, 3, sample.weights) == pytest.approx(table)
    found = kappa(first, second, 3, sample)
    assert found.value == pytest.approx(expected(slice(None)))
    assert found.error == pytest.approx(jackknife(expected, sample), rel=0.03)
    plain = kappa(first, second, 3, Sample.whole(np.arange(600)))
    assert plain.error == pytest.approx(cohens_kappa(confusion(first, second, 3)).std_kappa)


def test_full_agreement_on_a_few_eyes_is_not_certainty():
    grades = np.array([0] * 28 + [1] * 2)
    found = kappa(grades, grades, 3, Sample.whole(np.arange(30)))
    assert (found.value, found.too_few) == (1, True)
    assert kappa(0 * grades, 0 * grades, 3, Sample.whole(np.arange(30))) is None


def test_roc(eyes):
    first, _, scores, sample = eyes
    cases = first == 1

    def expected(rows):
        return metrics.roc_auc_score(cases[rows], scores[rows], sample_weight=sample.weights[rows])

    found = roc(cases, scores, sample)
    false, true, _ = metrics.roc_curve(cases, scores, sample_weight=sample.weights, drop_intermediate=False)
    assert (found.false_positives, found.true_positives) == (pytest.approx(false), pytest.approx(true))
    assert found.area.value == pytest.approx(expected(slice(None)))
    assert found.area.error == pytest.approx(jackknife(expected, sample), rel=0.04)
    delong = auroc(cases, scores)
    plain = roc(cases, scores, Sample.whole(np.arange(600))).area
    assert plain.error == pytest.approx((delong.high - delong.low) / 2 / 1.96, rel=0.01)


def test_the_areas_interval_holds_the_truth_when_low_scoring_cases_are_seen_only_in_a_sample():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        cases, hidden = np.arange(400) < 60, np.arange(400) < 6
        scores = rng.normal(size=400) + 3 * (cases & ~hidden)
        seen = np.flatnonzero(~hidden | (rng.random(400) < 0.1))
        area = roc(cases[seen], scores[seen], Sample(seen, 1 + 9.0 * hidden[seen]), unseen=9).area
        held.append(area.low <= 0.9 * stats.norm.cdf(3 / np.sqrt(2)) + 0.1 * 0.5 <= area.high)
    assert np.mean(held) > 0.93


def test_a_shift_is_a_regression_on_being_later(eyes):
    _, _, scores, sample = eyes
    later, options = sample.patients > 200, {"groups": sample.patients, "use_correction": False}
    fit = sm.OLS(scores, sm.add_constant(1.0 * later)).fit(cov_type="cluster", cov_kwds=options)
    found, spread = shift(scores, later, Sample.whole(sample.patients)), scores[~later].std(ddof=1)
    assert (found.value * spread, found.error * spread) == pytest.approx((fit.params[1], fit.bse[1]))


def test_one_share_is_below_another_where_newcombes_interval_says_so():
    others = share(np.arange(400) < 360, Sample.whole(np.arange(400)))
    for hits in range(30, 50):
        one = share(np.arange(50) < hits, Sample.whole(np.arange(50)))
        _, high = confint_proportions_2indep(hits, 50, 360, 400, method="newcomb", alpha=0.02)
        assert is_below(one, others, 0.01) == (high < 0)


@pytest.mark.parametrize("centre", [0.002, 0.05, 0.6])
def test_funnel_limits_follow_the_binomial(centre):
    sizes = np.array([1, 3, 20, 500, 40_000])
    for chance in (0.001, 0.025, 0.975, 0.999):
        counts = funnel_limit(centre, sizes, chance) * sizes
        assert counts == pytest.approx(stats.binom.ppf(chance, sizes, centre), abs=0.5)


def test_a_large_outlier_does_not_put_sound_sites_outside_the_funnel():
    rng, sites = np.random.default_rng(0), np.split(np.arange(50_000), 5)
    hits = rng.random(50_000) < np.repeat([0.03, 0.03, 0.15, 0.03, 0.03], 10_000)
    funnel = funnel_of(hits, sites, Sample.whole(np.arange(50_000)))
    assert (funnel.sides.tolist(), funnel.centre) == ([0, 0, 1, 0, 0], pytest.approx(0.03, abs=0.002))


@pytest.mark.parametrize("hidden", [0.02, 0.15])
def test_intervals_hold_the_truth_when_misses_are_seen_only_in_a_sample(hidden):
    rng, held = np.random.default_rng(0), []
    for _ in range(500):
        kinds = rng.choice(3, 100, p=[0.9 - hidden, 0.1, hidden])  # caught, missed, and missed unseen
        seen = np.repeat(np.flatnonzero((kinds < 2) | (rng.random(100) < 0.1)), 2)
        found = share(kinds[seen] == 0, Sample(seen, np.where(kinds[seen] == 2, 10.0, 1)), unseen=18)
        held.append(found.low <= 0.9 - hidden <= found.high)
    assert np.mean(held) > 0.93


ROWS = st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 5), st.sampled_from([1.0, 3.3, 1000.0]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(ROWS, min_size=1, max_size=12))
def test_any_few_rows_give_a_sound_interval_or_none(rows):
    first, second, patients, weights = map(np.array, zip(*rows, strict=True))
    sample = Sample(patients, weights)
    curve = roc(first == 1, 1.0 * second, sample, 9)
    for found in (share(first == 1, sample, 9), kappa(first, second, 3, sample), curve and curve.area):
        assert found is None or (found.too_few and -1.001 <= found.low <= found.value <= found.high <= 1)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**7), max_size=4), st.sampled_from([1, 10**7]), st.booleans())
def test_an_axis_holds_its_values_with_a_few_ticks(numbers, unit, zero):
    values = [number / unit for number in numbers]
    axis = charts.axis(values, percent=unit > 1, zero=zero)
    assert all(axis.low - 1e-9 <= value <= axis.high + 1e-9 for value in values)
    assert 2 <= len({name for _, name in axis.ticks}) <= 8
