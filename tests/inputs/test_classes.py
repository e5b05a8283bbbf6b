"""Labels, and which of them is positive."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import SEX, X, Y, assert_close, probabilities, score, three_scores

LABELS = [(1, 2), (-1, 1), (False, True), (0.0, 1.0), ("denied", "approved"), (1, 0)]


@pytest.mark.parametrize("game", ["demographic_parity", "equal_opportunity", "accuracy"])
@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_any_two_labels_give_the_values_of_zero_and_one(labels, game):
    y, W = np.array(labels)[Y], oracle.game_weights(game, 2, SEX, Y)
    options = {"sensitive_features": SEX, "game": game, "positive_label": labels[1]}
    plain = LogisticRegression().fit(X, Y)
    e = fse.explain(LogisticRegression().fit(X, y), X, y, **options)
    assert_close(e.values, oracle.shapley(plain.predict_proba, X, W)[0], 1e-8)
    assert e.positive_label == str(labels[1])
    e = fse.explain(fse.adapt(score, classes=labels), X, y, **options)
    assert_close(e.values, oracle.shapley(probabilities, X, W)[0])


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), (False, True), ("no", "yes")], ids=str)
def test_a_function_scores_the_sorted_labels_of_y(labels):
    e = fse.explain(score, X, np.array(labels)[1 - Y], sensitive_features=SEX)
    assert e.positive_label == str(labels[1])
    assert_close(e.values, oracle.parity(probabilities, X, SEX))


def test_a_credit_model_gives_the_gap_in_approvals():
    def risk(rows):
        return np.maximum(score(rows) / 3, 0.15)  # many rows sit exactly on the cut-off

    e = fse.explain(risk, X, sensitive_features=SEX, threshold=0.15, positive_label=0)
    approved = oracle.both_classes(lambda rows: risk(rows) <= 0.15)
    assert_close(e.values, oracle.parity(approved, X, SEX))
    assert (e.output, e.positive_label) == ("decision", "0")
    assert e.decision_rule == "1 if P(1) > 0.15, else 0"


def test_y_may_hold_some_of_the_classes():
    model = fse.adapt(three_scores, classes=["low", "mid", "high"])
    e = fse.explain(model, X, np.array(["low", "high"])[Y], game="accuracy")
    W = oracle.game_weights("accuracy", 3, SEX, 2 * Y)
    assert_close(e.values, oracle.shapley(three_scores, X, W)[0])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.array(["no", "yes"])[Y], {"game": "equal_opportunity"}, "'no', 'yes'.*positive_label"),
        (Y, {"positive_label": "1"}, "positive_label '1' is not one of .*: 0, 1"),
        (None, {"positive_label": "yes"}, r"adapt\(model, classes=\.\.\.\)"),
        (np.arange(len(Y)) % 3, {}, "3 distinct labels .* scores 2 classes"),
    ],
)
def test_unclear_labels_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        fse.explain(score, X, y, sensitive_features=SEX, **options)


def test_a_label_that_the_model_lacks_is_named():
    with pytest.raises(ValueError, match="y's label 2 is not one of the model's classes: 0, 1"):
        fse.explain(LogisticRegression().fit(X, Y), X, Y + 1, game="accuracy")
