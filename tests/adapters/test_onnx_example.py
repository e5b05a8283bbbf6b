"""The example plugin, as a stranger's would be found: installed, and never imported by name."""

from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

ROOT = Path(__file__).parents[2]
installed = pytest.mark.skipif(
    not entry_points(group="fairness_shap_ext", value="fairness_shap_onnx"),
    reason="the example plugin is not installed: pip install './examples/onnx[test]'",
)


def session(model, X, **options):
    import onnxruntime
    import skl2onnx

    graph = skl2onnx.to_onnx(model, X.to_numpy(np.float32), options=options)
    return onnxruntime.InferenceSession(graph.SerializeToString())


@installed
@pytest.mark.parametrize("zipmap", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_exported_model_gives_the_originals_values(n_classes, zipmap):
    X, y = cases.numbers(n_classes)
    model = LogisticRegression().fit(X, y)
    exported = session(model, X, zipmap=zipmap)
    assert_explains(exported, X[:ROWS], model.predict_proba, "enumeration")
    check_adapter(exported, X)


@installed
def test_an_output_of_unknown_kind_must_be_declared():
    X, y = cases.numbers()
    model = LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="Declare it"):
        fse.adapt(session(model, X))
    declared = fse.adapt(session(model, X), returns="margins")
    assert_explains(declared, X[:ROWS], model.predict, "enumeration")


def test_the_docs_show_the_plugin_as_it_is():
    source = (ROOT / "examples/onnx/fairness_shap_onnx.py").read_text(encoding="utf-8")
    assert source in (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
