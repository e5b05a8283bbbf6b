"""A frontier's figures are those of the models that it hands out."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference
from fairlearn.reductions import DemographicParity
from scipy.stats import norm

from tests.mitigation.loans import MODEL, X, gap, loans, repair, sex

X_NEW, Y_NEW, SEX_NEW = loans(2_000, seed=3)


def frontier_of(m, **options):
    return m.frontier(X_NEW, Y_NEW, sensitive_features=SEX_NEW, **options)


@pytest.mark.parametrize("options", [{}, {"threshold": 0.3}, {"solver": "quantile"}])
def test_every_row_describes_its_own_model(options):
    m = repair(**options)
    before = m.predict(X_NEW, sensitive_features=SEX_NEW)
    frontier = frontier_of(m)
    assert len(frontier) + len(frontier.unmet) == 20 <= len(frontier) + 1
    cut = options.get("threshold", 0.5)
    for row, point in zip(frontier.table.itertuples(), frontier, strict=True):
        decisions = point.predict(X_NEW, sensitive_features=SEX_NEW)
        assert gap(point.predict(X, sensitive_features=sex)) == pytest.approx(row.fit_gap)
        assert row.fit_gap <= row.bound == point.bound
        assert row.gap == pytest.approx(gap(decisions, SEX_NEW))
        assert row.accuracy == pytest.approx(np.mean(decisions == Y_NEW))
        assert row.selection_rate == pytest.approx(decisions.mean())
        wrong = np.mean(decisions > Y_NEW), np.mean(decisions < Y_NEW)
        assert row.cost == pytest.approx(cut * wrong[0] + (1 - cut) * wrong[1])
    np.testing.assert_array_equal(decisions, MODEL.predict_proba(X_NEW)[:, 1] > cut)
    np.testing.assert_array_equal(m.predict(X_NEW, sensitive_features=SEX_NEW), before)


def test_intervals_cover_the_population_about_as_often_as_they_claim():
    m = repair()
    everyone, labels, groups = loans(300_000, seed=4)
    decisions = frontier_of(m, bounds=[0.1])[0].predict(everyone)
    truth = {"gap": gap(decisions, groups), "accuracy": np.mean(decisions == labels)}
    covered = []
    for start in range(0, 100_000, 1_000):
        rows = slice(start, start + 1_000)
        found = m.frontier(
            everyone[rows], labels[rows], sensitive_features=groups[rows], bounds=0.1
        )
        row = found.table.iloc[0]
        covered.append([row[f"{n}_low"] <= v <= row[f"{n}_high"] for n, v in truth.items()])
    assert 0.9 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize(
    ("own", "asked", "level"), [(None, None, 0.95), (0.9, None, 0.9), (0.9, 0.995, 0.995)]
)
def test_intervals_are_at_the_level_asked_for(own, asked, level):
    frontier = frontier_of(repair(bound=0.1, confidence=own), bounds=0.1, confidence=asked)
    row, z = frontier.table.iloc[0], norm.interval(level)[1]
    decisions = frontier[0].predict(X_NEW)
    error = np.std(decisions == Y_NEW) / np.sqrt(len(X_NEW))
    assert row.accuracy_high - row.accuracy == pytest.approx(z * error)
    groups = [decisions[np.asarray(SEX_NEW) == group] for group in np.unique(SEX_NEW)]
    error = np.sqrt(sum(group.var() / len(group) for group in groups))
    assert row.gap_high - row.gap == pytest.approx(z * error, rel=0.01)
    assert f"{100 * level:g}% intervals" in frontier.plot().get_legend_handles_labels()[1]


def test_a_later_fit_leaves_a_frontier_as_it_was():
    m = repair()
    frontier = frontier_of(m, bounds=0.05)
    before = frontier[0].predict(X_NEW)
    m.set_params(bound=0.2, threshold=0.3).fit(X_NEW, Y_NEW, sensitive_features=SEX_NEW)
    assert (frontier[0].bound, frontier[0].threshold) == (0.05, None)
    np.testing.assert_array_equal(frontier[0].predict(X_NEW), before)


def test_ratios_moments_and_other_games_keep_their_meaning():
    frontier = frontier_of(repair(min_ratio=0.9), bounds=[0.8, 0.95])
    assert frontier.table["min_ratio"].tolist() == [0.95, 0.8]
    ratio = demographic_parity_ratio(Y_NEW, frontier[0].predict(X_NEW), sensitive_features=SEX_NEW)
    assert frontier.table["ratio"][0] == pytest.approx(ratio)

    moment = DemographicParity(difference_bound=0.01)
    assert frontier_of(repair(constraints=moment), bounds=[0.03])[0].constraints.eps == 0.03
    assert moment.eps == 0.01

    frontier = frontier_of(repair(constraints="equalized_odds", bound=0.05), bounds=[0.05])
    odds = equalized_odds_difference(Y_NEW, frontier[0].predict(X_NEW), sensitive_features=SEX_NEW)
    assert frontier.table["gap"][0] == pytest.approx(odds)


def test_whole_weights_equal_repeated_rows():
    m, weights = repair(), np.arange(len(X_NEW)) % 3
    rows = np.repeat(np.arange(len(X_NEW)), weights)
    weighted = frontier_of(m, sample_weight=weights, bounds=[0.05])
    repeated = weighted[0].predict(X_NEW.iloc[rows])
    assert weighted.table["gap"][0] == pytest.approx(gap(repeated, SEX_NEW.iloc[rows]))
    assert weighted.table["accuracy"][0] == pytest.approx(np.mean(repeated == Y_NEW.iloc[rows]))


@pytest.mark.parametrize(("threshold", "measure"), [(None, "accuracy"), (0.3, "cost")])
def test_the_plot_draws_the_measure_that_the_cut_off_implies(threshold, measure):
    frontier = frontier_of(repair(threshold=threshold), bounds=[0.02, 0.1])
    ax = frontier.plot()
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), frontier.table[["gap", measure]])
    assert measure in ax.get_ylabel().lower()


def test_a_bound_or_a_level_that_is_no_share_is_refused():
    with pytest.raises(ValueError, match="bounds"):
        frontier_of(repair(), bounds=[0.02, 5])
    with pytest.raises(ValueError, match="confidence"):
        frontier_of(repair(), confidence=95)
