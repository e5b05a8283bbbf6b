"""Two models and their difference, against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairness_shap_ext as fse
from tests import oracle

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 4)), columns=[*"abcd"])
GROUPS, Y = (X["a"] + RNG.normal(size=60) > 0).to_numpy(), RNG.integers(2, size=60)


def first(rows):
    return expit(rows["a"] * rows["b"] + rows["a"] - rows["c"])


def second(rows):
    return 0.95 * first(rows) + 0.05 * expit(rows["d"] - rows["a"])


def truth(model, game):
    weights = oracle.game_weights(game, 2, GROUPS, Y)
    return oracle.shapley(oracle.both_classes(model), X, weights)


@pytest.mark.parametrize("game", ["demographic_parity", "equalized_odds"])
def test_all_six_explanations_equal_brute_force(game):
    r = fse.compare(first, second, X, Y, sensitive_features=GROUPS, game=game, method="exact")
    for found, name in ((r, game), (r.accuracy, "accuracy")):
        before, after = truth(first, name), truth(second, name)
        change = [b - a for a, b in zip(before, after, strict=True)]
        for e, (values, base) in zip(found.parts.values(), (before, change, after), strict=True):
            np.testing.assert_allclose(e.values, values, atol=1e-12)
            np.testing.assert_allclose(e.base_values, base, atol=1e-12)
            np.testing.assert_allclose(e.total, base + values.sum(axis=1), atol=1e-12)


def test_shared_draws_give_the_difference_a_small_and_honest_error():
    change = truth(second, "demographic_parity")[0] - truth(first, "demographic_parity")[0]
    covered = []
    for seed in range(25):
        options = {"method": "sampling", "tolerance": 0.01, "random_state": seed}
        r = fse.compare(first, second, X, sensitive_features=GROUPS, **options)
        np.testing.assert_allclose(
            r.original.values + r.perturbation.values, r.corrected.values, atol=1e-12
        )
        assert r.perturbation.std_error.max() < r.original.std_error.max() / 4
        covered.append(np.abs(r.perturbation.values - change) <= 1.96 * r.perturbation.std_error)
    assert np.mean(covered) >= 0.88


def test_models_may_read_different_columns():
    from sklearn.linear_model import LogisticRegression

    a, b = (LogisticRegression().fit(X[[*names]], GROUPS) for names in ("ab", "cb"))
    r = fse.compare(a, b, X, sensitive_features=GROUPS, method="exact")
    assert r.original.feature_names == [*"abc"]
    assert r.accuracy is None
    for e, model in ((r.original, a), (r.corrected, b)):
        expected = oracle.parity(
            lambda rows, model=model: model.predict_proba(rows[model.feature_names_in_]), X, GROUPS
        )
        np.testing.assert_allclose(e.values, expected[:, :3], atol=1e-12)


def test_a_comparison_is_tabled_printed_and_drawn():
    r = fse.compare(first, second, X, Y, sensitive_features=GROUPS)
    frame = r.to_frame().set_index(["game", "model", "feature"])["value"]
    assert frame["accuracy", "perturbation", "d"] == r.accuracy.perturbation.values[0, 3]
    for text in (repr(r), r._repr_html_()):
        assert all(word in text.lower() for word in ("perturbation", "corrected", "accuracy"))
    assert len(r.plot().axes) == 6


def test_models_with_different_classes_are_refused():
    a, b = fse.adapt(first, classes=["no", "yes"]), fse.adapt(second, classes=[0, 1])
    with pytest.raises(ValueError, match="Name both alike"):
        fse.compare(a, b, X, sensitive_features=GROUPS)


def test_a_function_that_scores_the_first_text_label_is_refused():
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 4)), columns=[*"abcd"])
    labels = np.where(first(rows) > 0.5, "approved", "denied")
    with pytest.raises(ValueError, match=r"classes=\['denied', 'approved'\]"):
        fse.explain(first, rows, labels, game="accuracy")
    named = fse.adapt(first, classes=["denied", "approved"])
    assert fse.explain(named, rows, labels, game="accuracy", output="decision").total[0] == 1
