"""Confidence intervals against the derivative of the brute-force values, and by simulation."""

from dataclasses import asdict, replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.container import ErrorbarContainer
from scipy import stats

import fairness_shap_ext as fse
from fairness_shap_ext.shapley import intervals_sample
from tests import oracle
from tests.shapley import forms

Z = 1.959964
# A population of a few kinds of people, so that its own values can be had by brute force.
KINDS = np.arange(36)
X = forms.random_rows(np.random.default_rng(0), len(KINDS), 3)
GROUPS, Y, CONTROLS = KINDS % 3, KINDS // 3 % 2, KINDS < 18
X[:, 0] = np.clip(X[:, 0] + GROUPS - 1, 0, 3)
EVEN = np.ones(len(KINDS))


def form_of(make=forms.function, n_classes=2, seed=1):
    return make(np.random.default_rng(seed), [0, 1, 2], 3, n_classes)


def brute_force(outputs, game, weights, groups=GROUPS, y=Y, background=None, **options):
    """Values, then the total. Probabilities of groups become weighted copies of each row."""
    n_classes = outputs(X).shape[1]
    shares = np.eye(groups.max() + 1)[groups] if groups.ndim == 1 else groups
    kind, group = np.nonzero(shares)
    controls = CONTROLS[kind] if game.startswith("conditional") else None
    mass = weights[kind] * shares[kind, group]
    W = oracle.game_weights(game, n_classes, group, y[kind], controls, mass, **options)
    W = np.einsum("ri,rkc->ikc", np.eye(len(X))[kind], W)
    values = oracle.shapley(outputs, X, W, background, weights if background is None else None)[0]
    return np.column_stack([values, np.einsum("ikc,ik->c", W, outputs(X))])


def jackknife(statistic, weights, copies):
    """The standard error, from how the statistic moves with each kind's weight."""
    centre = statistic(weights)
    slopes = [(statistic(weights * (1 + 1e-6 * (kind == KINDS))) - centre) / 1e-6 for kind in KINDS]
    return np.sqrt(np.sum(np.square(slopes), axis=0) / copies)


def ends(e):
    return np.hstack([e.interval, e.total_interval[:, None]])


def assert_errors(e, expected):
    found = np.diff(ends(e))[..., 0] / 2 / Z
    np.testing.assert_allclose(found[:, :-1], expected[:, :-1], 0.1, 0.02 * expected.max())
    np.testing.assert_allclose(found[:, -1], expected[:, -1], 0.05, 0.01 * expected.max())


def explain(model, rows, groups=GROUPS, y=Y, **options):
    options = {"sensitive_features": groups[rows], "confidence": 0.95, **options}
    return fse.explain(model, X[rows], y[rows], **options)


@pytest.mark.parametrize(
    ("make", "output", "game", "n_classes"),
    [
        (forms.function, "probability", "demographic_parity", 2),
        (forms.function, "decision", "equalized_odds", 2),
        (forms.function, "probability", "accuracy", 2),
        (forms.function, "probability", "demographic_parity", 3),
        (forms.linear, "margin", "conditional_demographic_parity", 2),
        (forms.trees, "margin", "equal_opportunity", 2),
    ],
)
def test_widths_match_the_jackknife_of_the_definition(make, output, game, n_classes):
    form, rows = form_of(make, n_classes), np.tile(KINDS, 100)
    controls = CONTROLS[rows] if game.startswith("conditional") else None
    y = Y if n_classes == 2 else KINDS // 3 % 3
    e = explain(form.model, rows, y=y, output=output, game=game, control_features=controls)
    assert_errors(
        e, jackknife(lambda w: brute_force(form.outputs(output), game, w, y=y), EVEN, 100)
    )


@pytest.mark.parametrize("background", [None, X[:5]])
def test_each_row_is_one_person_whatever_its_weight(background):
    form, rows, weights = form_of(), np.tile(KINDS, 100), 1_000.0 * (1 + KINDS % 5)
    options = {"reference": 0, "background": background}
    e = explain(form.model, rows, sample_weight=weights[rows], **options)
    outputs = form.outputs("probability")
    expected = jackknife(
        lambda w: brute_force(outputs, "demographic_parity", w, **options), weights, 100
    )
    assert_errors(e, expected)


