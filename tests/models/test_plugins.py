"""`adapt`, and plugins found by entry point."""

import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from fairness_shap_ext.models.plugins import plugin_manager
from tests import oracle
from tests.inputs.sample import SEX, X, Y, assert_close, logit, probabilities, score, three_scores

DECISIONS = oracle.both_classes(lambda rows: logit(rows) > 0)
MARGINS = oracle.both_classes(logit, 0)


def explain(model, y=None, **options):
    return fse.explain(model, X, y, sensitive_features=SEX, **options)


def two_logits(rows):
    return np.column_stack([rows[:, 1], rows[:, 1] + logit(rows)])


@pytest.mark.parametrize(
    ("function", "returns", "output", "expected"),
    [
        (logit, "logits", None, probabilities),
        (logit, "logits", "margin", MARGINS),
        (logit, "logits", "decision", DECISIONS),
        (two_logits, "logits", None, probabilities),
        (two_logits, "logits", "margin", MARGINS),
        (lambda rows: np.log(three_scores(rows)) + 900, "logits", None, three_scores),
        (lambda rows: 1e9 * logit(rows), "logits", None, DECISIONS),
        (logit, "margins", None, MARGINS),
        (logit, "margins", "decision", DECISIONS),
    ],
)
def test_returns_declares_a_functions_scale(function, returns, output, expected):
    e = explain(fse.adapt(function, returns=returns), output=output)
    assert_close(e.values, oracle.parity(expected, X, SEX))


def test_a_function_may_return_labels():
    def decide(rows):
        return np.where(logit(rows) > 0, "approved", "denied")

    e = explain(fse.adapt(decide, returns="labels", classes=["denied", "approved"]))
    assert (e.output, e.positive_label) == ("decision", "approved")
    assert_close(e.values, oracle.parity(DECISIONS, X, SEX))
    with pytest.raises(ValueError, match="labels 'denied'; expected 'refused', 'approved'"):
        explain(fse.adapt(decide, returns="labels", classes=["refused", "approved"]))


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_classes_rename_those_of_a_model_fitted_on_codes(kind):
    model, names = kind().fit(X, Y), np.array(["denied", "approved"])
    options = {"game": "equalized_odds", "output": "decision"}
    e = explain(fse.adapt(model, classes=names), names[Y], **options)
    assert e.contrasts == ["F - M among y = denied", "F - M among y = approved"]
    assert_close(e.values, explain(model, Y, **options).values)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["denied", "approved"], "another order.*'approved', 'denied'.*positive_label"),
        ([0, 1, 2], "3 labels but the model has 2"),
    ],
)
def test_classes_that_contradict_the_model_are_refused(kind, classes, message):
    model = kind().fit(X, np.where(Y, "approved", "denied"))
    with pytest.raises(ValueError, match=message):
        fse.adapt(model, classes=classes)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (logit, {"returns": "logit"}, ValueError, "'logit' is not known.*'logits'"),
        (score, {"returns": "labels"}, ValueError, r"Pass classes=\["),
        (score, {"classes": [0, 1, 2]}, ValueError, "one score for each class"),
        (score, {"classes": ["a", "a"]}, ValueError, "two or more distinct labels"),
        (score, {"classes": ["a"], "returns": "labels"}, ValueError, "two or more distinct"),
        (score, {"classes": {"a", "b"}}, TypeError, "classes is a set"),
        (score, {"classes": 2}, TypeError, "classes is a int"),
        (LogisticRegression().fit(X, Y), {"returns": "logits"}, ValueError, "own outputs"),
        (LogisticRegression, {}, TypeError, "is the class LogisticRegression"),
        ("model.pkl", {}, TypeError, "No adapter knows the model, a str"),
        (LogisticRegression(), {}, ValueError, "not fitted"),
        (LogisticRegression().predict_proba, {}, ValueError, "not fitted"),
        (make_pipeline(StandardScaler(), LogisticRegression()), {}, ValueError, "not fitted"),
        (XGBClassifier(), {}, ValueError, "not fitted"),
    ],
)
def test_a_model_that_cannot_be_adapted_is_named(model, options, error, message):
    with pytest.raises(error, match=message):
        explain(fse.adapt(model, **options))


WORKING = """
from fairness_shap_ext.models import Model, hookimpl

@hookimpl
def adapt_model(model):
    return Model(probability=model.points) if hasattr(model, "points") else None
"""
BROKEN = {
    "missing framework": "import a_framework_that_is_not_installed",
    "syntax": "def (",
    "wrong signature": WORKING.replace("adapt_model(model)", "adapt_model(estimator)"),
}


class Scorecard:
    points = staticmethod(score)

    def predict_proba(self, rows):
        raise AssertionError("the generic adapter must be asked last")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(**sources):
        info = tmp_path / "scorecards-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scorecards\nVersion: 1.0\n")
        entries = "".join(f"{name} = scorecards_{name}\n" for name in sources)
        (info / "entry_points.txt").write_text(f"[fairness_shap_ext]\n{entries}")
        for name, source in sources.items():
            (tmp_path / f"scorecards_{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        plugin_manager.cache_clear()

    yield install
    plugin_manager.cache_clear()
    for name in [name for name in sys.modules if name.startswith("scorecards_")]:
        del sys.modules[name]


def test_a_plugin_is_found_by_its_entry_point(install):
    install(working=WORKING)
    assert_close(explain(Scorecard()).values, oracle.parity(probabilities, X, SEX))


@pytest.mark.parametrize("source", BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_gives_one_warning_and_the_rest_load(install, source):
    install(broken=source, working=WORKING)
    with pytest.warns(UserWarning, match="The plugin 'broken' was skipped") as caught:
        card, fitted = explain(Scorecard()), explain(LogisticRegression().fit(X, Y))
    assert len(caught) == 1
    assert_close(card.values, oracle.parity(probabilities, X, SEX))
    assert fitted.contrasts == ["F - M"]


def test_a_plugin_may_share_its_name_with_a_built_in_adapter(install):
    install(sklearn=WORKING)
    assert_close(explain(Scorecard()).values, oracle.parity(probabilities, X, SEX))
    assert fse.adapt(LogisticRegression().fit(X, Y)).classes == [0, 1]


def test_a_plugin_that_returns_something_else_is_named(install):
    install(careless=WORKING.replace("Model(probability=model.points)", "model.points"))
    with pytest.raises(TypeError, match=r"An adapter gave a function.*Model"):
        explain(Scorecard())
