"""The distances between groups' scores, against SciPy and the textbook recurrence."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fairness_shap_ext import metrics

SCORE = st.one_of(st.integers(0, 6).map(float), st.floats(-5, 10, allow_subnormal=False))
GROUPS = st.lists(st.lists(SCORE, min_size=1, max_size=14), min_size=2, max_size=4).filter(
    lambda groups: len({score for group in groups for score in group}) > 1
)


def measure(function, groups, **options):
    labels = np.repeat(np.arange(len(groups)), [*map(len, groups)])
    return function(np.concatenate(groups), sensitive_features=labels, **options)


def warp(p, q):
    costs = np.full((len(p) + 1, len(q) + 1), np.inf)
    costs[0, 0] = 0
    for i, ours in enumerate(sorted(p)):
        for j, theirs in enumerate(sorted(q)):
            before = min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
            costs[i + 1, j + 1] = abs(ours - theirs) + before
    return costs[-1, -1]


def divergence(groups, weights):
    kernels = [stats.gaussian_kde(g, weights=w) for g, w in zip(groups, weights, strict=True)]
    worst = 0
    for p, q in permutations(kernels, 2):
        reach = 8 * np.sqrt(p.covariance.item())
        grid = np.linspace(p.dataset.min() - reach, p.dataset.max() + reach, 2_000)
        log_p = p.logpdf(grid)
        worst = max(worst, np.trapezoid(np.exp(log_p) * (log_p - q.logpdf(grid)), grid))
    return worst


@pytest.mark.filterwarnings("ignore:Every group has the same set")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(GROUPS)
def test_warping_equals_the_full_table_for_the_worst_pair(groups):
    expected = max(warp(p, q) for p, q in combinations(groups, 2))
    assert measure(metrics.dtw_distance, groups) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_warping_is_exact_on_longer_samples(seed):
    random = np.random.default_rng(seed)
    p, q = random.beta(2, 5, 200), random.beta(2 + seed, 4, 130)
    expected = warp(p, q)
    assert measure(metrics.dtw_distance, [p, q]) == pytest.approx(expected, rel=1e-12)
    assert measure(metrics.dtw_distance, [p, q], normalize=True) == pytest.approx(expected / 330)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(GROUPS)
def test_ks_equals_scipys_for_the_worst_pair_with_weights_as_repeats(groups):
    repeats = [1 + np.arange(len(group)) % 3 for group in groups]
    repeated = list(map(np.repeat, groups, repeats))
    with np.errstate(all="ignore"):  # in the p-value of a single row
        tests = [stats.ks_2samp(p, q, method="asymp") for p, q in combinations(repeated, 2)]
    expected = pytest.approx(max(test.statistic for test in tests))
    assert measure(metrics.ks_statistic, repeated) == expected
    assert measure(metrics.ks_statistic, groups, sample_weight=np.concatenate(repeats)) == expected


SHAPES = {
    "alike": lambda r: [r.normal(size=400), r.normal(size=400)],
    "three": lambda r: [r.beta(2, 5, 300), r.beta(3, 3, 100), r.beta(0.3, 0.3, 200)],
    "apart": lambda r: [r.normal(0.1, 0.01, 200), r.normal(0.9, 0.02, 100)],
    "narrow in wide": lambda r: [r.normal(0.5, 1e-4, 200), r.random(100)],
    "outliers": lambda r: [r.standard_t(2, 300), r.standard_t(2, 300)],
    "ties": lambda r: [r.integers(3, size=200) / 2, r.integers(4, size=50) / 3],
    "far from zero": lambda r: [r.normal(1e6, 1, 100), r.normal(1e6 + 1, 2, 100)],
    "tiny": lambda r: [np.array([0.1, 0.3]), np.array([0.2, 0.5, 0.6])],
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_kl_is_within_its_stated_error_of_scipys_densities(shape, weighted):
    random = np.random.default_rng(1)
    groups = SHAPES[shape](random)
    weights = [random.exponential(size=len(g)) if weighted else None for g in groups]
    stacked = np.concatenate(weights) if weighted else None
    found = measure(metrics.kl_divergence, groups, sample_weight=stacked)
    assert found == pytest.approx(divergence(groups, weights), rel=1e-3)


def test_kl_nears_the_closed_form_for_many_gaussian_scores():
    random = np.random.default_rng(0)
    groups = [random.normal(0, 1, 100_000), random.normal(0.5, 1, 100_000)]
    assert measure(metrics.kl_divergence, groups) == pytest.approx(0.5**2 / 2, rel=0.05)


@pytest.mark.parametrize("function", [metrics.ks_statistic, metrics.dtw_distance])
def test_constant_scores_give_zero_with_a_warning(function):
    with pytest.warns(UserWarning, match=r"constant, at 0\.5"):
        assert measure(function, [[0.5] * 3, [0.5] * 2]) == 0


def test_warping_says_when_it_is_blind_to_a_gap():
    with pytest.warns(UserWarning, match=r"same set of scores.*up to 0\.5\."):
        assert measure(metrics.dtw_distance, [[0, 0, 0, 1], [0, 1, 1, 1]]) == 0
    assert measure(metrics.dtw_distance, [[0, 1], [0, 0, 1, 1]]) == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("function", [metrics.ks_statistic, metrics.kl_divergence, metrics.leakage])
def test_the_units_of_scores_and_weights_do_not_matter(function, unit):
    groups, weights = SHAPES["three"](np.random.default_rng(0)), 1.0 + np.arange(600) % 3
    found = measure(function, [unit * group for group in groups], sample_weight=unit * weights)
    assert found == pytest.approx(measure(function, groups, sample_weight=weights), rel=1e-3)


@pytest.mark.parametrize("constant", [[0.1] * 7, [0.0] * 2, [0.3]])
def test_a_constant_group_has_no_density(constant):
    with pytest.raises(ValueError, match="group 1 are constant"):
        measure(metrics.kl_divergence, [[0.1, 0.2], constant])


@pytest.mark.parametrize(
    "function", [metrics.ks_statistic, metrics.kl_divergence, metrics.dtw_distance]
)
def test_two_columns_of_probabilities_are_read_and_bad_scores_refused(function):
    p, groups = np.array([0.1, 0.4, 0.3, 0.9]), {"sensitive_features": [*"FFMM"]}
    assert function(np.column_stack([1 - p, p]), **groups) == function(p, **groups)
    for scores, message in [
        (np.column_stack([p, p, p]), "3 columns"),
        ([0.1, np.nan, np.inf, 0.2], "2 missing or infinite"),
        ([*"abcd"], "not numeric"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            function(scores, **groups)
    with pytest.raises(ValueError, match="only the group 'F'"):
        function(p, sensitive_features=["F", "F", None, None])
