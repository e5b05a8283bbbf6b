"""`fit` raises where a repair would miss its bound or mislead."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.special import expit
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


def test_a_repair_that_keeps_little_warns_and_one_worse_than_no_model_raises():
    rng = np.random.default_rng(0)
    groups, X = 1 * (rng.random(8_000) < 0.5), rng.normal(size=(8_000, 2))
    X[:, 0] += 8 * groups - 4

    def model(rows):
        return expit(rows[:, 0] + rows[:, 1] / 2)

    y = 1 * (rng.random(8_000) < model(X))
    with pytest.warns(UserWarning, match=r"kept only 1\d% of the model's advantage"):
        fse.PerturbationMitigator(model, bound=0.1, inputs=READING).fit(
            X, y, sensitive_features=groups
        )
    # At these prices, approving everyone is far cheaper than approving half of each group.
    m = fse.PerturbationMitigator(model, inputs=READING, threshold=0.2, keep_rate=True)
    with pytest.raises(ValueError, match="did worse than giving nearly everyone the same"):
        m.fit(X, y, sensitive_features=groups)


def test_a_sampling_margin_wider_than_the_bound_is_named():
    model, X, y, groups = world(2_000)
    with pytest.raises(ValueError, match=r"confidence=0.95 adds up to 0\.03"):
        fse.PerturbationMitigator(model, confidence=0.95).fit(X, y, sensitive_features=groups)


@pytest.mark.filterwarnings("ignore:.*says little of new ones")
@pytest.mark.parametrize("seed", range(5))
def test_controls_that_no_feature_predicts_do_not_wreck_the_repair(seed):
    model, X, y, groups = world(4_000, seed=seed)
    controls = np.random.default_rng(seed + 100).integers(3, size=4_000)
    m = fse.PerturbationMitigator(model, "conditional_demographic_parity")
    m.fit(X, y, sensitive_features=groups, control_features=controls)
    assert m.score(X, y) > np.mean(model(X).argmax(1) == y) - 0.12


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
        assert 0.01 < m.gap_ <= 0.05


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


@pytest.mark.filterwarnings("ignore:.*says little of new ones")
@pytest.mark.parametrize("seed", range(3))
def test_five_races_at_a_credit_cut_off_keep_most_of_the_models_worth(adult, seed):
    X, y = adult[0].X, adult[0].y.to_numpy()
    model = HistGradientBoostingClassifier(max_iter=50, random_state=0)
    model.fit(X[:15_000].drop(columns=["sex", "race"]), y[:15_000])
    m = fse.PerturbationMitigator(model, threshold=0.15, positive_label=0, random_state=seed)
    flagged = m.fit(X[15_000:], y[15_000:], sensitive_features="race").predict(X[15_000:])
    cost = np.mean(0.15 * (flagged > y[15_000:]) + 0.85 * (flagged < y[15_000:]))
    assert cost < 0.07  # 0.047 before the repair, and 0.112 for flagging everyone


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
    # Depending on the seed, adversarial training ends between 82.3% and 82.8%.
    assert np.mean(decisions == test.y) > (0.82 if solver == "adversarial" else 0.825)
