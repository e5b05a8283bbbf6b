"""What the sampler promises: honest errors, a budget, and the same answer for the same seed."""

import numpy as np
import pytest

import fairness_shap_ext as fse
from fairness_shap_ext.shapley import runtime
from tests import oracle
from tests.shapley import forms


def skewed(n_rows, n_columns, n_groups, seed=0):
    """Rows whose features depend on their group."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    shares = rng.uniform(0.2, 0.8, (n_groups, n_columns))
    return rng, rng.binomial(forms.LEVELS - 1, shares[groups]).astype(float), groups


@pytest.mark.parametrize(
    ("make", "output", "n_groups", "tolerance"),
    [
        (forms.function, "probability", 2, 2e-3),
        (forms.trees, "decision", 2, 2e-3),
        (forms.trees, "probability", 3, 1e-3),
        (forms.linear, "probability", 3, 5e-4),
        (forms.deep_trees, "margin", 2, 1e-2),
    ],
)
def test_error_bars_cover_the_truth_without_padding(make, output, n_groups, tolerance):
    rng, X, groups = skewed(400, 6, n_groups)
    model = make(rng, list(range(6)), 6).model
    options = {"sensitive_features": groups, "output": output}
    truth = fse.explain(model, X, method="exact", **options).values
    runs = [
        fse.explain(model, X, method="sampling", tolerance=tolerance, random_state=seed, **options)
        for seed in range(60)
    ]
    z = np.array([(e.values - truth) / e.std_error for e in runs])
    assert 0.9 <= (np.abs(z) <= 1.96).mean() <= 0.98
    assert 0.85 < z.std() < 1.2
    assert max(e.std_error.max() for e in runs) <= tolerance


@pytest.mark.parametrize("output", ["probability", "decision", "margin"])
@pytest.mark.parametrize("make", [forms.trees, forms.deep_trees])
def test_a_seed_gives_the_same_values_on_any_number_of_threads(make, output):
    rng, X, groups = skewed(70_000, 10, 3)
    model = make(rng, list(range(10)), 10).model
    options = {"sensitive_features": groups, "output": output, "tolerance": 5e-3}
    one, three = (fse.explain(model, X, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.values, three.values)
    np.testing.assert_array_equal(one.std_error, three.std_error)


def test_the_budget_is_kept_and_its_exhaustion_is_reported():
    rng, X, groups = skewed(300, 8, 2)
    probability, sizes = forms.function(rng, list(range(8)), 8).model.probability, []

    def counted(rows):
        sizes.append(len(rows))
        return probability(rows)

    with pytest.warns(UserWarning, match="max_evals=20,000"):
        e = fse.explain(counted, X, sensitive_features=groups, tolerance=1e-6, max_evals=20_000)
    assert not e.converged
    assert 15_000 < e.n_evals <= 20_000
    assert sum(sizes[2:]) == e.n_evals  # after the two probes of a few rows
    np.testing.assert_allclose(e.values.sum(axis=1), e.total)


def test_a_budget_too_small_for_any_sample_is_refused():
    _, X, groups = skewed(300, 8, 2)
    with pytest.raises(ValueError, match="max_evals=400 is too few"):
        fse.explain(lambda rows: rows[:, 0] / 4, X, sensitive_features=groups, max_evals=400)


def test_a_gap_that_one_row_carries_goes_to_the_feature_that_carries_it():
    X, groups = np.random.default_rng(0).random((20_000, 20)), np.arange(20_000) % 2
    X[0, 3] = 2
    e = fse.explain(lambda rows: 1.0 * (rows[:, 3] > 1), X, sensitive_features=groups)
    np.testing.assert_allclose(e.values[0], 1e-4 * (np.arange(20) == 3), atol=1e-12)


def test_a_rare_effect_is_not_missed_once_the_common_ones_are_known_exactly():
    rng = np.random.default_rng(0)
    X, groups = rng.integers(2, size=(40_000, 20)) / 40, np.arange(40_000) % 2
    X[:, 3] = 0
    X[:4:2, 3] = 0.5
    options = {"sensitive_features": groups, "tolerance": 1e-5}
    expected = X[::2].mean(axis=0) - X[1::2].mean(axis=0)
    for seed in range(3):
        e = fse.explain(lambda rows: rows.sum(axis=1), X, random_state=seed, **options)
        np.testing.assert_allclose(e.values[0], expected, atol=3e-5)


@pytest.mark.parametrize("n_groups", [2, 4])
def test_the_sampler_needs_under_a_fifth_of_the_evaluations_of_independent_draws(n_groups):
    rng, X, groups = skewed(3_000, 12, n_groups)
    probability = forms.linear(rng, list(range(12)), 12).model.probability
    e = fse.explain(probability, X, sensitive_features=groups, reference=0, tolerance=1e-3)
    variances = np.array(
        [
            oracle.marginal_draws(lambda r: probability(r)[:, 1], X[groups == g], X, 2_000, g).var(
                0
            )
            for g in range(n_groups)
        ]
    )
    draws = (variances[0] + variances[1:]).max() / e.std_error.max() ** 2
    assert e.n_evals < draws * n_groups * 11 / 5


def test_a_single_player_takes_the_whole_gap():
    X = np.linspace(0, 1, 50)[:, None]
    e = fse.explain(np.ravel, X, sensitive_features=X[:, 0] > 0.5, method="sampling")
    np.testing.assert_allclose(e.values, [[X[:25].mean() - X[25:].mean()]])


@pytest.mark.parametrize("progress", [True, False])
def test_slow_work_shows_a_bar_unless_told_not_to(progress, monkeypatch, capsys):
    monkeypatch.setattr(runtime, "PROGRESS_DELAY", 0)
    _, X, groups = skewed(50, 3, 2)
    fse.explain(lambda rows: rows[:, 0] / 4, X, sensitive_features=groups, progress=progress)
    assert ("Explaining" in capsys.readouterr().err) == progress


def test_a_knock_out_rule_for_one_in_a_thousand_is_seen_and_covered():
    X, groups = np.random.default_rng(0).normal(size=(40_000, 4)), np.arange(40_000) % 2
    X[:, 0] += groups / 2
    X[:, 3] = np.arange(40_000) % 2_000 == 1

    def terms(rows):
        return np.tanh(rows) * [0.05, 0.04, 0, -1]

    truth = terms(X[::2]).mean(axis=0) - terms(X[1::2]).mean(axis=0)
    runs = [
        fse.explain(
            lambda r: 0.9 + terms(r).sum(1), X, sensitive_features=groups, random_state=seed
        )
        for seed in range(40)
    ]
    assert all(e.values[0, 3] > 0 for e in runs)
    assert np.mean([abs(e.values - truth) <= 1.96 * e.std_error for e in runs]) >= 0.9
