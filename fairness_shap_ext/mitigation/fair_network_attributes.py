"""Read several sensitive attributes, each with its own weight and game."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fairness_shap_ext.games import Game, GameWeights, game_named, weigh
from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.inputs.columns import read_columns
from fairness_shap_ext.inputs.messages import listing, require_number
from fairness_shap_ext.inputs.people import Levels, People, read_levels
from fairness_shap_ext.inputs.soft_groups import SoftGroups
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.encoding import gives_group_away


@dataclass(frozen=True)
class Attribute:
    name: str
    strength: float
    game: GameWeights
    members: sparse.csr_array  # (groups, rows): each row's share of each group's weight
    columns: set[int]  # of X: those that hold it, or give it away


def read_attributes(
    given: Any, strength: Any, constraints: Any, table: Table, people: People, classes: Classes
) -> list[Attribute]:
    """`people` holds all that is known of the rows but their groups."""
    game, by_name = _read_game(constraints), _read_groups(given, table)
    attributes = []
    for (name, groups), weight in zip(
        by_name.items(), _read_strengths(strength, list(by_name)), strict=True
    ):
        if people.weights is not None:
            groups = groups.among(people.weights > 0)
        try:
            cells = weigh(game, replace(people, groups=groups), classes)
        except ValueError as error:
            raise ValueError(f"For the attribute {name!r}: {error}") from None
        plain = replace(people, groups=groups, controls=None)
        members = weigh(game_named("demographic_parity"), plain, classes).cells
        columns = {
            column
            for column, label in enumerate(table.labels)
            if column in groups.columns
            or label == groups.title
            or gives_group_away(table, column, groups)
        }
        attributes.append(Attribute(name, weight, cells, members, columns))
    return attributes


def _read_game(constraints: Any) -> Game:
    game = game_named(constraints) if isinstance(constraints, str) else constraints
    if not isinstance(game, Game):
        raise TypeError(
            f"constraints is a {type(game).__name__}. Pass a Game or its name, such as "
            "'equalized_odds'. To meet a Moment's bound, use PerturbationMitigator."
        )
    if not game.compares_groups:
        raise ValueError(
            f"constraints={game.name!r} compares no groups, so an adversary has none to guess. "
            "Pass a fairness game, such as 'demographic_parity'."
        )
    return game


def _read_groups(given: Any, table: Table) -> dict[str, Levels]:
    argument = "sensitive_features"
    if given is None:
        raise ValueError(
            "The adversaries need groups. Pass sensitive_features: column names of X, or a column "
            "for each attribute. In a Pipeline or a search, turn on metadata routing."
        )
    if isinstance(given, SoftGroups):
        return {"group": read_levels(given, table, argument)}
    columns, titles, positions = read_columns(given, table, argument)
    unnamed = ["group"] if len(columns) == 1 else [f"group {j}" for j in range(len(columns))]
    if len(set(titles)) < len(titles):
        raise ValueError(f"{argument} has the columns {listing(titles)}. Give each its own name.")
    return {
        name: replace(
            read_levels(column, table, argument),
            title=name if titles else "",
            columns=positions[j : j + 1],
        )
        for j, (name, column) in enumerate(zip(titles or unnamed, columns, strict=True))
    }


def _read_strengths(given: Any, names: list[str]) -> list[float]:
    if hasattr(given, "keys"):  # a dict or a Series
        by_name = {str(name): weight for name, weight in given.items()}
        if set(by_name) != set(names):
            raise ValueError(
                f"strength has weights for {listing(by_name)}, but the sensitive attributes are "
                f"{listing(names)}. Give one weight for each."
            )
        weights = [by_name[name] for name in names]
    else:
        weights = list(given) if np.ndim(given) == 1 else [given] * len(names)
    if len(weights) != len(names):
        raise ValueError(
            f"strength has {len(weights):,} weights, but the sensitive attributes are "
            f"{listing(names)}. Give one weight for each, or one number for all."
        )
    for weight in weights:
        require_number("strength", weight, 0, 1e6)
    return [float(weight) for weight in weights]
