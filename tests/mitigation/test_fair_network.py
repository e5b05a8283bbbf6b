"""Louppe's network, measured by fairlearn and scikit-learn from its predictions alone."""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference
from fairlearn.reductions import DemographicParity
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import estimator_checks_generator

import fairness_shap_ext as fse
from fairness_shap_ext import FairAdversarialClassifier
from fairness_shap_ext.games import game_named, weigh
from fairness_shap_ext.inputs.classes import read_classes
from fairness_shap_ext.inputs.people import read_people
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.solvers.adversary import Adversary

SHORT = {
    "classifier_pretraining": 150,
    "adversary_pretraining": 50,
    "n_steps": 500,
    "batch_size": 256,
    "learning_rate": 0.005,
    "n_hidden": 8,
}
TOKEN = SHORT | {"classifier_pretraining": 20, "adversary_pretraining": 2, "n_steps": 3}


def people(n_rows=4_000, seed=0):
    """Two independent attributes, each with a proxy that raises the chance of a 1."""
    rng = np.random.default_rng(seed)
    sex, race = rng.integers(2, size=(2, n_rows))
    merit, hours, area = rng.normal(size=(3, n_rows)) + np.array([0 * sex, sex, race]) * 1.5
    job = rng.integers(3, size=n_rows)
    y = rng.random(n_rows) < expit(2.5 * merit + hours + area + 2 * job - 3.5)
    X = pd.DataFrame(
        {
            "merit": np.where(rng.random(n_rows) < 0.03, np.nan, 1e4 * merit),
            "hours": hours,
            "area": area,
            "job": np.array(["clerk", "nurse", "pilot"])[job],
            "sex": np.array(["F", "M"])[sex],
            "race": np.array(["A", "B"])[race],
        }
    )
    return X, 1 * y


(X, y), (X_NEW, Y_NEW) = people(), people(10_000, seed=1)


@cache
def fitted(strength, **options):
    network = FairAdversarialClassifier(strength=strength, **(SHORT | options))
    return network.fit(X, y, sensitive_features=["sex", "race"])


def token(rows=X, labels=y, groups="sex", weights=None, **options):
    network = FairAdversarialClassifier(**(TOKEN | options))
    return network.fit(rows, labels, sensitive_features=groups, sample_weight=weights)


def ratio(network, name, rows=X_NEW):
    decisions = network.predict(rows)
    return demographic_parity_ratio(decisions, decisions, sensitive_features=rows[name])


def test_with_no_strength_it_is_as_good_as_the_true_model_family():
    old, new = (
        pd.get_dummies(rows.iloc[:, :4].assign(merit=rows["merit"].fillna(0) / 1e4))
        for rows in (X, X_NEW)
    )
    best = LogisticRegression().fit(old, y).score(new, Y_NEW)
    assert fitted(0).score(X_NEW, Y_NEW) > best - 0.01


@pytest.mark.parametrize(
    ("strength", "fair"), [(0, []), ((12, 0), ["sex"]), ((0, 12), ["race"]), (12, ["sex", "race"])]
)
def test_each_weight_acts_on_its_own_attribute(strength, fair):
    network = fitted(strength)
    for name in ("sex", "race"):
        assert ratio(network, name) > 0.88 if name in fair else ratio(network, name) < 0.75
    assert network.score(X_NEW, Y_NEW) > 0.75


def test_the_scores_no_longer_give_the_group_away():
    before, after = (fitted(k).predict_proba(X_NEW)[:, 1] for k in (0, 12))
    assert roc_auc_score(X_NEW["sex"], before) > 0.6
    assert roc_auc_score(X_NEW["sex"], after) < 0.54


def test_projection_removes_the_gap_at_a_strength_that_is_otherwise_too_low():
    assert ratio(fitted(0.5), "sex") < 0.75
    assert ratio(fitted(0.5, projection=True), "sex") > 0.82


def test_equalised_odds_closes_the_gaps_within_each_label_only():
    def odds(network):
        decisions = network.predict(X_NEW)
        return equalized_odds_difference(Y_NEW, decisions, sensitive_features=X_NEW["sex"])

    network = fitted(24, constraints="equalized_odds")
    assert odds(network) < odds(fitted(0)) / 2
    assert ratio(network, "sex") < ratio(fitted(12), "sex")


def test_probabilities_of_groups_train_the_adversary():
    chance = expit(1.5 * (X["hours"] - 0.75))  # of being a man, given the proxy
    groups = fse.SoftGroups(pd.DataFrame({"F": 1 - chance, "M": chance}))
    network = FairAdversarialClassifier(strength=24, **SHORT)
    network.fit(X.drop(columns="sex"), y, sensitive_features=groups)
    assert ratio(network, "sex") > 0.85
    rates = [np.average(network.predict(X), weights=w) for w in (chance, 1 - chance)]
    assert network.history_["p_rule[group]"].iloc[-1] == pytest.approx(min(rates) / max(rates))


