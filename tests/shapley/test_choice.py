"""Which path a model takes, and what happens when its description is wrong."""

from dataclasses import replace

import numpy as np
import pytest

import fairness_shap_ext as fse
from fairness_shap_ext.shapley.trees import descent, masks
from tests import oracle
from tests.shapley import forms

RNG = np.random.default_rng(0)
X, GROUPS = forms.random_rows(RNG, 40, 3), np.arange(40) % 2


@pytest.mark.parametrize("fault", ["threshold", "unreadable", "failing", "linear"])
def test_a_misread_model_runs_as_a_black_box_and_says_so(fault):
    form = forms.trees(np.random.default_rng(0), [0, 1, 2], 3)
    parsed = form.model.trees()
    changes = {
        "threshold": {"trees": lambda: replace(parsed, threshold=parsed.threshold - 1e-6)},
        "unreadable": {"trees": lambda: None},
        "failing": {"trees": lambda: {}["a renamed field"]},
        "linear": {"trees": None, "linear": forms.linear(RNG, [0, 1], 3).model.linear},
    }
    model = replace(form.model, **changes[fault])
    e = fse.explain(model, X, sensitive_features=GROUPS, output="margin")
    assert "black box" in e.method
    np.testing.assert_allclose(e.values, oracle.parity(form.margins, X, GROUPS), atol=1e-12)


@pytest.mark.parametrize(
    ("make", "unused"), [(forms.wide_trees, descent), (forms.deep_trees, masks)]
)
def test_trees_use_masks_until_they_have_too_many_leaves(make, unused, monkeypatch):
    monkeypatch.delattr(unused, "score_walks")
    model = make(np.random.default_rng(0), [0, 1, 2], 3).model
    assert (
        fse.explain(model, X, sensitive_features=GROUPS, method="sampling").method == "tree walks"
    )


def test_auto_enumerates_a_small_problem_and_samples_a_large_one():
    large = RNG.random((2_000, 8))
    methods = [
        fse.explain(lambda r: r[:, 0] / 4, rows, sensitive_features=np.arange(len(rows)) % 2).method
        for rows in (X, large)
    ]
    assert methods == ["enumeration", "sampling"]


@pytest.mark.parametrize(("shape", "cause"), [((10, 30), "30 players"), ((5_000, 12), "max_evals")])
def test_an_exact_run_too_large_to_finish_is_refused_before_any_work(shape, cause):
    sizes = []

    def model(rows):
        sizes.append(len(rows))
        return rows[:, 0]

    with pytest.raises(ValueError, match=f"too large to finish.*{cause}"):
        fse.explain(
            model, RNG.random(shape), sensitive_features=np.arange(shape[0]) % 2, method="exact"
        )
    assert sum(sizes) < 100
