"""The main job, on real data."""

import numpy as np
import pytest
import shap
from fairlearn.metrics import demographic_parity_difference
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from tests import oracle


@pytest.fixture(scope="module")
def adult(data_folder):
    train, test = (
        fse.datasets.load_adult(split, folder=data_folder) for split in ("train", "test")
    )
    model = XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1)
    return model.fit(train.coded(), train.y), test.coded(), test.y, test.X["sex"]


def test_relationship_leads_the_gap_between_the_sexes(adult):
    model, X, y, sex = adult
    e = fse.explain(model, X, sensitive_features=sex)
    assert (e.contrasts, e.method) == (["Female - Male"], "tree walks")
    assert e.total[0] == pytest.approx(-0.195, abs=0.003)
    assert e.feature_names[np.abs(e.values[0]).argmax()] == "relationship"
    through_shap = shap.Explainer(model, X, game="demographic_parity")(
        X, y=y, sensitive_features=sex
    )
    np.testing.assert_array_equal(through_shap.values, e.values)


def test_values_match_plain_monte_carlo_on_the_native_model(adult):
    model, X, _, sex = adult
    draws = oracle_draws(model, X.to_numpy(), sex == "Female") - oracle_draws(
        model, X.to_numpy(), sex == "Male"
    )
    e = fse.explain(model, X, sensitive_features=sex)
    error = np.hypot(draws.std(axis=0) / np.sqrt(len(draws)), e.std_error[0])
    assert error.max() < 0.0015
    assert (np.abs(e.values[0] - draws.mean(axis=0)) < 4 * error).all()


def oracle_draws(model, X, inside):
    return oracle.marginal_draws(
        lambda r: model.predict_proba(r)[:, 1], X[inside], X, 40_000, inside.sum()
    )


def test_the_gap_in_decisions_is_fairlearns(adult):
    model, X, y, sex = adult
    e = fse.explain(model, X, sensitive_features=sex, output="decision", tolerance=5e-3)
    gap = demographic_parity_difference(y, model.predict(X), sensitive_features=sex)
    assert -e.total[0] == pytest.approx(gap, abs=1e-12)
