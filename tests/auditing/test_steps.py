"""Drivers, the refit, alternatives and reasons."""

import pickle
import warnings
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from pytest import approx  # noqa: PT013
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairness_shap_ext as fse
from fairness_shap_ext.auditing import refitting, steps


@pytest.fixture
def splits(monkeypatch):
    """The rows that each step fitted on and measured on."""
    made, split = [], steps.Case.split
    monkeypatch.setattr(steps.Case, "split", lambda *a: made.append(split(*a)) or made[-1])
    return made


def test_the_planted_proxy_is_the_top_driver_and_the_parts_sum_to_the_tables(loans, full):
    drivers, (women, men) = full.drivers, full.disparities[0].groups
    assert drivers.top_feature == "part_time_years"
    assert drivers.decisions.values.sum() == approx(women.difference.value)
    assert drivers.probabilities.values.sum() == approx(women.mean_score - men.mean_score)
    assert drivers.accuracy.total[0] == approx((loans.decided == loans.y).mean())
    low, high = drivers.decisions.interval[0, 0]
    assert low < drivers.decisions.values[0, 0] < high < 0


def test_the_refit_equals_fitting_with_and_without_the_column(loans, splits):
    found = loans.audit(refit=True).refit
    ((fitted, held_out),) = splits
    assert not set(fitted) & set(held_out)
    y, sex = loans.y[held_out], loans.X["sex"][held_out].to_numpy()
    for side, inputs in (
        ("before", loans.inputs),
        ("after", loans.inputs.drop(columns=found.feature)),
    ):
        copy = clone(loans.model).fit(inputs.iloc[fitted], loans.y[fitted])
        decided = copy.predict(inputs.iloc[held_out])
        gap = decided[sex == "Female"].mean() - decided[sex == "Male"].mean()
        assert getattr(found.gap, side) == approx(gap)
        assert getattr(found.accuracy, side) == approx((decided == y).mean())
    assert 0 < found.gap.difference.low < found.gap.after - found.gap.before


def test_a_pipeline_that_names_the_dropped_column_is_refitted(loans, full):
    scale = make_column_transformer((StandardScaler(), list(loans.features)))
    model = make_pipeline(scale, LogisticRegression()).fit(loans.X, loans.y)
    before = pickle.dumps(model)
    assert loans.audit(model=model, refit=True).refit.gap == full.refit.gap
    assert pickle.dumps(model) == before


class Choosy(LogisticRegression):
    def fit(self, X, y, password=None):
        if password is None:
            raise RuntimeError("The row of Jane Doe")
        return super().fit(X, y)


def test_a_model_that_cannot_be_refitted_says_why(loans, monkeypatch):
    scaled = (loans.inputs - loans.inputs.mean()) / loans.inputs.std()
    frozen = make_pipeline(FrozenEstimator(loans.model[0]), LogisticRegression())
    cases = [
        (fse.adapt(loans.model), loans.inputs, "not a scikit-learn estimator"),
        (FrozenEstimator(loans.model), loans.inputs, "frozen"),
        (frozen.fit(loans.inputs, loans.y), loans.inputs, "frozen"),
        (Choosy().fit(scaled, loans.y, password=1), scaled, "these rows (RuntimeError). It"),
    ]
    for model, X, reason in cases:
        found = loans.audit(model=model, X=X, sensitive_features=loans.X["sex"], refit=True)
        assert found.refit is None
        assert reason in found.skipped["refit"]
    monkeypatch.setattr(refitting, "_TRIAL_ROWS", 100)
    monkeypatch.setattr(refitting, "MOST_SECONDS", -1)
    assert "would take over" in loans.audit(refit=True).skipped["refit"]


def test_the_alternative_is_fitted_on_some_rows_and_measured_on_the_others(loans, splits):
    found = loans.audit(alternatives=True)
    ((fitted, held_out),), repairs = splits, found.alternatives
    assert sorted([*fitted, *held_out]) == list(range(3_000))
    twin = fse.PerturbationMitigator(loans.model).fit(
        loans.inputs.iloc[fitted], loans.y[fitted], sensitive_features=loans.X["sex"][fitted]
    )
    y, sex = loans.y[held_out], loans.X["sex"][held_out].to_numpy()
    before, after = loans.decided[held_out], twin.predict(loans.inputs.iloc[held_out])
    for point, decided in ((repairs.original, before), (repairs.chosen, after)):
        gap = demographic_parity_difference(y, decided, sensitive_features=sex)
        assert (point.gap.value, point.accuracy.value) == approx((gap, (decided == y).mean()))
    assert repairs.chosen.bound == 0.02
    assert len(repairs.frontier) > 3
    for shift in repairs.shifts:
        old, new = before[sex == shift.group], after[sex == shift.group]
        assert (shift.gain, shift.lose) == ((new > old).sum(), (new < old).sum())
        assert shift.selection_rate.difference.value == approx(new.mean() - old.mean())
        gain, lose = (np.array([shift.gain, shift.lose]) + 1) / (len(old) + 2)
        reach = 1.959964 * np.sqrt((gain + lose - (gain - lose) ** 2) / (len(old) + 2))
        assert shift.selection_rate.difference.high == approx(gain - lose + reach)


def test_the_frontiers_intervals_have_the_audits_level(loans, splits):
    point = loans.audit(alternatives=True, confidence=0.8).alternatives.original
    rows = splits[0][1]
    right = int((loans.decided == loans.y)[rows].sum())
    wilson = binomtest(right, len(rows)).proportion_ci(0.8, "wilson")
    assert (point.accuracy.low, point.accuracy.high) == approx(tuple(wilson))
    alone = loans.measure(X=loans.X.iloc[rows], y=None, scores=loans.p[rows], confidence=0.8)
    assert vars(point.gap) == approx(vars(alone.game_gap.size))


