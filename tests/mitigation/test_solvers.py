"""Every solver meets its bound, as computed here from the predictions alone."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit, softmax

import fairness_shap_ext as fse
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.solvers import basis

pytestmark = pytest.mark.filterwarnings("ignore:.*says little of new ones")
GAMES = [
    "demographic_parity",
    "equalized_odds",
    "equal_opportunity",
    "conditional_demographic_parity",
]
READING = ("score", "group")


def world(n_rows=6_000, n_groups=2, n_classes=2, seed=0):
    """Rows whose first two columns depend on the group, and the true model of their labels."""
    rng = np.random.default_rng(seed)
    groups, X = rng.integers(n_groups, size=n_rows), rng.normal(size=(n_rows, 5))
    angles = 2 * np.pi * groups / n_groups
    X[:, :2] += np.column_stack([np.cos(angles), np.sin(angles)])
    slopes = np.array([[0, 0.7, -0.5], [0, 0.3, 0.4], [0, 1.5, 0], [0, 0.5, 1.5], [0, 0.3, 0.3]])

    def model(rows):
        return softmax(rows @ slopes[:, :n_classes], axis=1)

    y = (model(X).cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    return model, X, y, groups


def gap(outputs, y, groups, game="demographic_parity", controls=None, weights=None):
    """From the definition. `outputs` are (rows, classes)."""
    n_classes = outputs.shape[1]
    controls = np.zeros(len(y)) if controls is None else controls
    weights = np.ones(len(y)) if weights is None else weights
    gaps = []
    for control, k in product(np.unique(controls), range(n_classes)):
        if game == "equal_opportunity" and k < n_classes - 1:
            continue
        rows = (controls == control) & ((y == k) | game.endswith("parity"))
        cells = (rows & (groups == g) for g in np.unique(groups))
        gaps.append(np.ptp([np.average(outputs[c, k], weights=weights[c]) for c in cells]))
    return max(gaps)


def outputs_of(m, X, groups):
    if m.output == "probability":
        return m.predict_proba(X, sensitive_features=groups)
    return np.eye(len(m.classes_))[m.predict(X, sensitive_features=groups)]


def assert_repairs(model, X, y, groups, game, bound, *, loses=0.06, weights=None, **options):
    controls = X[:, 4] > 0 if game.startswith("conditional") else None
    m = fse.PerturbationMitigator(model, game, bound=bound, **options)
    m.fit(X, y, sensitive_features=groups, control_features=controls, sample_weight=weights)
    assert gap(model(X), y, groups, game, controls, weights) > 2 * bound
    reached = gap(outputs_of(m, X, groups), y, groups, game, controls, weights)
    assert reached <= bound + 1e-12
    assert m.gap_ == pytest.approx(reached)
    assert m.score(X, y, sensitive_features=groups) > np.mean(model(X).argmax(1) == y) - loses
    return m


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("output", ["decision", "probability"])
@pytest.mark.parametrize("inputs", [None, READING, ("features",), ("score", "features", "group")])
@pytest.mark.parametrize(("n_groups", "n_classes"), [(2, 2), (4, 2), (3, 3)])
def test_the_direct_solver_meets_every_game(game, output, inputs, n_groups, n_classes):
    data = world(n_groups=n_groups, n_classes=n_classes)
    assert_repairs(*data, game, 0.03, output=output, inputs=inputs, loses=0.09)


@pytest.mark.parametrize(
    ("solver", "game", "n_groups", "n_classes", "options"),
    [
        ("adversarial", "demographic_parity", 2, 2, {}),
        ("adversarial", "equalized_odds", 2, 2, {"output": "probability"}),
        ("adversarial", "demographic_parity", 3, 3, {"inputs": READING}),
        ("adversarial", "conditional_demographic_parity", 2, 2, {"keep_rate": True}),
        ("reductions", "demographic_parity", 3, 2, {}),
        ("reductions", "equalized_odds", 2, 2, {"inputs": READING}),
        ("reductions", "equal_opportunity", 2, 2, {"output": "probability"}),
        ("quantile", "demographic_parity", 4, 2, {}),
        ("quantile", "demographic_parity", 2, 2, {"output": "probability", "keep_rate": True}),
    ],
)
def test_the_other_solvers_meet_their_bounds(solver, game, n_groups, n_classes, options):
    m = assert_repairs(
        *world(3_000, n_groups, n_classes), game, 0.05, solver=solver, loses=0.09, **options
    )
    assert m.strength_ > 0


@given(
    seed=st.integers(0, 10_000),
    n_rows=st.integers(300, 1_500),
    n_groups=st.integers(2, 4),
    bound=st.floats(0.02, 0.06),
    inputs=st.sampled_from([None, READING]),
)
def test_the_bound_holds_on_random_weighted_problems(seed, n_rows, n_groups, bound, inputs):
    weights = np.random.default_rng(seed + 1).integers(4, size=n_rows)
    model, X, y, groups = world(n_rows, n_groups, seed=seed)
    m = fse.PerturbationMitigator(model, bound=bound, inputs=inputs)
    m.fit(X, y, sensitive_features=groups, sample_weight=weights)
    assert gap(outputs_of(m, X, groups), y, groups, weights=weights) <= bound + 1e-12


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_reading_the_group_gains_what_the_best_lottery_does(threshold):
    model, X, y, groups = world(2_000, 3)
    gains = (model(X)[:, 1] - threshold) / len(y)
    rates = np.eye(3)[groups].T / np.bincount(groups)[:, None]
    pairs = [rates[g] - rates[h] for g, h in product(range(3), repeat=2)]
    best = -linprog(-gains, pairs, np.full(9, 0.03), bounds=(0, 1)).fun
    m = fse.PerturbationMitigator(model, bound=0.03, inputs=READING, threshold=threshold)
    decisions = m.fit(X, y, sensitive_features=groups).predict(X, sensitive_features=groups)
    assert best - 3e-4 < gains @ decisions <= best < gains.clip(0).sum() - 3e-3


def test_a_blind_repair_nears_the_best_blind_rule_and_holds_on_new_rows():
    model, X, y, groups = world(20_000)
    m = fse.PerturbationMitigator(model).fit(X, y, sensitive_features=groups)
    _, X, y, groups = world(200_000, seed=1)
    decisions, gains = m.predict(X), model(X)[:, 1] - 0.5
    reached = gap(np.eye(2)[decisions], y, groups)
    assert reached < 0.035
    lean = 2 * expit(2 * X[:, 0]) - 1  # from the true chance of being in group 0
    rules = (gains > price * lean for price in np.linspace(0, 0.4, 101))
    best = next(rule for rule in rules if gap(np.eye(2)[1 * rule], y, groups) <= reached)
    assert np.mean(gains * decisions) > np.mean(gains * best) - 0.003


def test_a_group_model_that_could_only_memorise_does_not_flatter_the_bound():
    gaps = []
    for seed in range(8):
        model, X, y, groups = world(12_000, seed=seed)
        X = np.hstack([X, np.random.default_rng(seed).normal(size=(len(X), 30))])
        m = fse.PerturbationMitigator(lambda rows, model=model: model(rows[:, :5]), bound=0.05)
        m.fit(X[:2_000], y[:2_000], sensitive_features=groups[:2_000])
        gaps.append(gap(outputs_of(m, X[2_000:], None), y[2_000:], groups[2_000:]))
    assert np.mean(gaps) < 0.07


def mostly_the_score(n_rows, seed, n_features):
    """The one feature that tells of the group also makes most of the score."""
    rng = np.random.default_rng(seed)
    groups, X = rng.integers(2, size=n_rows), rng.normal(size=(n_rows, n_features))
    X[:, 0] += 0.7 * groups - 0.35
    return X, 1 * (rng.random(n_rows) < by_two_features(X)), groups


def by_two_features(rows):
    return expit(1.7 * rows[:, 0] + 0.7 * rows[:, 1])


@pytest.mark.filterwarnings("ignore:.*kept only")
@pytest.mark.parametrize(("n_rows", "n_features"), [(1_500, 3), (1_500, 20), (5_000, 3)])
def test_a_blind_repair_does_not_buy_its_bound_with_noise(n_rows, n_features):
    new, _, new_groups = mostly_the_score(50_000, 99, n_features)
    gaps = []
    for seed in range(8):
        X, y, groups = mostly_the_score(n_rows, seed, n_features)
        decisions = (
            fse.PerturbationMitigator(by_two_features)
            .fit(X, y, sensitive_features=groups)
            .predict(new)
        )
        gaps.append(decisions[new_groups == 1].mean() - decisions[new_groups == 0].mean())
    assert abs(np.mean(gaps)) < 0.02 + 1 / np.sqrt(n_rows)  # one fit's sampling error


@pytest.mark.filterwarnings("ignore:.*kept only")
def test_a_bound_that_only_noise_could_meet_is_called_so(monkeypatch):
    monkeypatch.setattr(basis, "_MAX_TERMS", 0)
    X, y, groups = mostly_the_score(1_500, 0, 20)
    with pytest.warns(
        UserWarning, match=r"partly by their noise: cross-fitting shows a gap of 0\.(0[6-9]|1)"
    ):
        fse.PerturbationMitigator(by_two_features).fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize("sharpness", [0.02, 20, np.inf])
@pytest.mark.parametrize("output", ["decision", "probability"])
def test_scores_on_any_scale_can_be_repaired(sharpness, output):
    model, X, y, groups = world()

    def rescaled(rows):
        return expit(np.log(model(rows)[:, 1] / model(rows)[:, 0]) * sharpness)

    bound = 0.001 if (sharpness, output) == (0.02, "probability") else 0.02
    m = fse.PerturbationMitigator(rescaled, bound=bound, output=output)
    m.fit(X, y, sensitive_features=groups)
    assert gap(outputs_of(m, X, groups), y, groups) <= bound
    assert m.score(X, y) > np.mean(model(X).argmax(1) == y) - 0.09


@pytest.mark.parametrize("solver", ["direct", "quantile"])
@pytest.mark.parametrize("favourable", [0, 1])
def test_a_ratio_is_of_the_favourable_rates(solver, favourable):
    model, X, y, groups = world()
    options = {"min_ratio": 0.8, "threshold": 0.3, "positive_label": favourable, "solver": solver}
    m = fse.PerturbationMitigator(model, **options).fit(X, y, sensitive_features=groups)
    selected = 1 * (m.predict(X, sensitive_features=groups) == favourable)
    ratio = demographic_parity_ratio(y, selected, sensitive_features=groups)
    assert 0.8 <= ratio < 0.82
    assert m.ratio_ == pytest.approx(ratio)


@pytest.mark.parametrize(("solver", "n_classes"), [("direct", 2), ("direct", 3), ("quantile", 2)])
@pytest.mark.parametrize("output", ["decision", "probability"])
def test_the_overall_rate_can_be_kept(solver, n_classes, output):
    model, X, y, groups = world(n_classes=n_classes)
    X[:, 2] -= 1
    options = {"solver": solver, "output": output, "keep_rate": True}
    m = fse.PerturbationMitigator(model, **options).fit(X, y, sensitive_features=groups)
    before = model(X) if output == "probability" else np.eye(n_classes)[model(X).argmax(1)]
    np.testing.assert_allclose(outputs_of(m, X, groups).mean(0), before.mean(0), atol=0.001 + 1e-9)
    assert m.gap_ <= 0.02


def test_confidence_makes_the_bound_hold_on_new_rows():
    model, *new = world(100_000, seed=100)
    held = {None: 0, 0.95: 0}
    for seed, confidence in product(range(30), held):
        _, X, y, groups = world(3_000, seed=seed)
        m = fse.PerturbationMitigator(model, bound=0.05, inputs=READING, confidence=confidence)
        m.fit(X, y, sensitive_features=groups)
        held[confidence] += gap(outputs_of(m, new[0], new[2]), *new[1:]) <= 0.05
    assert held[None] <= 23
    assert held[0.95] >= 27


def test_a_full_quantile_repair_gives_every_group_the_same_scores():
    model, X, y, groups = world(n_groups=3)
    ranks = np.linspace(0.05, 0.95, 19)
    before = pd.Series(model(X)[:, 1]).groupby(groups).quantile(ranks).unstack()
    spreads = []
    for strength in (0, 0.5, 1):
        m = fse.PerturbationMitigator(model, solver="quantile", strength=strength)
        scores = m.fit(X, y, sensitive_features=groups).predict_proba(X, sensitive_features=groups)
        after = pd.Series(scores[:, 1]).groupby(groups).quantile(ranks).unstack()
        spreads.append(after.std().mean())
    np.testing.assert_allclose(after, np.tile(before.median(), (3, 1)), atol=0.005)
    np.testing.assert_allclose(np.array(spreads) / before.std().mean(), [1, 0.5, 0], atol=0.03)


def test_the_network_steps_against_the_projected_gradient():
    rng = np.random.default_rng(0)
    inputs, task, adversary = rng.normal(size=(3, 20, 2))
    network = Network(2, 2, seed=0, n_hidden=3)
    start = [rng.normal(size=layer.shape) for layer in network.get_weights()]

    def by_differences(output_gradient):
        slopes = []
        for layer, place in ((w, place) for w in start for place in np.ndindex(w.shape)):
            ends = []
            for change in (1e-6, -2e-6):
                layer[place] += change
                network.set_weights(start)
                ends.append((network.predict(inputs) * output_gradient).sum())
            layer[place] += 1e-6
            slopes.append((ends[0] - ends[1]) / 2e-6)
        return np.array(slopes)

    g, a = by_differences(task), by_differences(adversary)
    network.set_weights(start)
    network.predict(inputs)
    network.step(task, adversary)
    moved = np.concatenate(network.get_weights(), axis=None) - np.concatenate(start, axis=None)
    # Adam's first step has the size of its rate, and the sign of the direction.
    np.testing.assert_allclose(moved, -1e-3 * np.sign(g - a * (g @ a) / (a @ a) - a), atol=1e-6)
