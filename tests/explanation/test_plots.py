from dataclasses import replace
from itertools import combinations

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.text import Text

from fairness_shap_ext.explanation.plots import waterfall
from fairness_shap_ext.explanation.result import FairnessExplanation

mpl.use("Agg")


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
        rates=[],
        n_unknown=0,
        method="sampling",
        n_evals=1000,
        converged=True,
    )
    return replace(e, **fields)


def bars(ax):
    """Return (start, width) for each bar."""
    found = [c for c in ax.containers if isinstance(c, BarContainer)]
    return np.array([(bar.get_x(), bar.get_width()) for c in found for bar in c])


def intervals(ax):
    found = [c.lines[2][0] for c in ax.containers if isinstance(c, ErrorbarContainer)]
    return np.array([segment[:, 0] for lines in found for segment in lines.get_segments()])


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def words(ax):
    return " ".join(" ".join(text.get_text() for text in ax.findobj(Text)).split())


def test_waterfall_runs_from_the_base_value_to_the_total_largest_first():
    ax = explanation([0.02, 0.2, -0.05], base=0.6, game="accuracy", contrasts=["accuracy"]).plot()
    assert row_names(ax) == ["x1", "x2", "x0", "Total"]
    np.testing.assert_allclose(bars(ax), [(0.6, 0.2), (0.8, -0.05), (0.75, 0.02), (0.6, 0.17)])
    assert "0.7700 base value 0.6000" in words(ax)
    assert ax.get_title() == "Accuracy"
    assert ax.get_xlabel() == "Mean predicted probability of the true class"


def test_error_bars_span_95_percent_and_skip_the_summed_features():
    ax = explanation([-0.4, 0.2, 0.03, 0.02], error=0.01).plot(max_features=2)
    assert row_names(ax) == ["x0", "x1", "2 other features", "Total"]
    np.testing.assert_allclose(bars(ax)[:, 1], [-0.4, 0.2, 0.05, -0.15])
    np.testing.assert_allclose(intervals(ax), [(-0.4196, -0.3804), (-0.2196, -0.1804)])
    assert "95%" in words(ax)


def test_exact_values_have_no_error_bars_and_no_warning():
    ax = explanation([0.1, 0.2]).plot()
    assert len(intervals(ax)) == 0
    assert "95%" not in words(ax)
    assert "Not converged" not in words(ax)


def test_a_single_leftover_feature_keeps_its_name():
    assert row_names(explanation([0.2, 0.1]).plot(max_features=1)) == ["x0", "x1", "Total"]


def test_labels_tell_close_values_apart_and_tiny_ones_from_zero():
    ax = explanation([-0.30004, -0.30001, 2e-7, 0]).plot()
    assert [t.get_text() for t in ax.texts[:4]] == ["-0.30004", "-0.30001", "+2.0e-07", "0"]


@pytest.mark.parametrize("kind", ["waterfall", "bar"])
def test_plots_say_what_was_measured(kind):
    rule = "1 if P(1) > 0.15, else 0"
    e = explanation([0.1], output="decision", decision_rule=rule, converged=False)
    text = words(e.plot(kind=kind))
    for part in ("Demographic parity: g0 - rest", "decisions", "approved", rule, "Not converged"):
        assert part in text


@pytest.mark.parametrize("contrast", [1, -1, np.int64(1), "g1 - rest"])
def test_a_contrast_is_chosen_by_position_or_name(contrast):
    np.testing.assert_allclose(bars(explanation([[0.1], [0.3]]).plot(contrast))[:, 1], 0.3)


def test_a_few_contrasts_share_one_axis():
    ax = explanation([[0.1, -0.3], [0.2, 0.05]], error=0.01).plot()
    assert row_names(ax) == ["x1", "x0", "Total"]
    np.testing.assert_allclose(bars(ax), [(0, v) for v in (-0.3, 0.1, -0.2, 0.05, 0.2, 0.25)])
    np.testing.assert_allclose(intervals(ax).mean(1), [-0.3, 0.1, 0.05, 0.2])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["g0 - rest", "g1 - rest"]


