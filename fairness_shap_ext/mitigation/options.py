"""Check the mitigator's options against one another."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext.conversions.from_fairlearn import as_game, as_moment
from fairness_shap_ext.games import Game
from fairness_shap_ext.inputs.messages import listing, require_choice, require_number
from fairness_shap_ext.mitigation.bounds import Bound, Goal, Rates
from fairness_shap_ext.mitigation.rule import Bounded
from fairness_shap_ext.shapley.problem import Floats

DEFAULT_BOUND = 0.02
_INPUTS = ("score", "features", "group")


@dataclass(frozen=True)
class Options:
    game: Game
    bound: Bound
    output: Bounded
    threshold: float | None
    positive_label: Any
    keep_rate: bool
    confidence: float | None
    inputs: frozenset[str]
    solver: str
    perturbation: Any
    strength: float | None
    allow_memorized: bool
    seed: int

    def goal(self, rates: Rates, original: Floats) -> Goal:
        return Goal(
            rates, self.bound, original, keep_rate=self.keep_rate, confidence=self.confidence
        )


def read_options(given: dict[str, Any]) -> Options:
    game, solver = _read_game(given["constraints"]), given["solver"]
    if not game.compares_groups:
        raise ValueError(
            f"constraints={game.name!r} compares no groups, so it has no gap to close. "
            "Pass a fairness game, such as 'demographic_parity'."
        )
    require_choice("solver", solver, ("direct", "adversarial", "reductions", "quantile"))
    require_choice("output", given["output"], ("decision", "probability"))
    for name in ("keep_rate", "allow_memorized"):
        if not isinstance(given[name], bool | np.bool_):
            raise TypeError(f"{name}={given[name]!r} is not True or False. Pass one of them.")
    if given["threshold"] is not None:
        require_number("threshold", given["threshold"], 0, 1)
    if given["confidence"] is not None:
        require_number("confidence", given["confidence"], 0.5, 0.9999)
    if given["strength"] is not None:
        if solver == "direct":
            raise ValueError(
                "The direct solver has no strength. Set bound, or choose another solver."
            )
        require_number("strength", given["strength"], 0, 1 if solver == "quantile" else 1e6)
    if given["perturbation"] is not None and solver not in ("adversarial", "reductions"):
        raise ValueError(
            f"solver={solver!r} trains no perturbation of yours. "
            "Pass solver='adversarial' or 'reductions'."
        )
    seed = given["random_state"]
    if seed is None:
        seed = np.random.default_rng().integers(2**31)
    require_number("random_state", seed, 0, 2**32 - 2, whole=True)
    same = ("output", "threshold", "positive_label", "keep_rate", "confidence", "perturbation")
    return Options(
        game=game,
        bound=_read_bound(given["constraints"], given["bound"], given["min_ratio"]),
        inputs=_read_inputs(given["inputs"], solver),
        seed=int(seed),
        strength=None if given["strength"] is None else float(given["strength"]),
        **{name: given[name] for name in (*same, "solver", "allow_memorized")},
    )


def with_bound(given: dict[str, Any], bound: Bound) -> dict[str, Any]:
    """The same options, but for another bound of the same kind."""
    given = given | {"strength": None}
    if bound.kind == "overall":
        name = type(given["constraints"]).__name__
        return given | {"constraints": as_moment(name, bound.slack, bound.ratio)}
    return given | ({"min_ratio": bound.ratio} if bound.kind == "ratio" else {"bound": bound.slack})


def _read_game(constraints: Any) -> Game:
    try:
        return as_game(constraints)
    except (TypeError, ValueError) as error:  # in the name that the argument has here
        message = re.sub(r"^(The game|game)", "constraints", str(error))
        raise type(error)(message) from None


def _read_bound(constraints: Any, bound: float | None, min_ratio: float | None) -> Bound:
    if bound is not None and min_ratio is not None:
        raise ValueError(f"Both bound={bound} and min_ratio={min_ratio} are set. Pass one of them.")
    if not isinstance(constraints, str | Game):
        if bound is not None or min_ratio is not None:
            raise ValueError(
                f"The {type(constraints).__name__} carries its own bound, of each group against "
                "the overall rate. Leave out bound and min_ratio, or pass the game's name."
            )
        require_number("the Moment's bound", constraints.eps, 0, 1)
        return Bound("overall", float(constraints.eps), float(constraints.ratio))
    if min_ratio is not None:
        require_number("min_ratio", min_ratio, 0, 1)
        return Bound("ratio", 0.0, float(min_ratio))
    bound = DEFAULT_BOUND if bound is None else bound
    require_number("bound", bound, 0, 1)
    return Bound("gap", float(bound))


def _read_inputs(inputs: Any, solver: str) -> frozenset[str]:
    if inputs is None:
        return frozenset(["score", "group" if solver == "quantile" else "features"])
    chosen = [inputs] if isinstance(inputs, str) or not np.iterable(inputs) else list(inputs)
    for name in chosen or [inputs]:
        require_choice("inputs", name, _INPUTS)
    if solver == "quantile" and not {"score", "group"} <= set(chosen):
        raise ValueError(
            f"solver='quantile' reads the score and the group, but inputs is {listing(chosen)}. "
            "Leave inputs out, or choose another solver."
        )
    return frozenset(["score", "group"] if solver == "quantile" else chosen)
