"""What a fresh interpreter does, with the package installed."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import shap

import _fairness_shap_hook
from tests import oracle


def run(script, folder):
    # Away from the checkout, so that only the installation can supply the hook.
    done = subprocess.run(
        [sys.executable, "-c", dedent(script)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_installed_hook_is_current():
    source = Path(__file__).parents[2] / "_fairness_shap_hook.py"
    installed = Path(_fairness_shap_hook.__file__)
    assert installed.read_text() == source.read_text(), "Installs copy the hook: reinstall."


def test_the_drop_in_works_when_nobody_imported_the_package(tmp_path):
    X = np.random.default_rng(0).uniform(size=(12, 11))
    groups = np.arange(12) % 2
    np.save(tmp_path / "X.npy", X)
    explainer = shap.Explainer(lambda rows: rows[:, 0], X, game="equalized_odds")
    with (tmp_path / "saved").open("wb") as stream:
        explainer.save(stream)
    run(
        """
        import importlib.util, sys

        assert importlib.util.find_spec("shap").origin  # a look must not use the hook up
        assert "shap" not in sys.modules
        import numpy as np
        import shap
        from sklearn.linear_model import LogisticRegression

        assert type(shap.__loader__).__name__ == "SourceFileLoader"
        X, groups = np.load("X.npy"), np.arange(12) % 2
        linear = LogisticRegression().fit(X, X[:, 0] > 0.5)
        assert shap.Explainer(linear, X)(X).shape == X.shape
        assert "fairness_shap_ext" not in sys.modules

        # Unpatched, shap answers both of these with ordinary values.
        for name, model in [("linear", linear), ("wide", lambda rows: rows.mean(1))]:
            explainer = shap.Explainer(model, X, game="demographic_parity")
            np.save(name, explainer(X, sensitive_features=groups).values)
        np.save("scores", linear.predict_proba(X)[:, 1])
        with open("saved", "rb") as stream:
            loaded = shap.Explainer.load(stream)
        assert loaded(X, np.arange(12) // 6, sensitive_features=groups).shape == (2, 11)
        """,
        tmp_path,
    )
    weights = oracle.game_weights("demographic_parity", 2, groups)[:, 1].T
    linear, wide, scores = (np.load(tmp_path / f"{n}.npy") for n in ("linear", "wide", "scores"))
    np.testing.assert_allclose(linear.sum(1), weights @ scores, atol=1e-12)
    np.testing.assert_allclose(wide, weights @ X / 11, atol=2e-3)


def test_start_up_and_the_package_import_no_framework(tmp_path):
    run(
        """
        import sys

        assert "_fairness_shap_hook" in sys.modules
        assert not {"fairness_shap_ext", "numpy", "shap"} & sys.modules.keys()
        import fairness_shap_ext

        heavy = {"shap", "sklearn", "xgboost", "numba", "matplotlib", "pandas"}
        assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
        assert [type(finder).__name__ for finder in sys.meta_path].count("_ShapFinder") == 1
        """,
        tmp_path,
    )


def test_importing_the_package_patches_where_the_hook_did_not_run(tmp_path):
    run(
        """
        import sys

        hook = sys.modules.pop("_fairness_shap_hook")
        sys.meta_path[:] = [f for f in sys.meta_path if not isinstance(f, hook._ShapFinder)]
        import numpy as np
        import shap

        def kind():
            X = np.zeros((2, 11))
            return type(shap.Explainer(lambda rows: rows[:, 0], X, game="accuracy")).__name__

        assert kind() == "PermutationExplainer"
        import fairness_shap_ext

        assert kind() == "FairnessExplainer"
        """,
        tmp_path,
    )