def test_the_history_ends_at_what_the_network_predicts():
    network = fitted(12)
    last = network.history_.iloc[-1]
    assert last["accuracy"] == pytest.approx(network.score(X, y))
    assert last["loss"] == pytest.approx(log_loss(y, network.predict_proba(X)), rel=1e-5)
    assert last["p_rule[race]"] == pytest.approx(ratio(network, "race", X))
    assert last["adversary_loss[sex]"] == pytest.approx(np.log(2), abs=0.01)


def test_each_side_is_pre_trained_alone():
    history = fitted(12).history_
    ends = history.reset_index().groupby("phase", sort=False)["step"].last()
    assert ends.to_dict() == {"classifier": 150, "adversary": 200, "both": 700}
    assert history.loc[:150, "adversary_loss[sex]"].isna().all()
    assert history.loc[150:200, "loss"].nunique() == 1
    assert history.loc[200, "adversary_loss[sex]"] < np.log(2) - 0.015
    pd.testing.assert_frame_equal(history.loc[:200], fitted(0).history_.loc[:200])


def test_the_p_rule_is_of_the_favourable_class_or_else_the_worst():
    labels = np.array(["no", "yes"])[y]
    found = {k: token(labels=labels, positive_label=k) for k in ("no", "yes", None)}
    rules = {k: network.history_["p_rule[sex]"].iloc[-1] for k, network in found.items()}
    refused = 1 * (found["no"].predict(X) == "no")
    expected = demographic_parity_ratio(refused, refused, sensitive_features=X["sex"])
    assert rules["no"] == pytest.approx(expected)
    assert rules[None] == min(rules["no"], rules["yes"]) < max(rules["no"], rules["yes"])


def test_sensitive_columns_and_their_recodings_are_not_read():
    rows = X.assign(title=X["sex"].map({"F": "Ms", "M": "Mr"}), label=y, weight=1.0 + y)
    network = token(rows, "label", X["sex"].to_numpy(), "weight")
    assert network.features_read_ == ["merit", "hours", "area", "job", "race"]
    shuffled = X[network.features_read_[::-1]]
    np.testing.assert_array_equal(network.predict_proba(shuffled), network.predict_proba(rows))
    assert "sex" in token(reads_sensitive=True).features_read_


def test_weights_by_name_and_intersections_by_tuples():
    network = token(groups=X[["sex", "race"]], strength={"race": 1, "sex": 2})
    assert network.strengths_ == {"sex": 2, "race": 1}
    joint = token(groups=pd.Series(list(zip(X["sex"], X["race"], strict=True)), name="both"))
    assert joint.features_read_ == network.features_read_
    assert joint.history_["adversary_loss[both]"].iloc[-1] == pytest.approx(np.log(4), abs=0.05)


def test_with_nothing_to_go_on_it_predicts_the_weighted_share():
    blank, weights = X[["sex"]].assign(constant=0.0), np.where(y == 1, 1.0, 9.0)
    network = token(blank, weights=weights, classifier_pretraining=300, learning_rate=0.05)
    expected = np.average(y, weights=weights)
    assert network.predict_proba(blank)[0, 1] == pytest.approx(expected, abs=0.01)


def test_polars_pickles_and_new_categories_change_no_score():
    network = token()
    scores = network.predict_proba(X)
    np.testing.assert_array_equal(token(pl.from_pandas(X)).predict_proba(X), scores)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(network)).predict_proba(X), scores)
    unseen, missing = (network.predict_proba(X.assign(job=job)) for job in ("judge", None))
    np.testing.assert_array_equal(unseen, missing)
    assert not np.array_equal(token(random_state=1).predict_proba(X), scores)


def test_it_is_explained_and_cross_validated_like_any_classifier():
    network, rows = fitted(0), X_NEW[:300]
    e = fse.explain(network, rows, sensitive_features="sex", tolerance=5e-3)
    means = pd.Series(network.predict_proba(rows)[:, 1]).groupby(rows["sex"]).mean()
    assert e.total[0] == pytest.approx(means["F"] - means["M"])
    assert e.feature_names[e.values[0].argmin()] == "hours"
    with sklearn.config_context(enable_metadata_routing=True):
        routed = {"sensitive_features": X["sex"]}
        scores = cross_val_score(FairAdversarialClassifier(**TOKEN), X, y, params=routed, cv=2)
    assert scores.min() > 0.65


