"""Games turn labels, groups and controls into weights. They know nothing of models."""

from fairness_shap_ext.games.definitions import Game, Labels, Stratum, game_named
from fairness_shap_ext.games.weights import GameWeights, weigh

__all__ = ["Game", "GameWeights", "Labels", "Stratum", "game_named", "weigh"]
