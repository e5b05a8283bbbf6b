import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.adversarial import AdversarialFairnessClassifier
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests import oracle
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
X, y = cases.numbers()
sex = np.where(X.a + X.b > 0, "M", "F")
rows = X[:ROWS]


@pytest.fixture(scope="module")
def mixture():
    model = ExponentiatedGradient(
        DecisionTreeClassifier(max_depth=3), DemographicParity(), max_iter=8
    )
    model.fit(X, y, sensitive_features=sex)
    assert (model.weights_ > 0.05).sum() > 1
    return model


def test_a_random_mixture_is_explained_by_its_expectation(mixture):
    for model, form in ((mixture, rows), (mixture.predict, rows.to_numpy())):
        assert_explains(model, form, mixture._pmf_predict, "enumeration", truth=(rows, None))
    check_adapter(mixture, X, outputs=["probability"])


def test_a_random_mixture_is_cut_only_at_a_threshold_that_is_given(mixture):
    chance = pd.Series(mixture._pmf_predict(X)[:, 1])
    for options, decisions in (
        ({"output": "decision"}, chance),
        ({"threshold": 0.5}, chance > 0.5),
    ):
        e = fse.explain(mixture, X, sensitive_features=sex, tolerance=0.02, **options)
        assert [rate.rate for rate in e.rates] == pytest.approx(list(decisions.groupby(sex).mean()))


@pytest.mark.parametrize("first", [StandardScaler(), "passthrough"])
def test_a_pipeline_that_ends_in_a_random_mixture_is_explained_by_its_expectation(first):
    last = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=8)
    model = make_pipeline(first, last).fit(X, y, exponentiatedgradient__sensitive_features=sex)
    assert (last.weights_ > 0.05).sum() > 1

    def chance(rows):
        return last._pmf_predict(model[:-1].transform(rows))

    for given in (model, model.predict):
        assert_explains(given, rows, chance, "enumeration", output="decision")


def test_a_grid_search_keeps_its_best_members_fast_path():
    model = GridSearch(DecisionTreeClassifier(max_depth=3), DemographicParity(), grid_size=5)
    model.fit(X, y, sensitive_features=sex)
    assert_explains(model, rows, model.predict_proba, "tree exact")
    assert_explains(model, rows, model.predict, "enumeration", output="decision")
    check_adapter(model, X)


def optimizer(features, groups):
    return ThresholdOptimizer(estimator=LogisticRegression()).fit(
        features, y, sensitive_features=groups
    )


@pytest.mark.parametrize("columns", [["sex"], ["sex", "old"]])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_a_threshold_optimizer_has_the_group_as_a_player(columns, form):
    people = X.assign(sex=sex, old=1.0 * (X.d > 0))[[*X, *columns]]
    fitted, people = optimizer(X, people[columns]), people[:ROWS]
    expected = oracle.parity(
        lambda rows: fitted._pmf_predict(rows[[*X]], sensitive_features=rows[columns]),
        people,
        people[columns].astype(str).sum(axis=1),
        players=[[0], [1], [2], [3], [4, len(people.columns) - 1]],
    )
    e = fse.explain(fitted, form(rows), sensitive_features=people[columns], output="decision")
    assert np.abs(expected[:, -1]).max() > 0.01
    np.testing.assert_allclose(e.values, expected, atol=1e-12)


def test_a_threshold_optimizer_conforms_and_says_what_it_needs():
    fitted = optimizer(X, sex)
    check_adapter(fitted, X, group="F")
    with pytest.raises(ValueError, match="Pass sensitive_features"):
        fse.explain(fitted, X, y, game="accuracy")
    with pytest.raises(ValueError, match="no rule for the group X"):
        fse.explain(fitted, X, sensitive_features=np.where(sex == "F", "X", "M"))
    with pytest.raises(ValueError, match=r"has missing values.*Leave those rows out"):
        fse.explain(fitted, X, sensitive_features=pd.Series(sex).mask(X.index == 399))
    chances = pd.DataFrame({"F": np.where(sex == "F", 0.8, 0.1)}).eval("M = 1 - F")
    with pytest.raises(ValueError, match=r"probabilities of groups.*one known group"):
        fse.explain(fitted, X, sensitive_features=fse.SoftGroups(chances))


def test_a_threshold_optimizers_predict_stands_for_its_expectation():
    fitted = optimizer(X, sex)
    e = fse.explain(fitted.predict, rows, sensitive_features=sex[:ROWS])
    chance = pd.Series(fitted._pmf_predict(rows, sensitive_features=sex[:ROWS])[:, 1])
    assert [rate.rate for rate in e.rates] == pytest.approx(list(chance.groupby(sex[:ROWS]).mean()))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_adversarial_classifier(n_classes):
    pytest.importorskip("torch")
    labels = np.array([*"xyz"])[cases.numbers(n_classes)[1]]
    model = AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[8, "relu"],
        adversary_model=[2],
        learning_rate=0.05,
        random_state=0,
    )
    model.fit(X.to_numpy("f4"), labels, sensitive_features=sex)
    if n_classes == 2:
        assert_explains(model, rows, lambda r: model._raw_predict(r.to_numpy("f4")), "enumeration")
    else:
        declared = fse.adapt(model, returns="logits")
        assert_explains(
            declared,
            rows,
            lambda r: softmax(model._raw_predict(r.to_numpy("f4")), 1),
            "enumeration",
        )
    decide = cases.decisions(lambda rows: model.predict(rows.to_numpy("f4")), model.classes_)
    assert_explains(model, rows, decide, "enumeration", output="decision")
    check_adapter(model, X)


@pytest.mark.parametrize("reduction", [ExponentiatedGradient, GridSearch])
def test_unfitted_mitigators_are_refused(reduction):
    with pytest.raises(ValueError, match=f"{reduction.__name__} is not fitted"):
        fse.adapt(reduction(LogisticRegression(), DemographicParity()))
