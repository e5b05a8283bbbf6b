"""The repair in both of AIF360's interfaces, judged by AIF360's own metrics."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

import fairness_shap_ext as fse
from tests.mitigation.loans import MODEL, NUMBERS, X_OLD, Y_OLD, chance, gap, loans

pytest.importorskip("aif360")
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*invalid escape sequence")  # in its docstrings
    from aif360.algorithms import Transformer
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import ClassificationMetric
    from aif360.sklearn.datasets import standardize_dataset
    from aif360.sklearn.metrics import statistical_parity_difference

    from fairness_shap_ext.integrations.aif360 import PerturbationDebiasing

X, y, sex = loans(2_000, seed=5)
FRAME = X.assign(sex=1.0 * (sex == "Male"), race=X.index % 3)[["sex", *NUMBERS[::-1], "race"]]
SIDES = {"unprivileged_groups": [{"sex": 0}], "privileged_groups": [{"sex": 1}]}


def dataset(good=1, bad=0, weights=1.0, frame=FRAME):
    return BinaryLabelDataset(
        df=frame.assign(y=np.where(y, good, bad), w=weights),
        label_names=["y"],
        protected_attribute_names=["sex", "race"],
        instance_weights_name="w",
        favorable_label=good,
        unfavorable_label=bad,
    )


def judged(data, model=MODEL, sides=SIDES, **options):
    debiasing = PerturbationDebiasing(model, **sides, **options)
    return ClassificationMetric(data, debiasing.fit_predict(data), **sides), debiasing


@pytest.mark.parametrize(("good", "bad"), [(1, 0), (0, 1), (1, 2), (2, 1)])
@pytest.mark.parametrize("fitted", [True, False])
def test_either_label_may_be_the_favourable_one(good, bad, fitted):
    model, data = LogisticRegression(), dataset(good, bad)
    if fitted:
        model.fit(X_OLD, np.where(Y_OLD, good, bad))
    metric, debiasing = judged(data, model, min_ratio=0.9)
    assert (0.9 if fitted else 0.87) <= metric.disparate_impact() < 0.95
    assert metric.accuracy() > 0.75
    predicted = debiasing.predict(data)
    np.testing.assert_array_equal(predicted.scores > 0.5, predicted.labels == good, strict=True)
    assert predicted.labels.dtype == data.labels.dtype


def test_the_bound_is_aif360s_difference_without_its_sign():
    metric, debiasing = judged(dataset(), bound=0.05)
    assert -metric.statistical_parity_difference() == pytest.approx(debiasing.mitigator_.gap_)
    assert 0.03 < debiasing.mitigator_.gap_ <= 0.05
    assert isinstance(debiasing, Transformer)


def test_equal_opportunity_is_for_the_favourable_label():
    model = LogisticRegression().fit(X_OLD, 2 - Y_OLD)
    metric, debiasing = judged(dataset(1, 2), model, constraints="equal_opportunity")
    assert abs(metric.equal_opportunity_difference()) == pytest.approx(debiasing.mitigator_.gap_)
    assert abs(metric.equal_opportunity_difference()) <= 0.02


@pytest.mark.parametrize("inputs", [None, ["score", "group"]])
def test_several_dicts_are_one_side_and_other_rows_are_on_neither(inputs):
    sides = {
        "unprivileged_groups": [{"sex": 0, "race": 0}, {"sex": 0, "race": 1}],
        "privileged_groups": [{"sex": 1, "race": 0}],
    }
    metric, debiasing = judged(dataset(), sides=sides, inputs=inputs)
    assert abs(metric.statistical_parity_difference()) == pytest.approx(debiasing.mitigator_.gap_)
    assert debiasing.mitigator_.gap_ <= 0.02


def test_the_correction_reads_no_protected_attribute_though_none_alone_gives_the_side():
    sides = {
        "unprivileged_groups": [{"sex": 0}, {"race": 0}],
        "privileged_groups": [{"sex": 1, "race": 1}, {"sex": 1, "race": 2}],
    }
    _, debiasing = judged(dataset(), lambda rows: chance(rows[NUMBERS]), sides)
    assert sorted(debiasing.mitigator_.features_read_) == sorted(NUMBERS)


def test_instance_weights_count():
    metric, debiasing = judged(dataset(weights=np.where((sex == "Male") & (y == 1), 3.0, 1.0)))
    assert abs(metric.statistical_parity_difference()) <= 0.02
    assert gap(debiasing.predict(dataset()).labels.ravel(), sex) > 0.05


def test_the_models_columns_are_selected_by_name():
    _, debiasing = judged(dataset(), bound=1)
    for data in (dataset(), dataset(frame=FRAME.iloc[:, ::-1])):
        np.testing.assert_array_equal(debiasing.predict(data).labels.ravel(), MODEL.predict(X))


@pytest.mark.filterwarnings("ignore:The estimator itself reads 'sex', 'race'")
@pytest.mark.parametrize("columns", [slice(None), slice(1, -1)], ids=["all", "unprotected"])
def test_a_model_fitted_on_arrays_gets_as_many_columns(columns):
    data = dataset()
    model = LogisticRegression().fit(data.features[:, columns], data.labels.ravel())
    predicted = judged(data, model, bound=1)[1].predict(data)
    np.testing.assert_array_equal(
        predicted.labels.ravel(), model.predict(data.features[:, columns])
    )


def test_an_unfitted_model_sees_the_protected_attributes_only_if_asked():
    assert judged(dataset(), LogisticRegression())[1].mitigator_.estimator_.n_features_in_ == 4
    with pytest.warns(UserWarning, match="itself reads 'sex', 'race'"):
        judged(dataset(), LogisticRegression(), drop_prot_attr=False)


def test_a_function_that_scores_the_smaller_label_must_say_so():
    def favourable(rows):
        return chance(rows[NUMBERS])

    with pytest.raises(ValueError, match=r"classes=\[2, 1\]"):
        judged(dataset(1, 2), favourable)
    metric, debiasing = judged(dataset(1, 2), fse.adapt(favourable, classes=[2, 1]), bound=1)
    assert metric.accuracy() > 0.8
    np.testing.assert_allclose(debiasing.predict(dataset(1, 2)).scores.ravel(), chance(X))


def test_the_input_is_unchanged_and_shares_nothing_with_the_output():
    data = dataset()
    predicted = judged(data)[1].predict(data)
    assert predicted.metadata["transformer"] == "PerturbationDebiasing.predict"
    for name in ("features", "labels", "scores", "protected_attributes", "instance_weights"):
        getattr(predicted, name)[:] = -1
    assert data == dataset()


@pytest.mark.parametrize(
    ("unprivileged", "error", "message"),
    [
        ({"sex": 0}, TypeError, "Pass a list of dicts"),
        ([], TypeError, "Pass a list of dicts"),
        ([{"age": 0}], ValueError, "names 'age', but .* 'sex', 'race'"),
        ([{"sex": "Female"}], ValueError, "No row is in unprivileged_groups"),
        ([{"race": 0}], ValueError, "rows are in both"),
    ],
)
def test_bad_groups_are_refused(unprivileged, error, message):
    with pytest.raises(error, match=message):
        PerturbationDebiasing(MODEL, unprivileged, [{"sex": 1}]).fit(dataset())


def test_other_mistakes_are_refused():
    debiasing = PerturbationDebiasing(MODEL, **SIDES)
    with pytest.raises(ValueError, match="not fitted"):
        debiasing.predict(dataset())
    with pytest.raises(TypeError, match=r"DataFrame\. Pass a BinaryLabelDataset"):
        debiasing.fit(FRAME)
    with pytest.raises(ValueError, match=r"\(0.0, 1.0\), but were \(1.0, 0.0\)"):
        debiasing.fit(dataset()).predict(dataset(0, 1))
    with pytest.raises(TypeError, match="'positive_label' cannot be set"):
        PerturbationDebiasing(MODEL, **SIDES, positive_label=0)


def test_aif360_is_needed_only_by_its_own_module_which_names_the_extra():
    script = (
        "import sys; sys.modules['aif360'] = None\n"
        "from fairness_shap_ext import PerturbationMitigator\n"
        "import fairness_shap_ext.integrations.aif360"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.strip().endswith("pip install 'fairness-shap-ext[aif360]'")


def indexed(prot_attr):
    frame = X.assign(sex=sex, band=X.index % 2, y=y)
    rows, labels = standardize_dataset(frame, prot_attr=prot_attr, target="y")
    return rows[NUMBERS], labels


@pytest.mark.parametrize(("levels", "prot_attr"), [(["sex", "band"], "sex"), ("sex", None)])
def test_the_groups_may_be_in_the_index(levels, prot_attr):
    rows, labels = indexed(levels)
    m = fse.PerturbationMitigator(MODEL, prot_attr=prot_attr).fit(rows, labels)
    found = statistical_parity_difference(
        labels, m.predict(rows), prot_attr="sex", priv_group="Male"
    )
    assert abs(found) == pytest.approx(m.gap_)
    assert m.gap_ <= 0.02


def test_every_level_counts_by_default_and_is_remembered(tmp_path):
    rows, labels = indexed(["sex", "band"])
    m = fse.PerturbationMitigator(MODEL, inputs=["score", "group"], bound=0.04).fit(rows, labels)
    assert gap(m.predict(rows), rows.index.to_flat_index()) == pytest.approx(m.gap_)
    m.save(tmp_path / "repair.json")
    loaded = fse.PerturbationMitigator.load(tmp_path / "repair.json", estimator=MODEL)
    np.testing.assert_array_equal(loaded.predict(rows[:1]), m.predict(rows)[:1])
    assert len(m.explain(rows[:60]).corrected.contrasts) == 4
    assert m.prot_attr is None


def test_the_index_needs_no_routing():
    rows, labels = indexed("sex")
    m = fse.PerturbationMitigator(MODEL, inputs=["score", "group"])
    assert cross_validate(m, rows, labels, cv=2, error_score="raise")["test_score"].min() > 0.75


@pytest.mark.parametrize("index", [pd.RangeIndex(len(X), name="id"), pd.Index(sex.to_numpy())])
def test_an_index_that_is_unnamed_or_names_rows_gives_no_groups(index):
    with pytest.raises(ValueError, match="Pass sensitive_features"):
        fse.PerturbationMitigator(MODEL).fit(X.set_axis(index), y.to_numpy())


def test_a_bad_prot_attr_is_refused():
    rows, labels = indexed("sex")
    with pytest.raises(ValueError, match="names 'race', but the index of X has 'sex'"):
        fse.PerturbationMitigator(MODEL, prot_attr="race").fit(rows, labels)
    with pytest.raises(TypeError, match="give the groups as sensitive_features"):
        fse.PerturbationMitigator(MODEL, prot_attr=sex).fit(rows, labels)