def test_small_groups_are_not_bounded_but_their_gains_are_shown(ten_groups):
    repairs = ten_groups.alternatives
    assert repairs.unbounded == ["Z / Female", "Z / Male"]
    assert len(repairs.shifts) == 5 + 2 + 10
    assert repairs.chosen.gap.value < repairs.original.gap.value


def test_a_repair_never_reads_labels_or_weights_that_stand_in_the_frame(loans):
    X = loans.X.assign(label=loans.y, weight=1 + loans.y / 10).drop(columns="region")

    def model(rows):
        return loans.model.predict_proba(rows[list(loans.features)])

    found = loans.audit(model=model, X=X, y="label", sample_weight="weight", alternatives=True)
    assert found.repair.features_read_ == list(loans.features)


@pytest.mark.parametrize("kind", ["array", "polars", "soft", "odds", "controls"])
def test_every_step_works_on_other_inputs(loans, kind):
    women = np.where(loans.X["sex"] == "Female", 0.9, 0.1)
    array = np.column_stack([loans.X["sex"] == "Male", loans.inputs])
    options = {
        "array": {
            "model": clone(loans.model).fit(array[:, 1:], loans.y),
            "X": array,
            "sensitive_features": "sex",
            "feature_names": ["sex", *loans.features],
        },
        "polars": {"X": pl.from_pandas(loans.X)},
        "soft": {"sensitive_features": fse.SoftGroups(pd.DataFrame({"F": women, "M": 1 - women}))},
        "odds": {"game": "equalized_odds"},
        "controls": {"game": "conditional_demographic_parity", "control_features": "old"},
    }[kind]
    options.setdefault("X", loans.X.assign(old=loans.X.index % 2))
    found = loans.audit(**options, refit=True, alternatives=True)
    assert found.skipped == {}
    assert found.refit.feature == "part_time_years"
    assert found.alternatives.chosen.gap.value < found.alternatives.original.gap.value
    assert np.abs(found.drivers.decisions.total).max() == approx(found.largest_gap)
    assert (found.reasons(int(loans.p.argmin()))["contribution"] < 0).all()


def test_where_no_repair_is_possible_the_audit_says_why(loans, tmp_path):
    memorised = DecisionTreeClassifier(random_state=0).fit(loans.inputs, loans.y)
    cases = [
        ({"model": memorised}, "seems to have memorised them"),
        ({"y": None}, "needs the true outcomes"),
        ({"X": loans.X[:60], "y": loans.y[:60]}, "needs 100 rows"),
    ]
    for options, reason in cases:
        found = loans.audit(**options, alternatives=True)
        assert (found.alternatives, found.largest_gap > 0) == (None, True)
        assert reason in " ".join(repr(found).split())
        with pytest.raises(ValueError, match=f"no corrected model.*{reason}"):
            found.reasons(0)
    assert reason in found.save(tmp_path).read_text("utf-8")


def test_a_model_within_the_bound_is_left_as_it_is(loans):
    found = loans.audit(alternatives=True, bound=0.5)
    assert "so none was made" in " ".join(repr(found).split())
    assert {(shift.gain, shift.lose) for shift in found.alternatives.shifts} == {(0, 0)}


def test_the_librarys_warnings_enter_the_report_and_a_models_do_not(loans):
    def model(rows):
        warnings.warn("The row of Jane Doe", stacklevel=1)
        p = loans.model.predict_proba(rows[list(loans.features)])[:, 1]
        return 0.9 * p + 0.1 * (rows["sex"] == "Male")

    with pytest.warns(UserWarning, match="Jane Doe"):
        found = loans.audit(model=model, alternatives=True, bound=0.1)
    assert [note[:32] for note in found.notes] == ["The estimator itself reads 'sex'"]


def test_reasons_are_the_corrected_models_shapley_values_against_the_approved(loans, splits):
    found = loans.audit(alternatives=True)
    held_out = loans.inputs.iloc[splits[0][1]]
    approved = held_out[found.repair.predict(held_out) == 1]
    row = int(loans.p.argmin())
    person = loans.inputs.iloc[row]

    def worth(present):
        return found.repair.predict_proba(approved.assign(**person[list(present)]))[:, 1].mean()

    exact = {
        name: sum(
            (worth([*others, name]) - worth(others)) / (3 * comb(2, size))
            for size in range(3)
            for others in combinations(sorted(set(loans.features) - {name}), size)
        )
        for name in loans.features
    }
    reasons = found.reasons(row, n_reasons=2)
    assert list(reasons["feature"]) == sorted(exact, key=exact.get)[:2]
    assert list(reasons["contribution"]) == approx(sorted(exact.values())[:2], abs=0.008)
    assert list(reasons["value"]) == list(person[reasons["feature"]])
    whole = loans.X.iloc[row]
    for form in (whole, dict(person), loans.X.iloc[[row]], whole.to_numpy(), person.to_numpy()):
        pd.testing.assert_frame_equal(found.reasons(form, 2), reasons, atol=0.008)


def test_reasons_are_refused_where_they_would_mislead(loans, full):
    with pytest.raises(ValueError, match="gives this person the favourable outcome"):
        full.reasons(int(loans.p.argmax()))
    with pytest.raises(ValueError, match="Pass one person at a time"):
        full.reasons(loans.X[:2])
    with pytest.raises(ValueError, match="row lacks the columns 'debt_ratio'"):
        full.reasons({"part_time_years": 9, "credit_score": 400})
    with pytest.raises(ValueError, match="holds neither the model nor any row"):
        pickle.loads(pickle.dumps(full)).reasons(0)
