"""The opening sentences leave out nothing that would change a reviewer's mind."""

from dataclasses import replace

import pytest

from fairness_shap_ext.auditing import tables
from fairness_shap_ext.auditing.findings import Estimate


def summary(found, **alternatives):
    if alternatives:
        found = replace(found, alternatives=replace(found.alternatives, **alternatives))
    return " ".join(repr(found).split())


@pytest.mark.parametrize(("gap", "is_over"), [(0.06, True), (0.0204, False)])
def test_a_repair_that_exceeds_its_bound_on_new_rows_says_so(full, gap, is_over):
    chosen = replace(full.alternatives.chosen, gap=Estimate(gap, 0, 1))
    assert ("over the bound of 2.0 points" in summary(full, chosen=chosen)) == is_over


@pytest.mark.parametrize(("high", "is_named"), [(-0.1, True), (0.1, False)])
def test_a_small_group_that_surely_loses_most_is_named(ten_groups, high, is_named):
    *others, last = ten_groups.alternatives.shifts
    loss = replace(last.selection_rate, difference=Estimate(-0.6, -0.9, high))
    text = summary(ten_groups, shifts=[*others, replace(last, selection_rate=loss)])
    assert ("The small group Z / Male loses more: 60.0 points" in text) == is_named


def test_small_groups_are_marked_among_gains_and_losses(ten_groups):
    shown = tables.shifts(ten_groups, ten_groups.alternatives)
    marked = [row[0].text for table in shown for row in table.rows if row[0].detail == "small"]
    assert marked == ["Z", "Z / Female", "Z / Male"]


def test_the_stated_error_covers_the_values_of_accuracy_too(full):
    accuracy = full.drivers.accuracy
    noisy = replace(accuracy, std_error=accuracy.std_error * 0 + 0.5)
    assert tables.largest_error(replace(full.drivers, accuracy=noisy)) == 0.5


def test_a_group_that_subtraction_would_reveal_is_pointed_out(loans):
    X = loans.X.assign(region=loans.X["region"].mask(loans.X.index == 0, "Alone"))
    found = loans.measure(X=X, sensitive_features=["region", "sex"])
    _, by_sex, both = (sum(g.selected or 0 for g in d.groups) for d in found.disparities)
    assert by_sex - both == loans.decided[0]
    assert "subtraction can reveal" in summary(found)
    assert "subtraction" not in summary(loans.measure(X=X, sensitive_features="region"))
    assert "subtraction" not in summary(loans.measure(sensitive_features=["region", "sex"]))
