"""Read the `game` argument, which may be one of fairlearn's Moments."""

from typing import Any

from fairness_shap_ext.games import Game, definitions, game_named
from fairness_shap_ext.inputs.messages import listing, require_choice

_MOMENTS: dict[str, Game] = {
    "DemographicParity": definitions.DemographicParity(),
    "EqualizedOdds": definitions.EqualizedOdds(),
    "TruePositiveRateParity": definitions.EqualOpportunity(),
    "FalsePositiveRateParity": definitions.FalsePositiveRateParity(),
    "ErrorRateParity": definitions.ErrorRateParity(),
}


def as_game(game: Any) -> Game:
    """Take a game, its name, or the Moment that means the same."""
    if isinstance(game, Game):
        return game
    if isinstance(game, str):
        return game_named(game)
    if isinstance(game, type):
        raise TypeError(f"The game is the class {game.__name__}. Pass {game.__name__}().")
    kind = type(game)
    # The class itself, since a subclass may load other events and mean something else.
    if kind.__module__.startswith("fairlearn.") and kind.__name__ in _MOMENTS:
        return _MOMENTS[kind.__name__]
    raise TypeError(
        f"The game is a {kind.__name__}. Pass a game's name, a Game, or one of fairlearn's "
        f"parity Moments: {listing(_MOMENTS)}."
    )


def as_moment(name: str, slack: float, ratio: float) -> Any:
    """The parity Moment of this class name and bound."""
    from fairlearn import reductions

    require_choice("The Moment", name, _MOMENTS)
    bound = {"ratio_bound": ratio, "ratio_bound_slack": slack}
    return getattr(reductions, name)(**({"difference_bound": slack} if ratio == 1 else bound))