def test_groups_that_share_rows_move_together():
    form, rows = form_of(), np.tile(KINDS, 100)
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], len(KINDS))
    e = explain(form.model, rows, fse.SoftGroups(shares, [0, 1, 2]))
    outputs = form.outputs("probability")
    expected = jackknife(lambda w: brute_force(outputs, "demographic_parity", w, shares), EVEN, 100)
    assert_errors(e, expected)


def test_the_background_adds_its_variance_where_it_is_the_same_people():
    """Each group has one value of x0, so its credit for x0 * x1 varies only with x1."""
    random = np.random.default_rng(0)
    group, x1 = np.arange(4_000) % 2, random.random(4_000)
    rows = np.column_stack([group, x1])
    options = {"sensitive_features": group, "confidence": 0.95}
    fixed, drawn = (
        np.diff(fse.explain(lambda x: x.prod(1), rows, background=b, **options).interval[0, 0])[0]
        for b in (rows[:2_000], None)
    )
    # The value is -(m0 + m1) / 4 - m / 2, for the means of x1 in each group and the background.
    error = x1.std() / np.sqrt(len(x1))
    np.testing.assert_allclose([fixed, drawn], [Z * error, 2 * Z * error], rtol=0.06)


def test_a_large_table_is_thinned_and_costs_no_more(monkeypatch):
    monkeypatch.setattr(intervals_sample, "_SCORED_ROWS", 5_000)
    form, extra = form_of(), []
    outputs = form.outputs("probability")
    expected = jackknife(lambda w: brute_force(outputs, "demographic_parity", w), EVEN, 1)
    for copies in (200, 2_000):
        rows = np.tile(KINDS, copies)
        e = explain(form.model, rows)
        assert_errors(e, expected / np.sqrt(copies))
        extra.append(e.n_evals - explain(form.model, rows, confidence=None).n_evals)
    assert extra[1] < 1.1 * extra[0]


def test_each_part_of_a_comparison_has_its_own_interval():
    first, second, rows = form_of(seed=1), form_of(seed=2), np.tile(KINDS, 100)
    options = {"sensitive_features": GROUPS[rows], "confidence": 0.95}
    r = fse.compare(first.model, second.model, X[rows], Y[rows], **options)
    before, after = first.outputs("probability"), second.outputs("probability")
    for result, game in ((r, "demographic_parity"), (r.accuracy, "accuracy")):
        for e, f in zip(
            result.parts.values(), (before, lambda x: after(x) - before(x), after), strict=True
        ):
            assert_errors(e, jackknife(lambda w, f=f, g=game: brute_force(f, g, w), EVEN, 100))
    assert "[" in repr(r)
    plt.close(r.plot())


@pytest.mark.parametrize(("output", "first_share"), [("probability", 0.4), ("decision", 0.07)])
def test_intervals_cover_the_population_s_values(output, first_share):
    form, random, groups = form_of(), np.random.default_rng(0), np.minimum(GROUPS, 1)
    chances = np.where(groups == 0, first_share / 12, (1 - first_share) / 24)
    truth = brute_force(form.outputs(output), "demographic_parity", chances, groups)
    covered = []
    for seed in range(150):
        rows = random.choice(KINDS, 300, p=chances)
        e = explain(form.model, rows, groups, output=output, max_evals=12_000, random_state=seed)
        covered.append((ends(e)[..., 0] <= truth) & (truth <= ends(e)[..., 1]))
    assert np.mean(covered, axis=0).min() >= 0.89
    assert 0.92 <= np.mean(covered) <= 0.99


def test_a_feature_that_few_people_have_gets_the_interval_of_a_small_sample():
    """Its variance rests on 4 people, which is worth 8 degrees of freedom."""
    people = np.arange(400)
    rows, groups = np.column_stack([people % 4 < 2, people < 4]) / 2, people % 2
    e = fse.explain(lambda x: x.sum(axis=1), rows, sensitive_features=groups, confidence=0.95)
    errors = np.sqrt(sum(rows[groups == g].var(axis=0) / 200 for g in (0, 1)))
    quantiles = np.diff(e.interval[0])[:, 0] / 2 / errors
    np.testing.assert_allclose(quantiles, [Z, stats.t.ppf(0.975, 8)], rtol=0.06)


