"""Probabilities of groups: how they are read, measured and explained."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import fairness_shap_ext as fse
from tests import oracle
from tests.shapley import forms

X = pd.DataFrame({"score": [0.2, 0.5, 0.8, 0.9]}, index=[10, 11, 12, 13])
SHARES = {"b": [0.0, 0.5, 1.0, None], "a": [1.0, 0.5, 0.0, None]}
FRAME = pd.DataFrame(SHARES, index=X.index)


def explain(groups, **options):
    return fse.explain(lambda rows: rows["score"], X, sensitive_features=groups, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        (FRAME,),
        (FRAME.astype("Float64"),),
        (FRAME.reset_index(drop=True),),
        (FRAME * 0.995,),
        (FRAME.assign(nobody=[0, 0, 0, None]),),
        (pl.DataFrame(SHARES),),
        (FRAME.to_numpy(), ["b", "a"]),
        (FRAME.to_numpy().tolist(), np.array(["b", "a"])),
    ],
)
def test_rates_are_probability_weighted_means(arguments):
    e = explain(fse.SoftGroups(*arguments))
    assert (e.contrasts, e.n_unknown) == (["a - b"], 1)
    np.testing.assert_allclose([r.rate for r in e.rates], [0.3, 0.7])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAME * 100,), "divide percentages"),
        ((FRAME - 0.1,), "outside 0 to 1"),
        ((FRAME * 0.9,), "do not sum to 1"),
        ((FRAME.fillna(0),), "do not sum to 1"),
        ((FRAME.assign(a=[1, None, 0, None]),), "only some values missing"),
        ((FRAME.assign(name=[*"wxyz"]),), "'name' is not numeric"),
        ((FRAME["a"],), "two or more groups"),
        ((FRAME.to_numpy(),), "no names"),
        ((FRAME, ["a", "a"]), "one name of its own"),
        ((FRAME, ["a", None]), "missing name"),
        ((FRAME, ["a", "A"]), "letter case"),
        ((FRAME[:3],), "3 rows but X has 4"),
        ((FRAME[::-1],), "another order"),
        ((FRAME * 0 + 0.5,), "same probabilities"),
        ((FRAME * np.nan,), "no known group"),
    ],
)
def test_bad_probabilities_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        explain(fse.SoftGroups(*arguments))


def test_only_sensitive_features_take_probabilities():
    groups = fse.SoftGroups(FRAME)
    with pytest.raises(TypeError, match="control_features is a SoftGroups"):
        explain(groups, control_features=groups)
    with pytest.raises(TypeError, match="whole of sensitive_features"):
        explain({"race": groups, "sex": [*"FFMM"]})


def test_results_say_that_groups_are_probabilities(tmp_path):
    e = explain(fse.SoftGroups(FRAME))
    e.save(tmp_path / "e.json")
    assert "Groups are probabilities" in repr(e.load(tmp_path / "e.json"))
    assert e.to_frame()["soft_groups"].all()
    assert "Groups are probabilities" not in repr(explain([*"aabb"]))


def test_a_model_that_takes_labels_is_not_given_a_guess():
    seen = set()

    def probability(given):
        certain = given.groups.membership.max(axis=1) == 1
        seen.update(zip(certain.tolist(), (given.groups.codes >= 0).tolist(), strict=True))
        return given.groups.membership[:, 0]

    model = fse.models.Model(probability=probability, reads_group=True)
    e = fse.explain(model, X, sensitive_features=fse.SoftGroups(FRAME))
    np.testing.assert_allclose(e.values, [[0, 2 / 3]], atol=1e-12)
    assert seen == {(True, True), (False, False)}


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    make=st.sampled_from([forms.function, forms.linear, forms.trees]),
    output=st.sampled_from(["probability", "margin"]),
    game=st.sampled_from(["demographic_parity", "equalized_odds"]),
    n_groups=st.integers(2, 3),
    n_unknown=st.sampled_from([0, 6]),
    method=st.sampled_from(["exact", "sampling"]),
)
def test_values_match_brute_force(seed, make, output, game, n_groups, n_unknown, method):
    random = np.random.default_rng(seed)
    rows, y, weights = forms.random_rows(random, 18, 3), np.arange(18) % 2, random.random(18)
    # With two groups, as many rows are shared as are unknown, which a count would take for none.
    shares = np.eye(n_groups)[np.arange(18) % n_groups]
    shares[:6] = random.dirichlet(np.ones(n_groups), 6)
    shares[18 - n_unknown :] = np.nan
    form = make(random, [0, 1, 2], 3)
    row, group = np.nonzero(shares > 0)
    W = oracle.game_weights(game, 2, group, y[row], weights=weights[row] * shares[row, group])
    expected = oracle.shapley(form.outputs(output), rows[row], W, rows, weights)[0]

    groups = fse.SoftGroups(shares, range(n_groups))
    options = {"game": game, "output": output, "method": method, "tolerance": 0.02}
    e = fse.explain(
        form.model, rows, y, sensitive_features=groups, sample_weight=weights, **options
    )
    slack = 1e-9 if method == "exact" else 5 * e.std_error + 1e-3
    assert (np.abs(e.values - expected) <= slack).all()


@pytest.mark.parametrize("game", ["equalized_odds", "conditional_demographic_parity"])
def test_certain_probabilities_give_the_labels_result(game):
    random = np.random.default_rng(0)
    rows, y = forms.random_rows(random, 200, 3), random.integers(2, size=200)
    labels = pd.Series(random.choice(["c", "a", "b", None], 200))
    certain = fse.SoftGroups(pd.get_dummies(labels).iloc[:, ::-1].astype(float).mask(labels.isna()))
    options = {"game": game, "method": "sampling", "tolerance": 0.02, "confidence": 0.9}
    options |= {"control_features": rows[:, 0] > 1, "sample_weight": random.integers(3, size=200)}
    model = forms.function(random, [0, 1, 2], 3).model
    hard, soft = (
        fse.explain(model, rows, y, sensitive_features=g, **options) for g in (labels, certain)
    )
    pd.testing.assert_frame_equal(soft.to_frame().drop(columns="soft_groups"), hard.to_frame())
    assert (soft.rates, soft.n_unknown) == (hard.rates, hard.n_unknown)


@pytest.mark.parametrize(
    ("by_area", "by_group", "low", "high"),
    [(1.0, 0.0, 0.97, 1.03), (0.0, 1.0, 0.3, 0.37), (2.0, -0.4, 1.7, 2.2)],
    ids=["unbiased", "understated", "overstated"],
)
def test_the_estimate_errs_only_where_features_know_more_of_the_group(by_area, by_group, low, high):
    random = np.random.default_rng(0)
    chance = random.random(200_000)
    group = random.random(len(chance)) < chance
    income = by_area * chance + by_group * group + random.normal(0, 0.3, len(chance))
    estimated, true = (
        fse.explain(lambda x: expit(x[:, 0] - 0.5), income[:, None], sensitive_features=g).total[0]
        for g in (fse.SoftGroups(np.column_stack([1 - chance, chance]), [0, 1]), group)
    )
    assert low < estimated / true < high


def test_shap_s_explainer_takes_probabilities():
    import shap

    explainer = shap.Explainer(lambda rows: rows["score"], game="demographic_parity")
    np.testing.assert_allclose(explainer(X, sensitive_features=fse.SoftGroups(FRAME)).values, -0.4)
