"""Leakage, against the AUC of the best possible attacker and against scikit-learn."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from fairness_shap_ext.metrics import leakage

random = np.random.default_rng(0)
GROUP = (random.random(20_000) < 0.3).astype(int)
NOISE = random.normal(size=20_000)


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        (NOISE, 0.5),
        (NOISE + GROUP, stats.norm.cdf(1 / np.sqrt(2))),
        (NOISE - 0.2 * GROUP, stats.norm.cdf(0.2 / np.sqrt(2))),
        (NOISE * (1 + 2 * GROUP), 2 / np.pi * np.arctan(3)),  # the means are equal
        (2 * random.integers(200, size=20_000) + GROUP, 1),  # a last digit gives it away
        (random.random(20_000) < 0.2 + 0.4 * GROUP, 0.7),
    ],
    ids=["none", "shift", "slight", "spread", "digit", "decisions"],
)
def test_the_default_attacker_nears_the_best_possible(scores, best):
    assert leakage(scores, sensitive_features=GROUP) == pytest.approx(best, abs=0.012)


def test_the_worst_pair_is_reported():
    groups = np.arange(20_000) % 3
    found = leakage(NOISE + groups / 2, sensitive_features=groups)
    assert found == pytest.approx(stats.norm.cdf(1 / np.sqrt(2)), abs=0.012)


@pytest.mark.parametrize("attacker", [None, LogisticRegression()])
def test_a_monotone_leak_has_scikit_learns_weighted_auc(attacker):
    scores = NOISE + GROUP
    weights = np.where((scores > 0.5) == GROUP, 3.0, 1.0)
    found = leakage(scores, sensitive_features=GROUP, sample_weight=weights, attacker=attacker)
    assert found == pytest.approx(roc_auc_score(GROUP, scores, sample_weight=weights), abs=0.015)
    assert not hasattr(attacker, "coef_")


def test_an_attacker_is_judged_on_rows_that_it_has_not_seen():
    options = {"sensitive_features": GROUP[:3_000], "attacker": KNeighborsClassifier(1)}
    assert leakage(NOISE[:3_000], **options) == pytest.approx(0.5, abs=0.03)


def test_small_samples_without_a_leak_average_one_half():
    found = [leakage(part, sensitive_features=GROUP[:200]) for part in NOISE.reshape(-1, 200)[:40]]
    assert np.mean(found) == pytest.approx(0.5, abs=0.025)


def test_several_outputs_are_read_together():
    first, second = NOISE[:4_000], np.abs(NOISE[4_000:8_000])
    scores = np.column_stack([first, second * np.sign(first) * (2 * GROUP[:4_000] - 1)])
    assert leakage(scores, sensitive_features=GROUP[:4_000]) > 0.95
    assert leakage(scores[:, 1], sensitive_features=GROUP[:4_000]) < 0.55


def test_the_seed_sets_the_folds():
    found = [leakage(NOISE, sensitive_features=GROUP, random_state=seed) for seed in (1, 1, 2)]
    assert found[0] == found[1] != found[2]


def test_constant_scores_leak_nothing_with_a_warning():
    with pytest.warns(UserWarning, match="constant"):
        assert leakage(np.ones(100), sensitive_features=GROUP[:100]) == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive_features": ["rare"] * 4 + ["common"] * 996}, "'rare' have fewer rows"),
        ({"sensitive_features": (np.arange(1_000) % 101).astype(str)}, "101 groups"),
        ({"n_folds": 1}, "n_folds=1"),
        ({"attacker": "forest"}, "predict_proba"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        leakage(NOISE[:1_000], **{"sensitive_features": GROUP[:1_000]} | options)
