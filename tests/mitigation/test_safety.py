"""`fit` raises where a repair would miss its bound or mislead."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairness_shap_ext as fse
from tests.mitigation.test_solvers import READING, world


@pytest.mark.parametrize("solver", ["direct", "quantile", "adversarial", "reductions"])
def test_a_model_within_the_bound_comes_back_unchanged(solver):
    model, X, y, groups = world()
    m = fse.PerturbationMitigator(model, bound=0.5, solver=solver)
    m.fit(X, y, sensitive_features=groups)
    new = 100 * X  # far enough out that clipping the logits would show
    np.testing.assert_array_equal(
        m.predict_proba(new, sensitive_features=groups)[:, 1], model(new)[:, 1]
    )
    assert m.strength_ is None


def test_a_bound_that_cannot_be_met_raises_with_the_closest_gap():
    model, X, y, groups = world()
    m = fse.PerturbationMitigator(lambda rows: 1.0 * (model(rows)[:, 1] > 0.5), solver="quantile")
    with pytest.raises(ValueError, match=r"gap of 0\.\d{4}.*looser bound"):
        m.fit(X, y, sensitive_features=groups)
    assert not hasattr(m, "gap_")


@pytest.mark.parametrize("seed", range(3))
def test_parity_is_not_bought_by_giving_everyone_the_same_decision(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=4_000)
    X = (groups + rng.normal(0, 0.4, 4_000)).round()[:, None].clip(0, 1)
    y = 1 * (rng.random(4_000) < 0.2 + 0.6 * X[:, 0])
    m = fse.PerturbationMitigator(lambda rows: 0.2 + 0.6 * rows[:, 0])
    with pytest.raises(ValueError, match=r"(same decision|No repair met).*adding 'group'"):
        m.fit(X, y, sensitive_features=groups)


def test_a_forest_on_its_own_rows_is_refused_and_each_remedy_works():
    _, X, y, groups = world(4_000)
    unfitted = RandomForestClassifier(30, random_state=0)
    forest = RandomForestClassifier(30, random_state=0).fit(X[:2_000], y[:2_000])

    def fit(model, rows, **options):
        m = fse.PerturbationMitigator(model, "equalized_odds", bound=0.05, **options)
        return m.fit(X[rows], y[rows], sensitive_features=groups[rows])

    with pytest.raises(ValueError, match=r"memorised.*has not seen, or pass it unfitted"):
        fit(forest, slice(2_000))
    assert fit(forest, slice(2_000), allow_memorized=True).gap_ < 0.01
    for m in (fit(forest, slice(2_000, None)), fit(unfitted, slice(2_000))):
        assert 0.02 < m.gap_ <= 0.05


def test_groups_too_small_for_the_bound_are_named():
    model, X, y, groups = world()
    names = np.where(np.arange(len(y)) < 40, "rare", groups.astype(str))
    with pytest.warns(UserWarning, match=r"new ones for 'rare \(40 rows\)'\."):
        fse.PerturbationMitigator(model, inputs=READING).fit(X, y, sensitive_features=names)


@pytest.fixture(scope="module")
def adult(data_folder):
    return [fse.datasets.load_adult(split, folder=data_folder) for split in ("train", "test")]


def test_on_adult_a_boosted_model_fits_its_own_rows_and_a_forest_does_not(adult):
    X, y, sex = adult[0].coded().drop(columns="sex"), adult[0].y, adult[0].X["sex"]
    boosted = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    assert fse.PerturbationMitigator(boosted).fit(X, y, sensitive_features=sex).gap_ <= 0.02
    forest = RandomForestClassifier(30, random_state=0).fit(X, y)
    assert forest.score(X, y) < 0.98  # equal rows with different labels hide the memorising
    with pytest.raises(ValueError, match="memorised"):
        fse.PerturbationMitigator(forest).fit(X, y, sensitive_features=sex)


@pytest.fixture(scope="module")
def network(adult):
    text = list(adult[0].X.select_dtypes("category"))
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), text), remainder=StandardScaler()
    )
    model = make_pipeline(columns, MLPClassifier((50,), early_stopping=True, random_state=0))
    return model.fit(adult[0].X, adult[0].y)


@pytest.mark.filterwarnings("ignore:The estimator itself reads 'sex'")
@pytest.mark.parametrize("solver", ["direct", "quantile", "adversarial", "reductions"])
def test_each_solver_repairs_the_papers_network_on_adult(adult, network, solver):
    train, test = adult
    m = fse.PerturbationMitigator(network, solver=solver)
    decisions = m.fit(train.X, train.y, sensitive_features="sex").predict(
        test.X, sensitive_features="sex"
    )
    assert demographic_parity_difference(test.y, decisions, sensitive_features=test.X["sex"]) < 0.03
    assert np.mean(decisions == test.y) > 0.825
