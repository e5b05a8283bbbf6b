"""What each game compares, against the paper's definitions."""

import numpy as np
import pytest

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import (
    DEPARTMENT,
    RACE,
    SEX,
    WEIGHTS,
    N,
    X,
    Y,
    assert_close,
    probabilities,
    score,
    three_scores,
)

GAMES = ["demographic_parity", "equalized_odds", "equal_opportunity", "accuracy"]
THREE = np.arange(N) // 4 % 3


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "y", "groups", "controls", "reference"),
    [
        (probabilities, Y, SEX, None, None),
        (probabilities, Y, SEX, DEPARTMENT, "F"),
        (probabilities, Y, RACE, None, None),
        (probabilities, Y, RACE, DEPARTMENT, "b"),
        (three_scores, THREE, SEX, DEPARTMENT, None),
        (three_scores, THREE[::-1], np.array([*"abc"] * 8), None, None),
    ],
)
def test_each_game_agrees_with_the_oracle(game, weights, model, y, groups, controls, reference):
    e = fse.explain(
        model,
        X,
        y,
        game=game,
        sensitive_features=groups,
        control_features=controls,
        sample_weight=weights,
        reference=reference,
    )
    W = oracle.game_weights(game, y.max() + 1, groups, y, controls, weights, reference)
    values, base = oracle.shapley(model, X, W, background_weights=weights)
    assert e.game == game
    assert_close(e.values, values)
    assert_close(e.total, np.einsum("ikc,ik->c", W, model(X)))
    assert e.base_values == pytest.approx(base, abs=1e-12)


def test_conditional_parity_is_parity_within_each_control():
    game = "conditional_demographic_parity"
    e = fse.explain(score, X, sensitive_features=SEX, game=game, control_features=DEPARTMENT)
    W = oracle.game_weights(game, 2, SEX, controls=DEPARTMENT)
    assert_close(e.values, oracle.shapley(probabilities, X, W)[0])


def test_equal_opportunity_follows_the_positive_label():
    options = {"sensitive_features": SEX, "positive_label": 0}
    e = fse.explain(score, X, Y, game="equal_opportunity", **options)
    odds = fse.explain(score, X, Y, game="equalised_odds", **options)
    assert e.contrasts == ["F - M among y = 0"]
    assert_close(e.values, odds.values[:1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"game": "equalized_odds"}, ValueError, "'equalized_odds' needs the true labels. Pass y"),
        ({"game": "equal_opportunity"}, ValueError, "Pass y"),
        ({"game": "accuracy"}, ValueError, "Pass y"),
        ({"game": "conditional_demographic_parity"}, ValueError, "Pass control_features"),
        ({"sensitive_features": None}, ValueError, "Pass sensitive_features"),
        ({"game": "parity"}, ValueError, "'parity' is not known.*'demographic_parity'.*'accuracy'"),
        ({"game": None}, TypeError, "The game is a NoneType"),
    ],
)
def test_what_a_game_lacks_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fse.explain(score, X, **{"sensitive_features": SEX} | options)


class Own(fse.Game):
    def __init__(self, strata):
        self._strata = strata

    def strata(self, labels):
        return self._strata


def test_a_users_game_takes_references_controls_and_weights():
    class FalsePositives(fse.Game):
        def strata(self, labels):
            yield fse.Stratum("negatives", labels.positive, labels.y != labels.positive)

    e = fse.explain(
        score,
        X,
        Y,
        game=FalsePositives(),
        sensitive_features=RACE,
        reference="a",
        control_features=DEPARTMENT,
        sample_weight=WEIGHTS,
    )
    W = oracle.game_weights("equal_opportunity", 2, RACE, 1 - Y, DEPARTMENT, WEIGHTS, "a")
    assert_close(e.values, oracle.shapley(probabilities, X, W, background_weights=WEIGHTS)[0])
    assert (e.game, e.contrasts[0]) == ("FalsePositives", "b - a among control = law, negatives")


def test_strata_may_overlap_and_read_a_class_for_each_row():
    early = np.arange(N) < 10
    game = Own([fse.Stratum("early", 0, early.tolist()), fse.Stratum("all", Y)])
    first = oracle.game_weights("equal_opportunity", 2, SEX, early)[:, ::-1]
    signs = oracle.game_weights("demographic_parity", 2, SEX).sum(axis=1)
    W = np.concatenate([first, (np.eye(2)[Y] * signs)[..., None]], axis=2)
    e = fse.explain(score, X, sensitive_features=SEX, game=game)
    values, base = oracle.shapley(probabilities, X, W)
    assert_close(e.values, values)
    assert_close(e.base_values, base)


def test_a_game_that_compares_no_groups_explains_each_stratums_mean():
    game = Own(fse.Stratum("women", 1, SEX == "F"))
    game.compares_groups = False
    e = fse.explain(score, X, game=game)
    assert_close(e.total, [score(X)[SEX == "F"].mean()])
    assert_close(e.base_values, [score(X).mean()])


@pytest.mark.parametrize(
    ("game", "error", "message"),
    [
        (Own, TypeError, r"Pass Own\(\)"),
        (Own([]), ValueError, "0 strata"),
        (Own(None), TypeError, "gave a NoneType as a stratum"),
        (Own([("s", 1)]), TypeError, "gave a tuple as a stratum"),
        (Own([fse.Stratum("s", 2)]), ValueError, "position of a class, from 0 to 1"),
        (Own([fse.Stratum("s", -1)]), ValueError, "position of a class"),
        (Own([fse.Stratum("s", "yes")]), ValueError, "position of a class"),
        (Own([fse.Stratum("s", 1, Y)]), ValueError, "True or False for each of the 24 rows"),
        (Own([fse.Stratum("s", 1, [True])]), ValueError, "True or False"),
        (Own([fse.Stratum("s", 1, Y > 1)]), ValueError, "No row .* belongs to a stratum"),
        (Own([fse.Stratum("s", 0), fse.Stratum("s", 1)]), ValueError, "its own name"),
    ],
)
def test_a_faulty_game_is_told_what_to_change(game, error, message):
    with pytest.raises(error, match=message):
        fse.explain(score, X, sensitive_features=SEX, game=game)
