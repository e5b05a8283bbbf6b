import doctest
import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_adapters.aif360 import with_dataset
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

pytest.importorskip("aif360")
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*invalid escape sequence")  # in its docstrings
    from aif360.algorithms import inprocessing as classic
    from aif360.algorithms.postprocessing import (
        CalibratedEqOddsPostprocessing,
        RejectOptionClassification,
    )
    from aif360.datasets import BinaryLabelDataset
    from aif360.sklearn import inprocessing, postprocessing, preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(fairlearn|aif360)")
X, y = cases.numbers()
X = X.drop(columns="d").assign(sex=1.0 * (X.a + X.b > 0))
indexed = X.set_index("sex", drop=False)
rows = X[:ROWS]
GROUPS = {"unprivileged_groups": [{"sex": 0}], "privileged_groups": [{"sex": 1}]}


def dataset(rows, labels=None):
    """1 is favourable and 2 is not, as in the German credit data."""
    return BinaryLabelDataset(
        df=rows.assign(y=1 if labels is None else 2 - labels),
        label_names=["y"],
        protected_attribute_names=["sex"],
        favorable_label=1,
        unfavorable_label=2,
    )


def test_a_random_reduction_by_its_expectation_without_the_dropped_column():
    model = inprocessing.ExponentiatedGradientReduction(
        "sex", LogisticRegression(), "DemographicParity", max_iter=5
    ).fit(X, np.array(["no", "yes"])[y])
    e = assert_explains(
        model,
        rows,
        lambda rows: model.predict_proba(rows.assign(sex=0)),
        "enumeration",
        truth=(rows[[*"abc"]], None),
    )
    assert e.positive_label == "yes"
    check_adapter(model, X, outputs=["probability"])


@pytest.mark.filterwarnings("ignore:A column-vector y")  # the classic interface passes one
def test_a_grid_search_of_either_interface():
    options = {"constraints": "DemographicParity", "grid_size": 3, "drop_prot_attr": False}
    model = inprocessing.GridSearchReduction("sex", LogisticRegression(), **options).fit(X, y)
    assert_explains(model, rows, model.predict_proba, "linear walks", method="sampling")
    older = classic.GridSearchReduction(LogisticRegression(), **options).fit(dataset(X, y))
    e = assert_explains(older, rows, older.model.predict_proba, "linear walks", method="sampling")
    assert e.positive_label == "2.0"
    check_adapter(older, X)


def test_a_grid_searchs_predict_gives_its_labels_without_the_dropped_column():
    model = inprocessing.GridSearchReduction(
        "sex", LogisticRegression(), "DemographicParity", grid_size=3
    ).fit(X, np.array(["no", "yes"])[y])
    e = assert_explains(
        model.predict,
        rows,
        lambda rows: model.predict(rows.assign(sex=0)),
        "enumeration",
        truth=(rows[[*"abc"]], None),
    )
    assert (e.output, e.positive_label) == ("decision", "yes")


def test_a_grid_search_for_regression_is_refused():
    model = inprocessing.GridSearchReduction(
        "sex", LinearRegression(), "BoundedGroupLoss", 0.5, 2, loss="Square", min_val=0, max_val=1
    ).fit(X, y)
    with pytest.raises(TypeError, match="not a classifier"):
        fse.adapt(model)


def test_a_classic_reduction_takes_no_dataset():
    model = classic.ExponentiatedGradientReduction(LogisticRegression(), "DemographicParity")
    with pytest.raises(TypeError, match="needs no dataset"):
        with_dataset(model, dataset(X, y))


def test_a_classic_model_that_answers_in_flags_counts_1_as_favourable():
    truth = dataset(X, 1 - y)
    truth.favorable_label, truth.unfavorable_label = 2.0, 1.0
    model = classic.MetaFairClassifier(tau=0, type="sr", seed=0).fit(truth)
    assert np.mean(model.predict(truth).labels.ravel() == y) > 0.6
    described = with_dataset(model, truth)
    assert_explains(described, rows, lambda r: model.predict(dataset(r)).labels, "enumeration")


