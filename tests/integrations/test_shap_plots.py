"""shap's own slicing and plots on a result."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

from fairness_shap_ext.conversions.to_shap import shap_explanation


@pytest.fixture(params=[(1, 1), (1, 4), (3, 1), (3, 3), (2, 4)], ids=str)
def parts(request):
    n_contrasts, n_features = request.param
    values = np.random.default_rng(1).normal(scale=0.2, size=request.param)
    return {
        "values": values,
        "std_error": np.abs(values) / 7,
        "base_values": np.arange(1, n_contrasts + 1) / 10,
        "contrasts": [f"group {c} - rest" for c in range(n_contrasts)],
        "feature_names": [f"feature {j}" for j in range(n_features)],
    }


def test_a_row_keeps_its_values_errors_and_names(parts):
    result = shap_explanation(**parts)
    assert result.contrasts == parts["contrasts"]
    for c in range(len(result)):
        assert_array_equal(result[c].values, parts["values"][c])
        assert_array_equal(result[c].error_std, parts["std_error"][c])
        assert result[c].base_values == parts["base_values"][c]
        assert result[c].feature_names == parts["feature_names"]


def test_a_column_is_found_by_name(parts):
    column = shap_explanation(**parts)[:, parts["feature_names"][-1]]
    assert_array_equal(column.values, parts["values"][:, -1])
    assert_array_equal(column.error_std, parts["std_error"][:, -1])


def test_a_row_can_be_sliced_and_scaled_again(parts):
    row, values = shap_explanation(**parts)[-1], parts["values"][-1]
    assert row[parts["feature_names"][-1]].values == values[-1]
    assert row[:2].feature_names == parts["feature_names"][:2]
    assert_array_equal(row[:2].error_std, parts["std_error"][-1, :2])
    assert_array_equal(row.abs.values, np.abs(values))
    assert_allclose((row * 100).values, values * 100)


def test_editing_the_explanation_leaves_its_source_alone(parts):
    result = shap_explanation(**parts)
    result.values[:] = result.error_std[:] = result.base_values[:] = 0
    assert all(parts[name].all() for name in ("values", "std_error", "base_values"))


@pytest.mark.parametrize("plot", ["waterfall", "bar"])
def test_shaps_plots_show_each_feature_with_its_signed_value(parts, plot):
    figure = plt.figure()
    getattr(shap.plots, plot)(shap_explanation(**parts)[-1], show=False)
    figure.canvas.draw()
    plt.close(figure)
    ax = figure.axes[0]
    names = {round(label.get_position()[1]): label.get_text() for label in ax.get_yticklabels()}
    shown = {
        names[round(text.get_position()[1])]: float(text.get_text().replace("\N{MINUS SIGN}", "-"))
        for text in ax.texts
    }
    expected = dict(zip(parts["feature_names"], parts["values"][-1], strict=True))
    assert shown == pytest.approx(expected, abs=0.005)
