"""What a repair must not read, store or mistake."""

import copy

import numpy as np
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairness_shap_ext as fse
from tests.mitigation.loans import MODEL, NUMBERS, X, repair, sex, y


def test_a_column_that_the_pipeline_drops_stays_unread(tmp_path):
    rows = X.assign(religion=np.where((sex == "Male") ^ (X.index % 5 == 0), "a", "b"))
    columns = make_column_transformer(("passthrough", NUMBERS))
    model = make_pipeline(columns, LogisticRegression()).fit(rows, y)
    m = repair(model, rows)
    assert m.features_read_ == NUMBERS
    m.save(tmp_path / "repair.json")
    loaded = fse.PerturbationMitigator.load(tmp_path / "repair.json", estimator=model)
    for other in (rows.assign(religion="a"), X):
        np.testing.assert_array_equal(loaded.predict_proba(other), m.predict_proba(rows))


@pytest.mark.filterwarnings("ignore:.*says little of new ones")
def test_a_quantile_repair_stores_nobodys_score():
    groups = sex.mask(sex.index < 40, "rare")
    m = repair(groups=groups, solver="quantile", strength=1)
    knots = np.concatenate(m._corrected.repair.correction.logits)
    assert np.abs(knots[:, None] - logit(MODEL.predict_proba(X)[:, 1])).min() > 1e-8


def assert_refused(m, other, path):
    m.save(path)
    assert fse.PerturbationMitigator.load(path, estimator=m.estimator).gap_ == m.gap_
    with pytest.raises(ValueError, match="not the model"):
        fse.PerturbationMitigator.load(path, estimator=other)


def test_a_model_that_differs_only_on_missing_values_is_another_model(tmp_path):
    rows = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(rows, y)
    other = copy.deepcopy(model)
    other[0].statistics_ += 1
    assert_refused(repair(model, rows), other, tmp_path / "repair.json")


def test_a_model_that_differs_only_in_a_thin_tail_is_another_model(tmp_path):
    rows = X.assign(income=X["income"].where(X["income"] > 0.6, X["income"].round(1)))

    def capped(limit):
        return lambda rows: MODEL.predict_proba(rows)[:, 1] * (rows["income"] < limit)

    assert_refused(repair(capped(99), rows), capped(2), tmp_path / "repair.json")
