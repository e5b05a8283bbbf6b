"""The mitigator in place of `ExponentiatedGradient`, judged by fairlearn itself."""

import copy

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics, reductions
from fairlearn.reductions import DemographicParity, EqualizedOdds, TruePositiveRateParity
from sklearn.linear_model import LogisticRegression

from fairness_shap_ext import PerturbationMitigator
from tests.mitigation.loans import MODEL, loans, repair

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
X, y, sex = loans(4_000, seed=4)
control = pd.Series(np.where(X["debt_ratio"] > 0, "indebted", "clear"))
MOMENTS = [
    DemographicParity,
    EqualizedOdds,
    TruePositiveRateParity,
    reductions.FalsePositiveRateParity,
    reductions.ErrorRateParity,
]
BOUNDS = [{"difference_bound": 0.01}, {"ratio_bound": 0.98, "ratio_bound_slack": 0.002}]


def excess(moment, decisions, labels=y, groups=sex, controls=None):
    moment = copy.deepcopy(moment)
    moment.load_data(X, labels, sensitive_features=groups, control_features=controls)
    over = moment.gamma(lambda _: decisions) - moment.bound()
    # With controls, a Moment for one label also makes an event of the rows that it leaves out.
    return over[~over.index.get_level_values("event").str.endswith("nan")].max()


def test_replacing_the_class_name_is_the_whole_change():
    found = []
    for Mitigator in (reductions.ExponentiatedGradient, PerturbationMitigator):
        m = Mitigator(LogisticRegression(), constraints=DemographicParity(difference_bound=0.01))
        m.fit(X, y, sensitive_features=sex)
        found.append(m.predict(X, random_state=0))
    theirs, ours = found
    assert metrics.demographic_parity_difference(y, ours, sensitive_features=sex) < 0.03
    assert (ours == y).mean() > (theirs == y).mean() - 0.01
    assert ours.shape == theirs.shape


@pytest.mark.filterwarnings("ignore:.*says little of new ones")
@pytest.mark.parametrize("controls", [None, control], ids=["plain", "controlled"])
@pytest.mark.parametrize("bound", BOUNDS, ids=["difference", "ratio"])
@pytest.mark.parametrize("Moment", MOMENTS)
def test_every_parity_moment_confirms_its_own_bound(Moment, bound, controls):
    # The frozen model errs equally often in both groups, until the labels disagree with it.
    errs = Moment is reductions.ErrorRateParity
    labels = y.mask((sex == "Female") & (X.index % 12 == 0) & errs, 1 - y)
    moment = Moment(**bound)
    m = PerturbationMitigator(MODEL, moment)
    m.fit(X, labels, sensitive_features=sex, control_features=controls)
    assert excess(moment, MODEL.predict(X), labels, controls=controls) > 0
    assert excess(moment, m.predict(X), labels, controls=controls) <= 1e-12


def test_a_moments_bound_is_against_the_overall_rate_and_ours_is_between_groups():
    def between(**options):
        decisions = repair(MODEL, X, y, sex, **options).predict(X)
        return metrics.demographic_parity_difference(y, decisions, sensitive_features=sex)

    assert 0.08 < between(constraints=DemographicParity(difference_bound=0.05)) <= 0.105
    assert 0.04 < between(bound=0.05) <= 0.05


def test_fairlearns_metrics_give_the_reported_figures():
    m = repair(MODEL, X, y, sex, constraints="equalized_odds", bound=0.04)
    odds = metrics.equalized_odds_difference(y, m.predict(X), sensitive_features=sex)
    assert odds == pytest.approx(m.gap_)
    m = repair(MODEL, X, y, sex, min_ratio=0.9)
    ratio = metrics.demographic_parity_ratio(y, m.predict(X), sensitive_features=sex)
    assert 0.9 <= ratio == pytest.approx(m.ratio_)


def test_several_sensitive_columns_mean_their_intersections():
    groups = pd.DataFrame({"sex": sex, "rich": np.where(X["income"] + X.index % 3 > 1, "y", "n")})
    moment = DemographicParity(difference_bound=0.03)
    decisions = repair(MODEL, X, y, groups, constraints=moment).predict(X)
    assert excess(moment, decisions, groups=groups) <= 1e-12


@pytest.mark.parametrize("used", [False, True])
def test_the_users_moment_is_unchanged_and_may_have_been_used(used):
    moment = DemographicParity()
    if used:
        moment.load_data(X[:50], y[:50], sensitive_features=sex[:50])
    before = dict(vars(moment))
    assert excess(DemographicParity(), repair(MODEL, X, y, sex, constraints=moment).predict(X)) <= 0
    assert vars(moment).keys() == before.keys()
    assert all(vars(moment)[name] is value for name, value in before.items())


class Stricter(DemographicParity):
    pass


@pytest.mark.parametrize(
    "moment",
    [
        reductions.BoundedGroupLoss(reductions.ZeroOneLoss(), upper_bound=0.1),
        reductions.ErrorRate(),
        reductions.UtilityParity(),
        Stricter(),
    ],
    ids=type,
)
def test_other_moments_are_refused_by_name(moment):
    with pytest.raises(TypeError, match=f"constraints is a {type(moment).__name__}.*EqualizedOdds"):
        repair(constraints=moment)
