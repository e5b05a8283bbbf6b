"""Which decisions are audited, and which of them is favourable."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fairness_shap_ext as fse


def rates(found):
    return pytest.approx(list(found.to_frame()["selection_rate"]))


def by_sex(loans, favoured):
    return list(pd.Series(favoured).groupby(loans.X["sex"]).mean())


def test_a_credit_model_is_audited_on_its_approvals(loans):
    defaulted = (1 - loans.y).rename("default")
    found = loans.audit(
        model=lambda rows: 1 - loans.model.predict_proba(rows[list(loans.features)])[:, 1],
        y=defaulted,
        threshold=0.15,
        positive_label=0,
        alternatives=True,
    )
    assert rates(found) == by_sex(loans, 1 - loans.p <= 0.15)
    assert list(found.to_frame()["mean_score"]) == pytest.approx(by_sex(loans, loans.p))
    assert " ".join(repr(found).split()).startswith(
        "The favourable outcome is default = 0. The decision rule gives it when the model's "
        "probability for the other outcome, 1, is at most 0.15."
    )
    assert found.repair.threshold == 0.15
    assert found.alternatives.original.selection_rate == pytest.approx(
        (loans.p >= 0.85).mean(), abs=0.02
    )


def test_every_form_of_scores_gives_the_same_decisions(loans):
    words = np.array(["rejected", "hired"])
    forms = [
        {"scores": loans.decided},
        {"scores": loans.decided.astype(bool)},
        {"scores": loans.decided.astype(str)},
        {"scores": loans.decided + 1, "y": loans.y + 1},
        {"scores": 300 + 500 * loans.p, "threshold": 550},
        {"scores": -loans.p, "threshold": -0.5, "y": 1 - loans.y, "positive_label": 0},
        {"scores": words[loans.decided], "y": words[loans.y], "positive_label": "hired"},
        {"scores": words[loans.decided], "y": None, "positive_label": "hired"},
        {"scores": loans.p, "y": words[loans.y], "positive_label": "hired"},
        {"scores": "p", "X": pl.from_pandas(loans.X.assign(p=loans.p))},
    ]
    for form in forms:
        found = loans.measure(**form)
        assert rates(found) == by_sex(loans, loans.decided)
        assert found.disparities[0].groups[0].standardized_mean_difference < 0
        assert set(found.skipped) == {"drivers", "refit", "alternatives"}


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"scores": "p", "threshold": 0.1234567}, 'the column "p" is above 0.1234567'),
        ({"scores": "p", "positive_label": 0}, 'the column "p" is at most 0.5'),
        ({"scores": "d", "positive_label": 0}, 'the column "d" is 0'),
        ({"scores": ["no", "yes"] * 1_500, "positive_label": "no"}, "the given column records it"),
    ],
)
def test_the_rule_says_who_gets_the_favourable_outcome(loans, options, rule):
    X = loans.X.assign(p=loans.p, d=loans.decided)
    assert loans.measure(X=X, y=None, **options).scope.decision_rule == rule


def test_a_model_with_no_probabilities_is_audited_on_its_margin(loans):
    inputs = (loans.inputs - loans.inputs.mean()) / loans.inputs.std()
    model = LinearSVC().fit(inputs, loans.y)
    found = loans.audit(model=model, X=inputs, sensitive_features=loans.X["sex"])
    assert rates(found) == by_sex(loans, model.predict(inputs))
    margins = by_sex(loans, model.decision_function(inputs))
    assert list(found.to_frame()["mean_score"]) == pytest.approx(margins)
    assert found.drivers.probabilities is None


def test_of_three_classes_the_favourable_one_is_compared_with_the_rest(loans, tmp_path):
    inputs = (loans.inputs - loans.inputs.mean()) / loans.inputs.std()
    y = np.where(loans.y, "approve", np.where(inputs["debt_ratio"] > 0.5, "deny", "refer"))
    model = LogisticRegression().fit(inputs, y)
    given = {"model": model, "X": inputs, "y": y, "sensitive_features": loans.X["sex"]}
    found = loans.audit(**given, positive_label="approve", refit=True, alternatives=True, bound=0.1)
    assert rates(found) == by_sex(loans, model.predict(inputs) == "approve")
    assert found.skipped == {}
    assert repr(fse.Audit.load(found.save(tmp_path).parent)) == repr(found)
    with pytest.raises(ValueError, match="Name it with positive_label"):
        loans.audit(**given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"scores": None}, "Neither a model nor scores"),
        (lambda d: {"model": d.model}, "Both a model and scores"),
        (lambda d: {"sensitive_features": None}, "Pass sensitive_features"),
        (lambda d: {"scores": 800 * d.p}, "neither decisions nor probabilities. Pass threshold"),
        (lambda d: {"threshold": 50}, "threshold=50 is out of range"),
        (lambda d: {"scores": [np.nan, *d.p[1:]]}, "1 missing values"),
        (
            lambda d: {"scores": "p", "X": d.X.assign(p=[*d.p[1:], "n/a"])},
            "'p'.*'n/a' at row 2,999",
        ),
        (lambda d: {"scores": 1 - d.p}, "they are higher for rows labelled 0"),
        (lambda d: {"y": np.array(["no", "yes"])[d.y]}, "Name it with positive_label"),
        (lambda d: {"game": "accuracy"}, "compares no groups"),
        (lambda d: {"game": "equalized_odds", "y": None}, "needs the true labels"),
        (lambda d: {"sensitive_features": ["a"] * 2_998 + ["b"] * 2}, "1 group of at least 5 rows"),
        (lambda d: {"sensitive_features": ["a", "A "] * 1_500}, "letter case or outer spaces"),
        (lambda d: {"confidence": 95}, "confidence=95 is out of range"),
        (lambda d: {"min_share": 2}, "min_share=2 is out of range"),
        (lambda d: {"bound": -1}, "bound=-1 is out of range"),
    ],
)
def test_bad_input_is_named(loans, change, message):
    with pytest.raises(ValueError, match=message):
        loans.measure(**change(loans))
