import doctest
import inspect

import numpy as np
import polars as pl
import pytest
from fairlearn.adversarial import AdversarialFairnessClassifier
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairness_shap_ext as fse
from fairness_shap_adapters.fairlearn import with_groups
from fairness_shap_ext.testing import check_adapter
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


def test_a_random_mixture_is_not_cut_at_a_half_unasked(mixture):
    with pytest.raises(ValueError, match="decides at random"):
        fse.explain(mixture, X, sensitive_features=sex, output="decision")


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


@pytest.mark.parametrize("columns", ["sex", ["sex", "old"]])
def test_a_threshold_optimizer_reads_the_group_from_the_rows(columns):
    people = X.assign(sex=sex, old=X.d > 0)[[*X, *np.atleast_1d(columns).tolist()]]
    fitted = optimizer(X, people[columns])

    def chance(rows):
        return fitted._pmf_predict(rows[[*X]], sensitive_features=rows[columns])

    model, rows = with_groups(fitted, columns), people[:ROWS]
    for form in (rows, pl.from_pandas(rows)):
        assert_explains(model, form, chance, "enumeration", truth=(rows, None))
    check_adapter(model, people, outputs=["probability"])


@pytest.mark.parametrize("reads_group", [False, True])
def test_a_threshold_optimizer_on_arrays(reads_group):
    people = np.column_stack([sex == "M", X])
    read = slice(0 if reads_group else 1, None)
    fitted = optimizer(people[:, read], people[:, 0])

    def chance(rows):
        return fitted._pmf_predict(rows[:, read], sensitive_features=rows[:, 0])

    assert_explains(with_groups(fitted, 0), people[:ROWS], chance, "enumeration")


def test_a_threshold_optimizer_says_what_it_needs():
    fitted = optimizer(X, sex)
    with pytest.raises(TypeError, match="with_groups"):
        fse.adapt(fitted)
    with pytest.raises(ValueError, match="no rule for the group X"):
        with_groups(fitted, "sex").probability(rows.assign(sex="X"))
    with pytest.raises(ValueError, match="'sex', which is not a column"):
        with_groups(optimizer(X.to_numpy(), sex), "sex").probability(rows)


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


def test_the_example_in_the_docstring():
    results = doctest.testmod(inspect.getmodule(with_groups))
    assert results.attempted > results.failed == 0