def test_an_interval_covers_where_the_monte_carlo_error_is_the_larger():
    form, rows = form_of(), np.tile(KINDS, 5_000)
    outputs = form.outputs("probability")
    people = jackknife(lambda w: brute_force(outputs, "demographic_parity", w), EVEN, 5_000)[:, :-1]
    e = explain(form.model, rows, method="sampling", tolerance=0.05)
    assert (e.std_error > people).any()
    np.testing.assert_allclose(
        np.diff(e.interval)[..., 0] / 2 / Z, np.hypot(people, e.std_error), 0.1
    )


def test_a_small_group_that_was_all_declined_still_has_an_uncertain_rate():
    rows = np.append(np.zeros(12), np.arange(2_000) % 10 < 3)[:, None]
    groups = np.arange(len(rows)) >= 12
    e = fse.explain(
        lambda x: x[:, 0], rows, sensitive_features=groups, output="decision", confidence=0.95
    )
    assert e.total_interval[0, 1] > e.total[0] + 0.2


@settings(max_examples=15)
@given(seed=st.integers(0, 999), n_rows=st.integers(3, 40))
def test_intervals_nest_and_leave_the_values_alone(seed, n_rows):
    form = forms.trees(np.random.default_rng(seed), [0, 1], 3)
    rows = np.arange(n_rows) % len(KINDS)
    options = {"method": "sampling", "tolerance": 0.05, "random_state": seed}
    plain, narrow, wide = (
        explain(form.model, rows, confidence=level, **options) for level in (None, 0.5, 0.99)
    )
    assert (plain.interval, plain.total_interval, plain.confidence) == (None, None, None)
    np.testing.assert_array_equal([wide.values, wide.std_error], [plain.values, plain.std_error])
    estimates = np.column_stack([plain.values, plain.total])
    order = [ends(wide)[..., 0], ends(narrow)[..., 0], estimates, *ends(narrow).T[1:].mT]
    assert (np.diff([*order, ends(wide)[..., 1]], axis=0) >= -1e-12).all()
    assert not wide.interval[:, 2].any()  # the model never reads it
    assert np.abs(wide.total_interval).max() <= 1


def test_threads_do_not_change_the_interval():
    form, rows = form_of(forms.trees), np.tile(KINDS, 20)
    one, two = (explain(form.model, rows, n_jobs=n).interval for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.fixture(scope="module")
def result():
    y = np.where(GROUPS == 1, 0, Y)
    options = {"game": "equalized_odds", "method": "sampling", "tolerance": 0.02, "confidence": 0.9}
    with pytest.warns(UserWarning, match="NaN"):
        return explain(form_of().model, np.tile(KINDS, 5), y=y, **options)


def test_only_an_undefined_contrast_has_no_interval(result):
    assert np.isnan(ends(result)).any(axis=(1, 2)).tolist() == np.isnan(result.total).tolist()


def test_intervals_are_saved_and_tabulated(result, tmp_path):
    result.save(tmp_path / "e.json")
    np.testing.assert_equal(asdict(result.load(tmp_path / "e.json")), asdict(result))
    row = result.to_frame().iloc[4]
    assert [row.interval_low, row.interval_high, row.confidence] == [*result.interval[1, 1], 0.9]
    with pytest.raises(ValueError, match="total_interval"):
        replace(result, total_interval=None)


def test_text_and_plots_say_what_the_interval_is(result):
    label = "90% confidence intervals for the sampling of people"
    low, high = result.total_interval[0]
    for text in (repr(result), result._repr_html_()):
        assert label in text
        assert f"[{low:+.4f}, {high:+.4f}]" in text
    plt.close(result.plot().figure)
    ax = result.plot(0, kind="bar")
    (bars,) = (c for c in ax.containers if isinstance(c, ErrorbarContainer))
    drawn = [segment[:, 0] for segment in bars.lines[2][0].get_segments()]
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(ends(result)[0], axis=0))
    assert any(label in text.get_text().replace("\n", " ") for text in ax.texts)
    plt.close(ax.figure)
