"""Output scales, and what a model may return."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logit as log_odds

import fairness_shap_ext as fse
from fairness_shap_ext.models import Model
from tests import oracle
from tests.inputs.sample import SEX, X, assert_close, logit, probabilities, score, three_scores


def explain(model, **options):
    return fse.explain(model, X, sensitive_features=SEX, **options)


def decisions(threshold):
    return oracle.both_classes(lambda rows: score(rows) > threshold)


@pytest.mark.parametrize(
    "model",
    [
        probabilities,
        lambda rows: score(rows)[:, None],
        lambda rows: score(rows).tolist(),
        lambda rows: score(rows).astype(np.float32),
        lambda rows: pd.Series(score(rows), dtype="Float64"),
        lambda rows: pd.DataFrame(probabilities(rows)),
        lambda rows: pl.Series(score(rows)),
    ],
)
def test_probabilities_may_come_in_any_container(model):
    assert_close(explain(model).values, oracle.parity(probabilities, X, SEX), 1e-7)


@pytest.mark.parametrize(
    ("options", "outputs", "rule"),
    [
        ({"output": "margin"}, oracle.both_classes(logit, 0), None),
        ({"output": "margin", "positive_label": 0}, oracle.both_classes(lambda r: -logit(r)), None),
        ({"output": "decision"}, decisions(0.5), "1 if P(1) > 0.5, else 0"),
        ({"threshold": 0.3}, decisions(0.3), "1 if P(1) > 0.3, else 0"),
    ],
)
def test_each_output_agrees_with_the_oracle(options, outputs, rule):
    e = explain(score, **options)
    assert_close(e.values, oracle.parity(outputs, X, SEX))
    assert e.decision_rule == rule


def test_a_models_own_threshold_is_the_default():
    model = Model(probability=score, threshold=0.3)
    assert_close(explain(model, output="decision").values, oracle.parity(decisions(0.3), X, SEX))
    assert_close(explain(model, threshold=0.6).values, oracle.parity(decisions(0.6), X, SEX))


def test_several_classes_decide_for_the_top_one():
    expected = oracle.parity(lambda rows: np.eye(3)[three_scores(rows).argmax(axis=1)], X, SEX)
    assert_close(explain(three_scores, output="decision").values, expected)


def test_probabilities_of_zero_and_one_have_finite_margins():
    e = explain(lambda rows: score(rows) > 0.5, output="margin")
    assert_close(e.values, 2 * log_odds(1 - 1e-7) * oracle.parity(decisions(0.5), X, SEX), 1e-6)


def test_the_scale_is_never_guessed_from_the_range():
    squashed = oracle.both_classes(lambda rows: 1 / (1 + np.exp(-score(rows))))
    e = explain(fse.adapt(score, returns="logits"))
    assert_close(e.values, oracle.parity(squashed, X, SEX))


def on_hybrids(bad):
    """Right on the rows of X, so that only a check of every batch can notice."""
    return lambda rows: np.where((rows[:, None] == X).all(axis=2).any(axis=1), score(rows), bad)


@pytest.mark.parametrize("method", ["exact", "sampling"])
@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (logit, ValueError, "values from -.*expected probabilities.*returns='logits'"),
        (on_hybrids(1.5), ValueError, "to 1.5; expected probabilities"),
        (lambda rows: probabilities(rows) / 2, ValueError, "do not sum to 1"),
        (lambda rows: score(rows)[1:], ValueError, r"shape \(23,\) for 24 rows"),
        (lambda rows: score(X), ValueError, r"shape \(24,\) for \d+ rows"),
        (lambda rows: probabilities(rows).T, ValueError, r"shape \(2, 24\) for 24 rows"),
        (lambda rows: 0.5, ValueError, r"shape \(\) for 24 rows"),
        (lambda rows: None, ValueError, r"shape \(\) for 24 rows"),
        (lambda rows: score(rows) * np.nan, ValueError, "NaN or infinite"),
        (on_hybrids(np.nan), ValueError, "NaN or infinite"),
        (lambda rows: ["yes"] * len(rows), TypeError, "'yes'.*returns='labels'"),
        (lambda rows: np.random.default_rng(len(rows)).random(len(rows)), ValueError, "different"),
        (lambda rows: score(rows - rows.mean(axis=0)), ValueError, "different answers"),
    ],
)
def test_a_bad_answer_is_named(model, error, message, method):
    with pytest.raises(error, match=message):
        explain(model, method=method)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (score, {"output": "logit"}, ValueError, "'logit' is not known.*'margin'"),
        (score, {"threshold": 0.3, "output": "probability"}, ValueError, "Drop one"),
        (score, {"threshold": 15}, ValueError, "threshold=15 is out of range.*0 to 1"),
        (score, {"threshold": float("nan")}, ValueError, "out of range"),
        (score, {"threshold": "0.5"}, TypeError, "is a str"),
        (three_scores, {"threshold": 0.5}, ValueError, "two classes, but the model has 3"),
        (Model(margin=logit), {"output": "probability"}, ValueError, "gives none"),
        (Model(margin=logit), {"threshold": 0.5}, ValueError, "threshold needs a probability"),
    ],
)
def test_an_impossible_scale_is_named(model, options, error, message):
    with pytest.raises(error, match=message):
        explain(model, **options)
