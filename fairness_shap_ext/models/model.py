"""The one description of a fitted classifier that the core works with."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from fairness_shap_ext.models.linear import LinearScores
from fairness_shap_ext.models.trees import TreeEnsemble

Predictor = Callable[[Any], Any]


@dataclass(frozen=True)
class Model:
    """A fitted classifier, as an adapter describes it. Give the outputs that it has.

    Each predictor takes rows in the type of the user's ``X``, with the model's columns in the
    model's order. A 1-D score belongs to the second of two classes.

    Attributes
    ----------
    probability : callable, optional
        Returns probabilities, of shape (rows,) or (rows, classes).
    margin : callable, optional
        Returns raw scores, of the same shapes. Default: the log-odds of the probabilities.
    decision : callable, optional
        Returns class labels. Give it only where the model does not simply cut its
        probabilities at `threshold` or take the top class.
    classes : sequence, optional
        The labels, in the order of the output columns. Required with `decision`.
    feature_names, n_features : optional
        The columns that the model was fitted on.
    threshold : float
        Where the model cuts the probability of the second class.
    trees, linear : callable, optional
        Parses the model, or returns None if it cannot. The result is checked against the
        model's own outputs before use. A model that gives trees must be safe to call from threads.
    stages : (callable, Model), optional
        A transformation, each of whose output columns depends on one input column, and the
        model that reads its output. The pair is checked as a parsed model is.
    raw : callable, optional
        Returns outputs whose kind the user may name with ``adapt(model, returns=...)``, which
        replaces the predictors above. If none of those is given, the user must.
    mixer : callable, optional
        For a model on an accelerator. Takes all the rows, to read only, and returns a function
        that builds hybrids there for the predictors. That function takes an array in which
        ``sources[j, i]`` is the row that gives hybrid i its column j.
    reads_group : bool
        The predictors take an object with the ``rows``, and their ``groups``: row i is in
        ``groups.values[groups.codes[i]]``, or in no known group where the code is -1.
    randomized : bool
        The model decides by a draw from its probabilities, so they are its expected decisions.
    seconds_per_row : float
        About what one row costs. A costly model is spared with a surrogate.

    Examples
    --------
    >>> Model(probability=lambda rows: rows[:, 0], classes=["denied", "approved"]).threshold
    0.5
    """

    probability: Predictor | None = None
    margin: Predictor | None = None
    decision: Predictor | None = None
    classes: Sequence[Any] | None = None
    feature_names: Sequence[Hashable] | None = None
    n_features: int | None = None
    threshold: float = 0.5
    trees: Callable[[], TreeEnsemble | None] | None = None
    linear: Callable[[], LinearScores | None] | None = None
    stages: "tuple[Predictor, Model] | None" = None
    raw: Predictor | None = None
    mixer: Callable[[Any], Callable[[Any], Any]] | None = None
    reads_group: bool = False
    randomized: bool = False
    seconds_per_row: float = 0.0
