"""A Moment as the game explains the gap in the metric that the Moment constrains."""

from functools import partial

import pytest
from fairlearn import metrics, reductions
from sklearn.metrics import zero_one_loss

import fairness_shap_ext as fse
from tests.inputs.sample import RACE, SEX, WEIGHTS, X, Y, assert_close, score, three_scores

RATES = {
    reductions.DemographicParity: [metrics.selection_rate],
    reductions.EqualizedOdds: [metrics.true_negative_rate, metrics.true_positive_rate],
    reductions.TruePositiveRateParity: [metrics.true_positive_rate],
    reductions.FalsePositiveRateParity: [metrics.false_positive_rate],
    reductions.ErrorRateParity: [zero_one_loss],
}


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("moment", RATES)
def test_totals_are_the_differences_in_fairlearns_metrics(moment, positive):
    game = moment(difference_bound=0.05)
    options = {"sensitive_features": RACE, "reference": "c", "sample_weight": WEIGHTS}
    e = fse.explain(score, X, Y, game=game, output="decision", positive_label=positive, **options)
    expected = []
    for rate in RATES[moment]:
        follows_label = moment not in (reductions.EqualizedOdds, reductions.ErrorRateParity)
        by_group = metrics.MetricFrame(
            metrics={"rate": partial(rate, pos_label=positive) if follows_label else rate},
            y_true=Y,
            y_pred=(score(X) > 0.5).astype(int),
            sensitive_features=RACE,
            sample_params={"rate": {"sample_weight": WEIGHTS}},
        ).by_group["rate"]
        expected += [by_group[group] - by_group["c"] for group in "ab"]
    assert_close(e.total, expected)
    assert_close(e.base_values + e.values.sum(axis=1), expected)
    assert not game.data_loaded  # a Moment loads data only once


class Altered(reductions.DemographicParity):
    pass


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (reductions.DemographicParity, r"Pass DemographicParity\(\)"),
        (reductions.ErrorRate(), "is a ErrorRate.*'TruePositiveRateParity'"),
        (Altered(), "is a Altered"),
    ],
)
def test_other_moments_are_refused(game, message):
    with pytest.raises(TypeError, match=message):
        fse.explain(score, X, Y, sensitive_features=SEX, game=game)


def test_error_rate_parity_takes_two_classes():
    with pytest.raises(ValueError, match="two classes, but the model has 3"):
        fse.explain(three_scores, X, Y, sensitive_features=SEX, game=reductions.ErrorRateParity())
