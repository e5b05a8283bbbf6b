"""Repairs for groups that are known only in probability."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit, ndtri
from sklearn.model_selection import cross_validate

import fairness_shap_ext as fse
from tests.mitigation import loans


def model(rows):
    return expit(2 * rows["income"] - rows["debt"])


def applicants(n_rows, seed):
    """Given a person's area, the features say nothing more about their group."""
    random = np.random.default_rng(seed)
    shares = pd.DataFrame(random.dirichlet([0.3, 0.3, 0.3], n_rows), columns=[*"abc"])
    group = (random.random((n_rows, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    noise = random.normal(size=(3, n_rows))
    X = pd.DataFrame({"income": noise[0] + shares["a"] - shares["b"], "debt": noise[1]})
    X["rent"] = shares["a"] - shares["b"] + noise[2] / 5
    return X, (random.random(n_rows) < model(X)).astype(int), shares, group


def soft_gap(selected, shares):
    return np.ptp(np.asarray(selected, float) @ shares / shares.sum())


X, y, SHARES, _ = applicants(4_000, seed=0)
GROUPS = fse.SoftGroups(SHARES)
X_NEW, Y_NEW, SHARES_NEW, TRUE_NEW = applicants(30_000, seed=1)


@pytest.mark.parametrize("inputs", [None, ["score", "group"]])
def test_a_repair_closes_the_gap_between_the_true_groups(inputs, tmp_path):
    m = loans.repair(model, X, y, GROUPS, inputs=inputs)
    assert m.gap_ == pytest.approx(soft_gap(m.predict(X, sensitive_features=GROUPS), SHARES))
    assert m.gap_ <= 0.02
    m.save(tmp_path / "m.json")
    loaded = m.load(tmp_path / "m.json", estimator=model)
    decided = loaded.predict(X_NEW, sensitive_features=fse.SoftGroups(SHARES_NEW))
    assert loans.gap(model(X_NEW) > 0.5, TRUE_NEW) > 0.3
    assert loans.gap(decided, TRUE_NEW) < 0.05
    assert loaded.soft_groups_

    r = m.explain(X, sensitive_features=GROUPS, tolerance=0.01)
    assert r.corrected.largest_gap == pytest.approx(m.gap_)
    assert "Groups are probabilities" in repr(r)


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": "equalized_odds", "bound": 0.05},
        {"keep_rate": True},
        {"output": "probability"},
    ],
)
def test_other_goals_are_met(options):
    weights = 1.0 + np.arange(len(X)) % 3
    m = loans.repair(model, X, y, GROUPS, weights=weights, **options)
    outputs = m.predict_proba(X)[:, 1] if "output" in options else m.predict(X)
    strata = [y == 0, y == 1] if "constraints" in options else [y >= 0]
    gap = max(soft_gap(outputs[rows], SHARES.mul(weights, axis=0)[rows]) for rows in strata)
    assert gap == pytest.approx(m.gap_)
    assert gap <= options.get("bound", 0.02)
    if "keep_rate" in options:
        assert abs(np.average(outputs - (model(X) > 0.5), weights=weights)) <= 0.001


def test_the_frontier_measures_weighted_gaps():
    m = loans.repair(model, X, y, GROUPS)
    frontier = m.frontier(X_NEW, Y_NEW, sensitive_features=fse.SoftGroups(SHARES_NEW), bounds=[0.1])
    expected = soft_gap(frontier[0].predict(X_NEW), SHARES_NEW)
    assert frontier.table["gap"][0] == pytest.approx(expected)
    assert "Groups are probabilities" in repr(frontier)


def test_sampling_errors_are_those_of_groups_that_share_their_rows():
    """The two rates move together, so their gap is several times surer than either."""
    vague = pd.DataFrame({"a": 0.3 + 0.4 * SHARES["a"], "other": 0.7 - 0.4 * SHARES["a"]})
    groups = fse.SoftGroups(vague)
    m = loans.repair(model, X, y, groups, confidence=0.99)
    times = np.random.default_rng(0).poisson(size=(1_000, len(X)))  # a bootstrap
    rates = (times * m.predict(X)) @ vague.to_numpy() / (times @ vague.to_numpy())
    error = np.std(rates[:, 0] - rates[:, 1])
    assert m.gap_ + ndtri(0.99) * error == pytest.approx(0.02, rel=0.15)
    row = m.frontier(X, y, sensitive_features=groups, bounds=0.02).table.iloc[0]
    assert row.gap_high - row.gap == pytest.approx(ndtri(0.995) * error, rel=0.1)


@pytest.mark.parametrize(
    "options", [{}, {"constraints": "equalized_odds", "bound": 0.1}, {"solver": "quantile"}]
)
def test_certain_probabilities_give_the_labels_repair(options):
    certain = fse.SoftGroups(pd.get_dummies(loans.sex))
    hard, soft = (
        loans.repair(groups=groups, **options).predict_proba(loans.X, sensitive_features=groups)
        for groups in (loans.sex, certain)
    )
    np.testing.assert_allclose(soft, hard, atol=1e-9)


@pytest.mark.parametrize("solver", ["adversarial", "reductions"])
def test_solvers_that_train_a_perturbation_meet_the_bound(solver):
    from xgboost import XGBRegressor

    perturbation = XGBRegressor(n_estimators=20, max_depth=3, n_jobs=1)
    m = loans.repair(model, X, y, GROUPS, solver=solver, perturbation=perturbation, bound=0.1)
    assert soft_gap(m.predict(X), SHARES) <= 0.1


def test_the_quantile_solver_refuses():
    with pytest.raises(ValueError, match="only probabilities"):
        loans.repair(model, X, y, GROUPS, solver="quantile")


def test_the_correction_reads_neither_the_probabilities_nor_what_fixes_them():
    area = np.digitize(SHARES["a"], np.linspace(0, 1, 9))
    chance = 0.05 * area  # so one group is the likelier for everyone
    rows = X.assign(area=area, percent=100 * chance + X["debt"] / 1e3, owner=X["debt"] > 0)
    groups = fse.SoftGroups(pd.DataFrame({"a": chance, "other": 1 - chance}))
    m = loans.repair(model, rows, y, groups, bound=0.05)
    assert m.features_read_ == ["income", "debt", "rent", "owner"]


def test_cross_validation_slices_the_probabilities():
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"params": {"sensitive_features": GROUPS}, "cv": 2, "error_score": "raise"}
        folds = cross_validate(
            fse.PerturbationMitigator(model),
            X,
            y,
            return_estimator=True,
            return_indices=True,
            **options,
        )
    for m, rows in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        assert m.gap_ == pytest.approx(soft_gap(m.predict(X.iloc[rows]), SHARES.iloc[rows]))
