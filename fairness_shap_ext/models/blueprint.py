"""A trained repair, described for a plugin that rebuilds it in its own framework."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models.learner import Learner
from fairness_shap_ext.models.model import Model


@dataclass(frozen=True)
class Blueprint:
    """Corrected logits are ``logits + sum(share * member.predict(inputs)) + constant``.

    ``logits`` are the base model's log-probabilities, each less the first class's. ``inputs`` are
    those logits if `reads_score`, and then the base model's `columns`.

    Attributes
    ----------
    estimator, perturbation : object
        As the user gave them, and not to be changed.
    model : Model
        The estimator, as its adapter describes it.
    n_columns : int
        The width of the base model's input.
    floor : float or None
        The base model's probabilities are raised to this before their logarithm is taken. None
        where it gives margins, which stand for the log-probabilities as they are.
    constant : array of shape (classes - 1,)
    members : sequence of Learner
        Fresh from `make_learner` with their trained weights, and the exporter's to keep. Empty
        where the repair left the model unchanged.
    shares : sequence of float
    reads_score : bool
    columns : sequence of int
    centre, spread : array of shape (inputs,), or None
        Where the learner scales its inputs, it reads ``(inputs - centre) / spread``, with 0 for
        what is missing or infinite.
    """

    estimator: Any
    perturbation: Any
    model: Model
    n_columns: int
    floor: float | None
    constant: NDArray[np.float64]
    members: Sequence[Learner] = ()
    shares: Sequence[float] = ()
    reads_score: bool = False
    columns: Sequence[int] = ()
    centre: NDArray[np.float64] | None = None
    spread: NDArray[np.float64] | None = None