def test_reweighing_keeps_the_fast_path():
    model = preprocessing.ReweighingMeta(LogisticRegression())
    model.fit(indexed, pd.Series(y, indexed.index))
    assert_explains(model, indexed[:ROWS], model.predict_proba, "linear walks", method="sampling")
    check_adapter(model, X)


def test_adversarial_debiasing_of_either_interface():
    tf = pytest.importorskip("tensorflow").compat.v1
    from tensorflow.python.eager.context import graph_mode  # the public switch cannot be undone

    small = {"num_epochs": 3, "classifier_num_hidden_units": 8, "batch_size": 200}
    with graph_mode():
        model = inprocessing.AdversarialDebiasing(random_state=0, **small)
        model.fit(indexed, pd.Series(y, indexed.index))
    assert_explains(model, rows.to_numpy(), model.predict_proba, "enumeration", truth=(rows, None))
    check_adapter(model, X)

    with tf.Graph().as_default(), tf.Session() as session:
        older = classic.AdversarialDebiasing(
            **GROUPS, scope_name="a", sess=session, seed=0, **small
        )
        described = with_dataset(older.fit(dataset(X, y)), dataset(X, y))
        assert_explains(described, rows, lambda r: older.predict(dataset(r)).scores, "enumeration")
        check_adapter(described, X)
        np.random.random()  # noqa: NPY002
        before = np.random.get_state()  # noqa: NPY002
        described.probability(rows)  # which AIF360 starts by seeding the global generator
        np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_a_classic_postprocessor_corrects_the_scores_that_it_is_given():
    base, truth = LogisticRegression().fit(X, y), dataset(X, y)

    def scores(rows):
        return base.predict_proba(rows)[:, 1]

    def scored(rows):
        predicted = dataset(rows)
        predicted.scores = scores(rows)[:, None]
        return predicted

    model = RejectOptionClassification(**GROUPS, num_class_thresh=5, num_ROC_margin=8)
    model.fit(truth, scored(X))
    assert model.ROC_margin > 0
    with pytest.raises(TypeError, match="with_dataset"):
        fse.adapt(model)
    with pytest.raises(ValueError, match="Pass scores="):
        with_dataset(model, truth)
    described = with_dataset(model, truth, scores=scores)
    e = assert_explains(
        described, rows, lambda r: model.predict(scored(r)).labels == 1, "enumeration"
    )
    assert (e.output, e.positive_label) == ("decision", "1.0")
    check_adapter(described, X)
    assert truth == dataset(X, y)


def test_a_postprocessor_that_draws_at_random_is_refused():
    with pytest.raises(TypeError, match="random share"):
        with_dataset(CalibratedEqOddsPostprocessing(**GROUPS), dataset(X), scores=np.ones_like)


def test_the_advice_for_a_postprocessor_of_scores_works():
    model = LogisticRegression().fit(X, y)
    postprocessor = postprocessing.RejectOptionClassifier("sex", margin=0.2)
    postprocessor.fit(pd.DataFrame(model.predict_proba(X), index=X.sex), y)
    with pytest.raises(TypeError, match="lambda rows") as refusal:
        fse.adapt(postprocessor)
    advice = str(refusal.value).partition("such as ")[2].removesuffix(".")
    function = eval(advice, {"pd": pd, "model": model, "postprocessor": postprocessor})
    assert_explains(function, rows, function, "enumeration")


def test_unfitted_mitigators_are_refused():
    with pytest.raises(ValueError, match="not fitted"):
        fse.adapt(
            inprocessing.GridSearchReduction("sex", LogisticRegression(), "DemographicParity")
        )


def test_the_example_in_the_docstring():
    results = doctest.testmod(inspect.getmodule(with_dataset))
    assert results.attempted > results.failed == 0
