from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fairness_shap_ext.explanation.display import as_html, as_text
from fairness_shap_ext.explanation.result import FairnessExplanation, GroupRate


def explanation(values, error=0.0, base=0.0, **fields):
    values = np.atleast_2d(np.array(values, dtype=float))
    e = FairnessExplanation(
        values=values,
        std_error=values * 0 + error,
        total=base + values.sum(1),
        base_values=np.full(len(values), base),
        contrasts=[f"g{c} - rest" for c in range(len(values))],
        feature_names=[f"x{j}" for j in range(values.shape[1])],
        game="demographic_parity",
        output="probability",
        positive_label="approved",
        decision_rule=None,
        rates=[GroupRate("", "Female", 4913, 0.113), GroupRate("", "Male", 10147, 0.308)],
        n_unknown=0,
        method="tree walks",
        n_evals=912000,
        converged=True,
    )
    return replace(e, **fields)


def text_words(e):
    return " ".join(word for word in as_text(e).split() if not word.startswith("--"))


def html_words(e):
    return " ".join(" ".join(ElementTree.fromstring(as_html(e)).itertext()).split())


@pytest.fixture(params=[text_words, html_words])
def words(request):
    return request.param


def test_features_come_largest_first_with_their_errors_and_total(words):
    shown = words(explanation([0.005, -0.2, 1e-5], error=3e-4))
    assert "x1 -0.2000 (0.0003) x0 +0.0050 (0.0003) x2 +1.0e-05 (0.0003) Total -0.1950" in shown


def test_the_context_of_the_values_is_shown(words):
    rule = "1 if P(1) > 0.15, else 0"
    e = explanation([0.1], output="decision", decision_rule=rule, n_unknown=1200, converged=False)
    for part in (
        "Demographic parity",
        "Output: decision",
        "Positive label: approved",
        rule,
        "Female 4,913 0.1130 Male 10,147 0.3080",
        "Largest gap between two groups: 0.1950",
        "unknown group or control: 1,200",
        "tree walks; evaluations: 912,000",
        "Not converged",
    ):
        assert part in words(e)


def test_what_does_not_apply_is_left_out(words):
    shown = words(explanation([0.1]))
    for part in ("Base value", "Decision rule", "unknown", "converged", "to_frame", "Stratum"):
        assert part not in shown


def test_accuracy_has_a_base_value_and_no_gap(words):
    rates = [GroupRate("", "all", 10, 0.8)]
    shown = words(explanation([0.2], base=0.6, game="accuracy", rates=rates))
    assert "x0 +0.2000 Base value 0.6000 Total 0.8000" in shown
    assert "Largest gap" not in shown


def test_an_empty_side_reads_undefined(words):
    rates = [GroupRate("y = 1", "Female", 0, None), GroupRate("y = 1", "Male", 5, 0.0)]
    shown = words(explanation([[np.nan], [0.1]], rates=rates))
    assert "x0 undefined +0.1000 Total undefined +0.1000" in shown
    assert "y = 1 Female 0 undefined y = 1 Male 5 0" in shown
    assert "nan" not in words(explanation([np.nan], base=np.nan, rates=[]))


def test_many_features_are_summed(words):
    shown = words(explanation([0.001] * 500, error=1e-4))
    assert "485 other features +0.4850 Total +0.5000" in shown
    assert "to_frame()" in shown


def test_many_contrasts_and_groups_keep_the_extremes(words):
    rates = [GroupRate("", f"g{c}", 9, 0.0 if c < 200 else c / 1000) for c in range(300)]
    shown = words(explanation(-np.arange(300)[:, None] / 1000, rates=rates))
    for part in ("g299 - rest", "6 largest gaps of 300", "to_frame()", "g0 9 0", "g299 9 0.2990"):
        assert part in shown
    assert "g293 - rest" not in shown


@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_text_is_short_narrow_and_ascii(count):
    long = "a very long name " * 12
    e = explanation(
        np.random.default_rng(0).normal(size=(count, 500)),
        error=1e-7,
        contrasts=[f"{long}{c}" for c in range(count)],
        feature_names=[f"{long}{j}" for j in range(500)],
        decision_rule=long,
        rates=[GroupRate(long, f"{long}{c}", 10**6, c / 300) for c in range(count + 1)],
    )
    lines = as_text(e).splitlines()
    assert as_text(e).isascii()
    assert max(map(len, lines)) <= 100
    assert len(lines) < 120


def test_control_characters_do_not_break_the_table():
    assert "a b c" in as_text(explanation([0.1], feature_names=["a\nb\tc"]))


def test_html_escapes_users_text_and_sets_no_colours():
    bad = "<script>&</script>"
    fields = dict.fromkeys(["game", "positive_label", "decision_rule", "method"], bad)
    rates = [GroupRate(bad, bad, 1, 0.5)]
    e = explanation([0.1], contrasts=[bad], feature_names=[bad], rates=rates, **fields)
    assert "<script" not in as_html(e)
    assert html_words(e).count(bad) == 8
    assert "color" not in as_html(e)