def test_many_contrasts_get_columns_for_the_largest_gaps():
    gaps = np.arange(14) * (-1.0) ** np.arange(14) / 100
    e = explanation(gaps[:, None])
    ax = e.plot()
    assert [label.get_text() for label in ax.get_xticklabels()] == e.contrasts[4:]
    np.testing.assert_allclose(bars(ax)[::2], np.column_stack([ax.get_xticks(), gaps[4:]]))
    assert "10 largest gaps of 14" in words(ax)
    np.testing.assert_array_equal(e.total, gaps)


def test_undefined_contrasts_are_named_and_not_drawn():
    e = explanation([[np.nan, np.nan], [0.2, 0.1]])
    np.testing.assert_allclose(bars(e.plot())[:, 1], [0.2, 0.1, 0.3])
    assert "no rows: 'g0 - rest'" in words(e.plot())
    for kind in ("waterfall", "bar"):
        ax = e.plot(0, kind=kind)
        assert len(bars(ax)) == 0
        assert "Undefined" in words(ax)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_users_text_is_neither_typeset_nor_dropped(count):
    bad = r"_$\nope{$"  # drawing fails if this reaches mathtext
    names = {"contrasts": [bad] * count, "feature_names": [bad], "game": bad, "positive_label": bad}
    ax = explanation([[0.1]] * count, **names).plot()
    ax.figure.canvas.draw()
    assert words(ax).count(bad) >= count + 3


@pytest.mark.parametrize("count", [1, 2, 3, 5, 10])
def test_long_names_neither_clip_nor_overlap(count):
    ax = explanation(
        np.random.default_rng(0).normal(size=(count, 8)) * np.logspace(0, -5, 8),
        error=3e-4,
        converged=False,
        contrasts=[
            f"('F', 'Black') - rest among region = far north, y = {c}" for c in range(count)
        ],
        feature_names=[f"{'average_monthly_balance_' * 4}{j}" for j in range(8)],
    ).plot()
    ax.figure.canvas.draw()
    texts = [*ax.texts, *ax.get_yticklabels(), ax.title, ax.xaxis.label]
    texts += ax.get_xticklabels() if count > 3 else []
    texts += ax.get_legend().get_texts() if ax.get_legend() else []
    boxes = [text.get_window_extent() for text in texts]
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert len(set(row_names(ax))) == 9


def test_panels_share_an_order_and_their_labels():
    _, (left, right) = plt.subplots(1, 2, sharex=True, sharey=True)
    waterfall(explanation([0.1, 0.5, 0.2, 0.3]), 0, left, order=["x2", "x0"], title="Original")
    waterfall(explanation([-0.1] * 4, base=0.1), 0, right, order=["x2", "x0"], title="Corrected")
    assert row_names(left) == ["x2", "x0", "2 other features", "Total"]
    np.testing.assert_allclose(bars(left)[:, 1], [0.2, 0.1, 0.8, 1.1])
    assert left.get_xlim()[0] < -0.3 < 1.1 < left.get_xlim()[1]
    assert right.get_title() == "Corrected"
    with pytest.raises(ValueError, match=r"'age'.*'x0'"):
        waterfall(explanation([0.1]), 0, left, order=["age"])


def test_a_given_axes_is_used_and_nothing_else_changes():
    figure, ax = plt.subplots(figsize=(7, 5))
    settings = dict(mpl.rcParams)
    assert explanation([[0.1], [0.2]]).plot(ax=ax) is ax
    assert plt.get_fignums() == [figure.number]
    assert list(figure.get_size_inches()) == [7, 5]
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize(
    ("arguments", "choices"),
    [
        ({"contrast": "nobody"}, "'g0 - rest', 'g1 - rest'"),
        ({"contrast": 2}, "0 to 1"),
        ({"contrast": True}, "0 to 1"),
        ({"kind": "pie"}, "'waterfall', 'bar'"),
        ({"kind": "waterfall"}, "'g0 - rest', 'g1 - rest'"),
        ({"max_features": 0}, "1 or more"),
        ({"max_features": 2.5}, "whole number"),
    ],
)
def test_bad_arguments_list_the_choices_and_open_no_figure(arguments, choices):
    with pytest.raises(ValueError, match=choices):
        explanation([[0.1], [0.2]]).plot(**arguments)
    assert not plt.get_fignums()