def test_a_collapse_is_reported():
    rows = pd.DataFrame({"proxy": X["hours"] + 5 * (X["sex"] == "M")})
    labels = (X["sex"] == "M") & (np.arange(len(X)) % 4 > 0)
    with pytest.warns(UserWarning, match="nearly everyone the same decision"):
        token(rows, labels, X["sex"], strength=50, **SHORT)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": None}, ValueError, "Pass sensitive_features"),
        ({"groups": ["F"] * len(X)}, ValueError, "attribute 'group'.*only the group 'F'"),
        ({"groups": "hours"}, ValueError, "continuous"),
        ({"labels": 0 * y}, ValueError, "only one class"),
        ({"rows": X[["sex"]]}, ValueError, "no feature to learn from"),
        ({"strength": [1, 2]}, ValueError, "2 weights.*'sex'"),
        ({"strength": {"race": 1}}, ValueError, "weights for 'race'"),
        ({"strength": -1}, ValueError, "strength=-1 is out of range"),
        ({"strength": "8"}, TypeError, "strength='8' is a str"),
        ({"constraints": "accuracy"}, ValueError, "compares no groups"),
        ({"constraints": DemographicParity()}, TypeError, "use PerturbationMitigator"),
        ({"n_steps": 0}, ValueError, "n_steps=0"),
        ({"projection": "no"}, TypeError, "not True or False"),
    ],
)
def test_bad_input_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        token(**options)


def test_a_number_that_overflows_is_refused_and_infinity_is_missing():
    def with_area(value):
        return X.assign(area=X["area"].mask(X.index == 7, value))[X.columns[::-1]]

    network = token()
    for call in (token, network.predict):
        with pytest.raises(ValueError, match=r"too large for single precision in 'area'\."):
            call(with_area(1e300))
    infinite, missing = (network.predict_proba(with_area(value)) for value in (np.inf, np.nan))
    np.testing.assert_array_equal(infinite, missing)


def test_the_plot_draws_the_history_on_the_axes_given():
    network = token(X.rename(columns={"sex": r"$\sex$"}), groups=[r"$\sex$", "race"])
    figure, ax = plt.subplots()
    assert network.plot_history("p_rule", ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), network.history_["p_rule[race]"])
    figure.canvas.draw()  # which fails if the name is read as a formula
    assert [len(panel.lines) for panel in network.plot_history()] == [1, 3, 3]
    with pytest.raises(ValueError, match="1 axes for 3 panels"):
        network.plot_history(ax=ax)
    plt.close("all")


def by_differences(function, values):
    slopes = np.empty_like(values)
    for place in np.ndindex(values.shape):
        change = np.zeros_like(values)
        change[place] = 1e-6
        slopes[place] = (function(values + change) - function(values - change)) / 2e-6
    return slopes


@given(depth=st.integers(0, 3), n_outputs=st.integers(1, 3), seed=st.integers(0, 1_000))
def test_gradients_at_any_depth_match_finite_differences(depth, n_outputs, seed):
    rng = np.random.default_rng(seed)
    inputs, gradient = rng.normal(size=(6, 2)), rng.normal(size=(6, n_outputs))
    network = Network(2, n_outputs, seed, n_hidden=3, depth=depth)
    start = [rng.normal(size=layer.shape) for layer in network.get_weights()]

    def total(rows, first=start[0]):
        network.set_weights([first, *start[1:]])
        return (network.predict(rows) * gradient).sum()

    by_input = by_differences(total, inputs)
    by_first = by_differences(lambda first: total(inputs, first), start[0])
    total(inputs)
    np.testing.assert_allclose(network.step_through(gradient), by_input, atol=1e-6)
    moved = network.get_weights()[0] - start[0]
    np.testing.assert_allclose(moved, -1e-3 * np.sign(by_first.round(7)), atol=1e-5)


@pytest.mark.parametrize("game", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("soft", [False, True])
def test_an_adversary_returns_the_gradient_of_its_loss(game, soft):
    rng, rows = np.random.default_rng(0), np.arange(18)
    groups = fse.SoftGroups(rng.dirichlet(np.ones(3), 18), [*"abc"]) if soft else rows // 6
    scores, shares = rng.normal(size=(18, 2)), np.full((18, 1), 1 / 18)
    known = read_people(as_table(scores), rows % 3, groups)
    cells = weigh(game_named(game), known, read_classes(None, 3, known.labels, None))
    adversary = Adversary(cells, 2, 1.0, seed=0)
    for _ in range(5):
        adversary.learn(rows, scores, shares)
    expected = by_differences(lambda s: adversary.loss(rows, s, shares[:, 0]), scores)
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(adversary.learn(rows, scores, shares), expected, atol=1e-7)


class WithGroups(FairAdversarialClassifier):
    """The checks pass no groups, so rows take turns."""

    def fit(self, X, y, sample_weight=None):
        groups = np.arange(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))) // 2 % 2
        return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)


CHECKED = WithGroups(
    strength=0, reads_sensitive=True, **(TOKEN | {"learning_rate": 0.05, "batch_size": 64})
)
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Batches are drawn at random, in row order."
}


@pytest.mark.parametrize(
    ("estimator", "check"),
    list(
        estimator_checks_generator(CHECKED, expected_failed_checks=EXPECTED_FAILURES, mark="xfail")
    ),
    ids=lambda part: getattr(part, "func", WithGroups).__name__,
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
