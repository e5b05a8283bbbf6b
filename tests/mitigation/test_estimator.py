"""The mitigator as a scikit-learn estimator."""

import copy
import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import estimator_checks_generator

import fairness_shap_ext as fse
from fairness_shap_ext import PerturbationMitigator
from tests.mitigation.loans import MODEL, X_OLD, Y_OLD, X, chance, gap, loans, repair, sex, y

WEIGHTS = np.where((sex == "Male") & (y == 1), 3.0, 1.0)
costly = pytest.mark.filterwarnings("ignore:.*kept only")  # as parity is, under these weights


class WithGroups(PerturbationMitigator):
    """The checks pass no groups, so each row's comes from a far digit of its first value."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sensitive_features=_digits(X), sample_weight=sample_weight)

    def predict(self, X):
        return super().predict(X, sensitive_features=_digits(X))

    def predict_proba(self, X):
        return super().predict_proba(X, sensitive_features=_digits(X))

    def score(self, X, y, sample_weight=None):
        return super().score(X, y, sample_weight, sensitive_features=_digits(X))


def _digits(X):
    try:
        first = np.nan_to_num(np.asarray(X)[:, 0].real.astype(float), posinf=0, neginf=0)
    except (IndexError, TypeError, ValueError):
        return np.arange(np.shape(X)[0]) % 2  # the mitigator is to refuse X
    return (first * 1_001).astype(np.int64) // 2 % 2


CHECKED = {
    # Few of the checks' tiny samples could meet a tight bound; a fixed strength always corrects.
    "direct": WithGroups(LogisticRegression(), bound=0.5),
    "quantile": WithGroups(LogisticRegression(), solver="quantile", strength=0.1),
}
EXPECTED_FAILURES = {
    "direct": {},
    "quantile": {
        "check_sample_weight_equivalence_on_dense_data": (
            "Copies of a row fall into several folds of the cross-fitting, a weighted row into one."
        )
    },
}


@pytest.mark.filterwarnings("ignore:.*says little of new ones", "ignore:The estimator itself reads")
@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(estimator, check, id=f"{solver}-{name}", marks=marks)
        for solver, instance in CHECKED.items()
        for estimator, check in estimator_checks_generator(instance)
        for name in [check.func.__name__]
        for reason in [EXPECTED_FAILURES[solver].get(name)]
        for marks in [[pytest.mark.xfail(reason=reason, strict=True)] if reason else []]
    ],
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_missing_groups_stay_an_error():
    with pytest.raises(ValueError, match="Pass sensitive_features"):
        PerturbationMitigator(MODEL).fit(X, y)


def test_tags_follow_the_base_model_and_the_solver():
    assert not get_tags(PerturbationMitigator(MODEL)).input_tags.allow_nan
    assert get_tags(PerturbationMitigator(DecisionTreeClassifier())).input_tags.allow_nan
    assert get_tags(PerturbationMitigator(chance)).classifier_tags.multi_class
    assert not get_tags(PerturbationMitigator(chance, threshold=0.2)).classifier_tags.multi_class


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def scaled(mitigator):
    scaler = StandardScaler(with_mean=False, with_std=False).set_output(transform="pandas")
    if sklearn.get_config()["enable_metadata_routing"]:
        scaler.set_fit_request(sample_weight=False)
    return make_pipeline(scaler, mitigator)


@pytest.mark.usefixtures("routing")
def test_a_pipeline_routes_groups_and_weights():
    pipeline = scaled(PerturbationMitigator(MODEL, inputs=["score", "group"]))
    pipeline.fit(X, y, sensitive_features=sex, sample_weight=WEIGHTS)
    decisions = pipeline.predict(X, sensitive_features=sex)
    assert gap(decisions, weights=WEIGHTS) <= 0.02 < gap(decisions)
    score = pipeline.score(X, y, sensitive_features=sex, sample_weight=WEIGHTS)
    assert score == pytest.approx(np.average(decisions == y, weights=WEIGHTS))


def test_a_pipeline_without_routing_takes_prefixed_groups():
    pipeline = scaled(PerturbationMitigator(MODEL))
    pipeline.fit(X, y, perturbationmitigator__sensitive_features=sex)
    assert gap(pipeline.predict(X)) <= 0.02


@costly
@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("base", [MODEL, FrozenEstimator(MODEL), chance], ids=type)
def test_cross_validation_routes_and_keeps_the_base_frozen(base):
    before, folds = pickle.dumps(MODEL), KFold(2)
    params = {"sensitive_features": sex, "sample_weight": WEIGHTS}
    mitigator = PerturbationMitigator(base, bound=0.05)
    found = cross_validate(mitigator, X, y, params=params, cv=folds, return_estimator=True)
    for m, score, (seen, held) in zip(
        found["estimator"], found["test_score"], folds.split(X), strict=True
    ):
        assert m.estimator_ is base
        assert gap(m.predict(X.iloc[seen]), sex[seen], WEIGHTS[seen]) <= 0.05
        right = m.predict(X.iloc[held]) == y[held]
        assert score == pytest.approx(np.average(right, weights=WEIGHTS[held]))
    assert pickle.dumps(MODEL) == before


@pytest.mark.usefixtures("routing")
def test_a_search_tunes_the_bound_inside_a_pipeline():
    grid = {"perturbationmitigator__bound": [0.03, 0.15]}
    search = GridSearchCV(scaled(PerturbationMitigator(MODEL)), grid, cv=2, error_score="raise")
    search.fit(X, y, sensitive_features=sex, control_features=X["credit_score"] > 0)
    assert search.best_estimator_[-1].estimator_ is MODEL
    for stratum in (X["credit_score"] > 0, X["credit_score"] <= 0):
        assert 0.03 < gap(search.predict(X)[stratum], sex[stratum]) <= 0.15


@pytest.mark.usefixtures("routing")
def test_a_search_tunes_an_unfitted_base():
    base = LogisticRegression()
    search = GridSearchCV(PerturbationMitigator(base, bound=0.1), {"estimator__tol": [0.1]}, cv=2)
    search.fit(X, y, sensitive_features=sex)
    assert (search.best_estimator_.estimator_.tol, base.tol) == (0.1, 1e-4)


def test_the_options_of_a_fitted_base_cannot_be_changed():
    mitigator = PerturbationMitigator(MODEL)
    mitigator.set_params(**mitigator.get_params())
    with pytest.raises(ValueError, match="stays frozen"):
        mitigator.set_params(estimator__tol=0.1)
    assert MODEL.tol == 1e-4


@pytest.mark.usefixtures("routing")
def test_a_clone_is_unfitted_and_keeps_its_base_and_its_requests():
    cloned = clone(repair(bound=0.05).set_fit_request(sensitive_features="who"))
    assert (cloned.estimator, cloned.bound) == (MODEL, 0.05)
    assert cloned.get_metadata_routing().fit.requests["sensitive_features"] == "who"
    with pytest.raises(NotFittedError):
        cloned.predict(X)


@pytest.mark.parametrize("wrap", ["pipeline", "nested", "search"])
@pytest.mark.parametrize("bound", [0.02, 1], ids=["corrected", "unchanged"])
def test_explaining_a_wrapper_uses_the_mitigators_threshold(routing, wrap, bound):
    whole = scaled(PerturbationMitigator(MODEL, threshold=0.15, bound=bound))
    if wrap != "pipeline":
        whole = scaled(whole) if wrap == "nested" else GridSearchCV(whole, {}, cv=2)
    whole.fit(X, y, sensitive_features=sex)
    rows, groups = X[:200], sex[:200]
    e = fse.explain(whole, rows, sensitive_features=groups, output="decision", background=X[:5])
    assert abs(e.total[0]) == pytest.approx(gap(whole.predict(rows), groups))
    assert abs(e.total[0]) != pytest.approx(gap(whole.predict_proba(rows)[:, 1] > 0.5, groups))


@costly
@pytest.mark.parametrize(
    "base",
    [DecisionTreeClassifier(min_samples_leaf=8, random_state=0), scaled(LogisticRegression())],
    ids=["tree", "pipeline"],
)
def test_an_unfitted_base_is_cloned_and_fitted_on_every_row(base):
    m = repair(base, weights=WEIGHTS)
    keyword = "logisticregression__sample_weight" if hasattr(base, "steps") else "sample_weight"
    expected = clone(base).fit(X, y, **{keyword: WEIGHTS})
    np.testing.assert_allclose(m.estimator_.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(NotFittedError):
        base.predict(X)


def test_the_correction_of_an_unfitted_base_learns_from_rows_that_it_did_not_see():
    # On its own rows a nearest neighbour makes no errors, and so has no gap in them.
    m = repair(KNeighborsClassifier(5, weights="distance"), constraints="equalized_odds", bound=1)
    assert (m.predict(X) == y).all()
    assert m.gap_ > 0.05


def test_an_unfitted_base_that_takes_no_weights_says_so():
    with pytest.raises(TypeError, match="KNeighborsClassifier takes none"):
        repair(KNeighborsClassifier(), weights=WEIGHTS)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_decides_alike_and_can_still_be_saved(duplicate, tmp_path):
    m = repair()
    other = duplicate(m)
    np.testing.assert_array_equal(other.predict_proba(X), m.predict_proba(X))
    other.save(tmp_path / "repair.json")
    assert PerturbationMitigator.load(tmp_path / "repair.json", estimator=MODEL).gap_ == m.gap_
    with pytest.raises(ValueError, match="frontier needs the fitting rows"):
        other.frontier(X, y, sensitive_features=sex)


def test_a_pickle_holds_no_training_rows():
    rows, labels, groups = loans(20_000, seed=3)
    rows += np.random.default_rng(0).normal(scale=1e-6, size=rows.shape)
    pickled = pickle.dumps(repair(MODEL, rows, labels, groups))
    assert len(pickled) < 5 * len(rows)  # less than one column
    for order in ("<f8", ">f8"):  # as arrays and as Python's floats are written
        assert not any(
            v.astype(order).tobytes() in pickled for v in rows.to_numpy()[:200].reshape(-1, 1)
        )


NAMED = ("person " + X.index.astype(str)).to_frame(index=False, name="name")


def by_name(rows):
    return chance(X.set_axis(NAMED["name"]).loc[rows["name"]])


def test_pickling_survives_a_model_that_cannot_score_made_up_rows(tmp_path):
    m = repair(by_name, NAMED, inputs=["score", "group"])
    other = pickle.loads(pickle.dumps(m))
    assert gap(other.predict(NAMED, sensitive_features=sex)) <= 0.02
    with pytest.raises(ValueError, match="pickle the mitigator instead"):
        m.save(tmp_path / "repair.json")
    with pytest.raises(ValueError, match="Call save on the original"):
        other.save(tmp_path / "repair.json")


@pytest.mark.parametrize(
    "failure", [{"bound": -1}, {"bound": 0, "inputs": "score"}, {"estimator": lambda rows: 1 / 0}]
)
def test_a_failed_refit_leaves_the_last_fit_whole(failure, tmp_path):
    m = repair()
    before = m.predict_proba(X), m.gap_
    with pytest.raises((ValueError, ZeroDivisionError)):
        m.set_params(**failure).fit(X_OLD[:333], Y_OLD[:333], sensitive_features=sex[:333])
    m.save(tmp_path / "repair.json")
    for kept in (m, PerturbationMitigator.load(tmp_path / "repair.json", estimator=MODEL)):
        np.testing.assert_array_equal(kept.predict_proba(X), before[0])
        assert kept.gap_ == before[1]


def test_a_refit_forgets_the_last_column_names():
    m = repair(chance)
    assert list(m.feature_names_in_) == list(X)
    assert not hasattr(m.fit(X.to_numpy(), y, sensitive_features=sex), "feature_names_in_")
