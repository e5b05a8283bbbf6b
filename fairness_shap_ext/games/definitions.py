"""What each game compares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.inputs.messages import require_choice
from fairness_shap_ext.inputs.table import Indices


@dataclass(frozen=True)
class Stratum:
    """Rows within which the groups are compared.

    Attributes
    ----------
    name : str
        Added to the name of each contrast, as in ``"Female - Male among y = 1"``.
    reads : int or array of int
        The position of the class whose output is averaged: one for all rows, or one for each.
    rows : array of bool, optional
        The rows that belong to the stratum; default all.

    Examples
    --------
    >>> Stratum("y = 0", reads=1, rows=[True, False, True]).name
    'y = 0'
    """

    name: str
    reads: int | ArrayLike
    rows: ArrayLike | None = None


class Labels:
    """What a `Game` may ask about the labels. Classes are given by their position in `classes`."""

    def __init__(self, classes: Classes, game: str) -> None:
        self._classes = classes
        self._game = game

    @property
    def classes(self) -> list[Any]:
        """The model's classes, in the order of its outputs."""
        return self._classes.values

    @property
    def y(self) -> Indices:
        """The position of each row's true class. Asking makes ``y`` a required argument."""
        if self._classes.of_row is None:
            raise ValueError(f"The game {self._game!r} needs the true labels. Pass y.")
        return self._classes.of_row

    @property
    def positive(self) -> int:
        """The favourable class. Asking makes ``positive_label`` required for text labels."""
        return self._classes.require_positive(f"The game {self._game!r}")

    @property
    def compared(self) -> list[int]:
        """The classes whose rates parity compares: the positive one of two, or all of more."""
        return [self._classes.positive] if len(self.classes) == 2 else [*range(len(self.classes))]


class Game(ABC):
    """A definition of fairness: equal mean output across groups, within each stratum.

    A subclass lists its strata. Groups, references, controls and sample weights then work as
    they do for the built-in games.

    Examples
    --------
    >>> import numpy as np
    >>> import fairness_shap_ext as fse
    >>> class FalsePositiveParity(fse.Game):
    ...     name = "false_positive_parity"
    ...
    ...     def strata(self, labels):
    ...         negatives = labels.y != labels.positive
    ...         yield fse.Stratum("negatives", reads=labels.positive, rows=negatives)
    >>> X, y = np.array([[0.1], [0.9], [0.4], [0.8]]), [0, 1, 0, 1]
    >>> game = FalsePositiveParity()
    >>> e = fse.explain(lambda rows: rows[:, 0], X, y, sensitive_features=[*"FFMM"], game=game)
    >>> e.contrasts, e.total.round(3)
    (['F - M among negatives'], array([-0.3]))
    """

    #: False makes each stratum's mean a contrast of its own, whatever the groups.
    compares_groups: bool = True
    needs_controls: bool = False

    @property
    def name(self) -> str:
        """Shown on results and plots."""
        return type(self).__name__

    @abstractmethod
    def strata(self, labels: Labels) -> Iterable[Stratum]:
        """List the strata, in the order in which their contrasts should appear."""


class DemographicParity(Game):
    """``E[f_k(x) | a] - E[f_k(x) | a']``."""

    name = "demographic_parity"

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        several = len(labels.compared) > 1
        for k in labels.compared:
            yield Stratum(f"class {labels.classes[k]}" if several else "", reads=k)


class ConditionalDemographicParity(DemographicParity):
    """``E[f_k(x) | a, v] - E[f_k(x) | a', v]`` for each value v of the controls."""

    name = "conditional_demographic_parity"
    needs_controls = True


class EqualizedOdds(Game):
    """``E[f_y(x) | a, y] - E[f_y(x) | a', y]`` for each class y."""

    name = "equalized_odds"

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        for k, label in enumerate(labels.classes):
            yield Stratum(f"y = {label}", reads=k, rows=labels.y == k)


class EqualOpportunity(Game):
    """Equalised odds for the positive class alone."""

    name = "equal_opportunity"

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        y, k = labels.y, labels.positive
        yield Stratum(f"y = {labels.classes[k]}", reads=k, rows=y == k)


class FalsePositiveRateParity(Game):
    """``E[f_1(x) | a, y != 1] - E[f_1(x) | a', y != 1]``, where 1 is the positive class."""

    name = "false_positive_rate_parity"

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        y, k = labels.y, labels.positive
        yield Stratum(f"y != {labels.classes[k]}", reads=k, rows=y != k)


class ErrorRateParity(Game):
    """``E[1 - f_y(x) | a] - E[1 - f_y(x) | a']``, for two classes."""

    name = "error_rate_parity"

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        if len(labels.classes) != 2:
            raise ValueError(
                f"Error rate parity takes two classes, but the model has {len(labels.classes)}. "
                "Use 'equalized_odds'."
            )
        yield Stratum("", reads=1 - labels.y)


class Accuracy(Game):
    """``E[f_y(x)]``, whose base value is ``E[f_y(x')]`` for an unrelated row x'."""

    name = "accuracy"
    compares_groups = False

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        yield Stratum("", reads=labels.y)


_GAMES: dict[str, Game] = {
    game.name: game
    for game in (
        DemographicParity(),
        EqualizedOdds(),
        EqualOpportunity(),
        ConditionalDemographicParity(),
        Accuracy(),
    )
} | {"equalised_odds": EqualizedOdds()}


def game_named(name: str) -> Game:
    require_choice("game", name, _GAMES)
    return _GAMES[name]
