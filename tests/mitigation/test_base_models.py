"""Anything that `explain` takes can be repaired, and stays as it was."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairness_shap_ext as fse
from tests.mitigation.loans import MODEL, X_OLD, Y_OLD, X, chance, gap, repair, sex, y


def optional(module, name, **options):
    return lambda: getattr(pytest.importorskip(module), name)(**options)


ESTIMATORS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=5, random_state=0),
    "forest with exact 0s and 1s": lambda: RandomForestClassifier(10, random_state=0),
    "scores near one half": lambda: AdaBoostClassifier(n_estimators=20, random_state=0),
    "margins only": LinearSVC,
    "ridge": RidgeClassifier,
    "fixed threshold": lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.3),
    "fixed threshold of the first class": lambda: FixedThresholdClassifier(
        LogisticRegression(), threshold=0.3, pos_label=0
    ),
    "tuned threshold": lambda: TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2),
    "tuned margin": lambda: TunedThresholdClassifierCV(LinearSVC(), scoring="f1", cv=2),
    "xgboost": optional("xgboost", "XGBClassifier", n_estimators=15, max_depth=3, n_jobs=1),
    "lightgbm": optional("lightgbm", "LGBMClassifier", n_estimators=15, verbose=-1, n_jobs=1),
    "catboost": optional(
        "catboost", "CatBoostClassifier", iterations=15, verbose=0, allow_writing_files=False
    ),
}


def rule(rows):
    return (rows["part_time_years"] < 0.3) & (rows["credit_score"] > -0.6)


def logits(rows):
    return rows.to_numpy() @ [1.0, -1.2, 1.7, -1.1]


FUNCTIONS = {
    "probabilities": (chance, chance(X) > 0.5),
    "two columns": (MODEL.predict_proba, MODEL.predict(X)),
    "predict": (MODEL.predict, MODEL.predict(X)),
    "logits": (fse.adapt(logits, returns="logits"), logits(X) > 0),
    "margins": (fse.adapt(logits, returns="margins"), logits(X) > 0),
    "hard rule": (rule, rule(X)),
    "labels": (fse.adapt(rule, returns="labels", classes=[False, True]), rule(X)),
}


def assert_repairs(model, own):
    m = repair(model)
    assert gap(own) > 0.05
    assert gap(m.predict(X)) == pytest.approx(m.gap_)
    assert m.gap_ <= 0.02
    assert m.score(X, y) > np.mean(own == y) - 0.1
    np.testing.assert_allclose(m.predict_proba(X).sum(axis=1), 1)
    np.testing.assert_array_equal(repair(model, bound=1).predict(X), own)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_fitted_estimator_is_repaired_from_its_own_decisions(kind):
    model = ESTIMATORS[kind]().fit(X_OLD, Y_OLD)
    own = model.predict(X)
    assert_repairs(model, own)
    np.testing.assert_array_equal(model.predict(X), own)


@pytest.mark.parametrize("kind", ["margins only", "fixed threshold", "xgboost", "catboost"])
def test_an_unfitted_estimator_is_fitted(kind):
    m = repair(ESTIMATORS[kind]())
    assert gap(m.predict(X)) < 0.06 < gap(m.estimator_.predict(X))


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_a_function_is_repaired(kind):
    assert_repairs(*FUNCTIONS[kind])


@pytest.mark.parametrize("inner", [MODEL, FrozenEstimator(MODEL)], ids=type)
def test_a_fixed_threshold_over_a_fitted_model_is_not_refitted(inner):
    wrapper = FixedThresholdClassifier(inner, threshold=0.3)
    m = clone(fse.PerturbationMitigator(wrapper, bound=1)).fit(X, y, sensitive_features=sex)
    np.testing.assert_array_equal(m.predict_proba(X)[:, 1], MODEL.predict_proba(X)[:, 1])
    np.testing.assert_array_equal(m.predict(X), MODEL.predict_proba(X)[:, 1] >= 0.3)


@pytest.mark.filterwarnings("ignore:.*`probability`.*deprecated:FutureWarning")
def test_a_model_whose_probabilities_disagree_with_it_is_explained_by_its_decisions():
    model = SVC(probability=True, class_weight={1: 4}, random_state=0).fit(X_OLD[:300], Y_OLD[:300])
    rows, groups = X[:150], sex[:150]
    assert gap(model.predict(rows), groups) != gap(model.predict_proba(rows)[:, 1] > 0.5, groups)
    found = repair(model, bound=1).explain(rows, sensitive_features=groups, background=X[:2])
    assert -found.original.total[0] == pytest.approx(gap(model.predict(rows), groups))


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_threshold_on_the_margin_keeps_the_order_of_the_margins(pos_label):
    cut = FixedThresholdClassifier(LinearSVC(), threshold=0.3, pos_label=pos_label)
    model = FrozenEstimator(make_pipeline(StandardScaler(), cut).fit(X_OLD, Y_OLD))
    np.testing.assert_array_equal(repair(model, bound=1).predict(X_OLD), model.predict(X_OLD))
    m = repair(model, inputs=["score", "group"])  # a hard rule would leave this nothing to order
    assert gap(m.predict(X, sensitive_features=sex)) <= 0.02


@pytest.mark.parametrize("fitted", [True, False])
def test_three_classes_of_text(fitted):
    def grades(rows, labels):
        return np.where(labels == 1, "grant", np.where(rows["debt_ratio"] > 0, "deny", "refer"))

    model = LogisticRegression()
    m = repair(model.fit(X_OLD, grades(X_OLD, Y_OLD)) if fitted else model, X, grades(X, y))
    assert list(m.classes_) == ["deny", "grant", "refer"]
    assert max(gap(m.predict(X) == grade) for grade in m.classes_) <= (0.02 if fitted else 0.05)
    np.testing.assert_array_equal(m.predict(X), m.classes_[m.predict_proba(X).argmax(axis=1)])


def test_a_repair_can_be_repaired_again():
    m = repair(repair(bound=0.1))
    assert gap(m.predict(X)) <= 0.02
    with pytest.raises(TypeError, match="itself needs each row's group"):
        repair(repair(inputs=["score", "group"]))


def test_probabilities_of_exactly_0_and_1_can_be_moved():
    m = repair(rule)
    assert np.isfinite(m.predict_proba(X)).all()
    assert (m.predict(X) != rule(X)).any()


def test_the_model_is_never_changed():
    before = pickle.dumps(MODEL)
    repair(MODEL, threshold=0.2, weights=1 + X.index % 3).predict(X)
    assert pickle.dumps(MODEL) == before


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (logits, "expected probabilities"),
        (lambda rows: chance(rows)[:-1], "returned shape"),
        (lambda rows: np.where(rows["income"] == X["income"][7], np.nan, chance(rows)), "NaN"),
        (lambda rows: np.random.default_rng().random(len(rows)), "different answers"),
    ],
)
def test_a_function_that_gives_no_probabilities_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        repair(function)


@pytest.mark.parametrize(("good", "bad"), [("approved", "denied"), (1, 2), (0, 1)])
def test_a_function_that_scores_the_first_label_is_not_read_backwards(good, bad):
    labels = np.where(y == 1, good, bad)
    with pytest.raises(ValueError, match=rf"adapt\(model, classes=\[{bad!r}, {good!r}\]\)"):
        repair(chance, X, labels)
    m = repair(fse.adapt(chance, classes=[bad, good]), X, labels)
    np.testing.assert_array_equal(m.predict(X) == good, repair(chance).predict(X))
