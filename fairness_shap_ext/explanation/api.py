"""`explain` and `compare`: from models and rows to the Shapley values of a fairness game."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fairness_shap_ext.conversions.from_fairlearn import as_game
from fairness_shap_ext.explanation.assembly import play
from fairness_shap_ext.explanation.comparison import Comparison
from fairness_shap_ext.explanation.lineup import Lineup, line_up
from fairness_shap_ext.explanation.result import FairnessExplanation
from fairness_shap_ext.explanation.subject import read_subject
from fairness_shap_ext.inputs.dask_collections import is_dask, on_dask
from fairness_shap_ext.inputs.players import FeatureGroups
from fairness_shap_ext.models.scoring import Output
from fairness_shap_ext.shapley.choice import Method


def explain(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    game: Any = "demographic_parity",
    control_features: Any = None,
    output: Output | None = None,
    threshold: float | None = None,
    background: Any = None,
    reference: Any = None,
    positive_label: Any = None,
    sample_weight: Any = None,
    feature_groups: FeatureGroups = None,
    feature_names: Sequence[str] | None = None,
    marginalization: Literal["marginal", "conditional"] = "marginal",
    confidence: float | None = None,
    method: Method = "auto",
    tolerance: float = 5e-4,
    max_evals: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> FairnessExplanation:
    """Split the gap between groups among the model's features.

    The values are the Shapley values of ``v(S) = sum_i W_i E[f(x_i on S, x' elsewhere)]``, where
    the game sets the weights W and x' is a background row. They sum to the gap.

    Parameters
    ----------
    model : object or callable
        A fitted classifier, or a function from rows (in the type of `X`) to probabilities.
        `adapt` declares any other output.
    X : array, or pandas, Polars or Dask frame
        The rows to explain. Columns that the model was not fitted on play only under conditional
        marginalisation. A Dask frame is reduced partition by partition, and never gathered.
    y : array-like, optional
        True labels, or their column's name, for the games that need them.
    sensitive_features : name, list of names, array, Series, frame or SoftGroups
        Each row's group, or its probability of each. Several columns mean their intersections.
        Rows with a missing value join no contrast.
    game : str, Game or fairlearn Moment
        ``"demographic_parity"``, ``"equalized_odds"``, ``"equal_opportunity"``,
        ``"conditional_demographic_parity"`` or ``"accuracy"``.
    control_features : as `sensitive_features`, optional
        Legitimate factors; groups are compared within each of their strata.
    output : {"probability", "decision", "margin"}, optional
        The scale. Default: probability; for a model with none, its decisions, or else its margin.
    threshold : float, optional
        Decide for the second class where its probability is above this, whatever
        `positive_label` is. Implies ``output="decision"``.
    background : array or frame, optional
        The rows that absent features come from; default `X`. Every row counts.
    reference : optional
        The group that the others are compared with. Default: first less second of two groups,
        and each against the rest of more.
    positive_label : optional
        The class whose rate is compared; default the last. Text labels require it for equal
        opportunity.
    sample_weight : name or array-like, optional
        Weights the rows, and the background when that is `X`.
    feature_groups : dict or "auto", optional
        ``{player: [names or positions]}``; other columns play alone. ``"auto"`` finds one-hot
        blocks.
    feature_names : sequence of str, optional
        Names for the columns of an array.
    marginalization : {"marginal", "conditional"}
        Whether absent features come from any background row, or from their distribution given
        the present ones. The latter also credits columns that the model never reads.
    confidence : float, optional
        A level such as 0.95 fills `interval` and `total_interval`: where the values and gaps of
        the population that `X` was sampled from lie. Not with conditional marginalisation.
    method : {"auto", "exact", "sampling", "regression"}
        ``"auto"`` takes the cheapest engine that meets the tolerance. ``"regression"`` is
        weighted least squares.
    tolerance : float
        Sample until every standard error is at most this.
    max_evals : int, optional
        The most rows and hybrid rows to score; default 50 million beyond the rows themselves.
        At the cap, `converged` is false and a warning says so.
    random_state : int or None
        The same seed gives the same values, on any number of threads.
    n_jobs : int, optional
        Threads for the tree paths; default all cores, or one in a worker process. Negative
        numbers count as in joblib.
    progress : bool
        Show a bar on work that takes over two seconds.

    Returns
    -------
    FairnessExplanation
        `values` and `std_error`, contrasts by features, and each contrast's gap as `total`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hours": [20, 30, 40, 50], "age": [30, 50, 50, 30], "sex": [*"FFMM"]})
    >>> e = explain(lambda rows: (rows.hours + rows.age) / 100, X, sensitive_features="sex")
    >>> e.contrasts, e.total.round(3), e.values.round(3)
    (['F - M'], array([-0.2]), array([[-0.2,  0. ,  0. ]]))
    """
    given = locals()
    chosen = as_game(game)
    if is_dask(X):
        explanation: FairnessExplanation = on_dask("explaining").explain(chosen, given)
        return explanation
    return play(lineup_from([model], given), chosen, reference, np.ones((1, 1)))[0]


def compare(model_a: Any, model_b: Any, X: Any, y: Any = None, **options: Any) -> Comparison:
    """Explain two models and their difference from shared draws, for fairness and accuracy.

    Parameters
    ----------
    model_a, model_b : object or callable
        As `explain` takes them. They may read different columns of `X`.
    X, y, **options
        As in `explain`. Accuracy is explained only if `y` is given.

    Returns
    -------
    Comparison
        `original` is `model_a`, `corrected` is `model_b`, and `perturbation` is b less a.

    Examples
    --------
    >>> X = np.array([[0.2, 0.5], [0.4, 0.1], [0.6, 0.5], [0.8, 0.1]])
    >>> r = compare(lambda x: x[:, 0], lambda x: x[:, 1], X, sensitive_features=[*"FFMM"])
    >>> r.original.total.round(3), r.corrected.total.round(3)
    (array([-0.4]), array([0.]))
    """
    given = inspect.signature(explain).bind(None, X, y, **options)
    given.apply_defaults()
    game = as_game(given.arguments["game"])
    lineup = lineup_from([model_a, model_b], given.arguments)
    sums = np.array([[1.0, 0.0], [-1.0, 1.0], [0.0, 1.0]])
    original, perturbation, corrected = play(lineup, game, given.arguments["reference"], sums)
    accuracy = None
    if y is not None and game.name != "accuracy":
        before, change, after = play(lineup, as_game("accuracy"), None, sums)
        accuracy = Comparison(before, change, after)
    return Comparison(original, perturbation, corrected, accuracy)


def lineup_from(models: list[Any], given: Mapping[str, Any]) -> Lineup:
    """Hand each step those of `explain`'s arguments that it names."""

    def wanted_by(step: Callable[..., Any]) -> dict[str, Any]:
        return {name: given[name] for name in inspect.signature(step).parameters if name in given}

    return line_up(read_subject(models, **wanted_by(read_subject)), **wanted_by(line_up))
