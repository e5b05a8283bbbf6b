"""`explain_local`: the Shapley values of single rows."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairness_shap_ext.conversions.from_fairlearn import as_game
from fairness_shap_ext.conversions.to_shap import local_explanation
from fairness_shap_ext.explanation.api import lineup_from
from fairness_shap_ext.explanation.assembly import background_of
from fairness_shap_ext.explanation.lineup import DEFAULT_MAX_HYBRIDS, Lineup
from fairness_shap_ext.explanation.rationing import rationed
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.games import weigh
from fairness_shap_ext.inputs.messages import require_number, warn
from fairness_shap_ext.inputs.players import FeatureGroups
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.models.scoring import Output
from fairness_shap_ext.shapley.choice import Method
from fairness_shap_ext.shapley.local import solve_locally
from fairness_shap_ext.shapley.local_sampling import maleki_samples
from fairness_shap_ext.shapley.problem import Floats, LocalProblem, without_rounding

if TYPE_CHECKING:
    import shap

MAX_VALUES = 200_000_000
_DEFAULT_HYBRIDS_A_ROW = 5_000_000


def explain_local(
    model: Any,
    rows: Any,
    y: Any = None,
    *,
    background: Any = None,
    versus: Any = None,
    game: Any = None,
    sensitive_features: Any = None,
    control_features: Any = None,
    reference: Any = None,
    sample_weight: Any = None,
    output: Output | None = None,
    threshold: float | None = None,
    positive_label: Any = None,
    feature_groups: FeatureGroups = None,
    feature_names: Sequence[str] | None = None,
    method: Method = "auto",
    tolerance: float = 2e-3,
    max_error: float | None = None,
    confidence: float = 0.95,
    max_evals: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> "shap.Explanation":
    """Split each row's output, less that of a reference population, among the model's features.

    The values are the Shapley values of ``v(S) = E[f(x on S, x' elsewhere)]``, where x' is a
    background row. Options that are not described here are those of `explain`.

    Parameters
    ----------
    model : object or callable
    rows : array, or pandas or Polars frame
        The people to explain, as a table even if there is one.
    background : array or frame, optional
        The reference population; default `rows`. Every row of it counts.
    versus : object or callable, optional
        Explain `model` less this model, from shared draws.
    game : str, Game or fairlearn Moment, optional
        Give each row's part in this game: its values times its signed weight, such as
        ``+-1 / P(group)``. Their mean, weighted by `sample_weight`, is what `explain` gives.
    positive_label : optional
        The class whose output is explained; default the last.
    tolerance : float
        Sample for each row until its standard errors, before any game's weight, are at most this.
    max_error, confidence : float, optional
        Take at least the draws by which Maleki's bound keeps each value within `max_error` of the
        truth with this probability, whatever the model does. Not for margins, which are unbounded.
    max_evals : int, optional
        The most rows and hybrid rows to score; default 5 million a row, and at least 50 million.

    Returns
    -------
    shap.Explanation
        Rows by features, with `base_values`, `data` and `error_std`; and also `method`, `n_evals`
        and `converged`. A game with several contrasts adds a last axis, named by `output_names`.

    Examples
    --------
    >>> approved = np.array([[0.4, 0.3], [0.6, 0.1]])
    >>> e = explain_local(lambda x: x.sum(axis=1), np.array([[0.2, 0.3]]), background=approved)
    >>> e.values.round(3), e.base_values.round(3)
    (array([[-0.3,  0.1]]), array([0.7]))
    """
    given = locals() | {"X": rows, "argument": "rows"}
    chosen = None if game is None else as_game(game)
    if chosen is None:
        _refuse_options_of_games(reference=reference, control_features=control_features)
    n_rows = _count_rows(rows, background)
    if max_evals is None:
        given["max_evals"] = max(DEFAULT_MAX_HYBRIDS, _DEFAULT_HYBRIDS_A_ROW * n_rows)
    lineup = lineup_from([model] if versus is None else [model, versus], given)
    subject, names = lineup.subject, list(lineup.models[0].players.names)

    to_classes, offset = subject.classes.reading(lineup.models[0].scorer.output)
    if chosen is None:
        factors, contrasts = None, None
        read = [subject.classes.positive]
    else:
        factors, contrasts = _row_factors(subject, chosen, reference, len(names))
        read = [*range(len(offset))]
    _require_few_values(n_rows, len(names), len(read))
    signs = [1.0] if versus is None else [1.0, -1.0]
    readings = np.hstack([sign * to_classes[read] for sign in signs])
    problem = LocalProblem(n_rows, *background_of(subject), len(names), readings)
    fewest = 0 if max_error is None else _guaranteed_draws(lineup, max_error, confidence)
    solve = partial(solve_locally, problem, lineup.models, method, fewest=fewest)
    solution, warned = rationed(solve, lineup.budget, lineup.served)
    if not (solution.converged or warned):
        warn(lineup.budget.shortfall(solution.std_error))

    base = np.tile(solution.background_mean + offset[read] * sum(signs), (n_rows, 1))
    scale = max(solution.values.max(), -solution.values.min(), np.abs(base).max())
    values, errors = (_tidied(part, scale) for part in (solution.values, solution.std_error))
    if factors is not None:
        values, errors = values @ factors, errors @ np.abs(factors)
        base = np.einsum("ik,ikc->ic", base, factors)
    result = local_explanation(values, errors, base, _shown(subject, names), names, contrasts)
    result.method, result.n_evals = solution.method, solution.n_evals
    result.converged = solution.converged
    return result


def _tidied(numbers: Floats, scale: float) -> Floats:
    """As (rows, players, outputs). In place and in blocks, since these can fill the memory."""
    for block in np.array_split(numbers, numbers.size // 2**16 + 1):
        if block.any():
            block[:] = without_rounding(block, scale)
    return numbers.swapaxes(1, 2)


def _refuse_options_of_games(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(
                f"{name} says how groups are compared, and does nothing without a game. Pass "
                "one, such as game='demographic_parity'. The population that each row is "
                "compared with is background."
            )


def _count_rows(rows: Any, background: Any) -> int:
    if len(getattr(rows, "shape", ())) == 1:
        raise ValueError(
            f"rows is a {type(rows).__name__} of shape {rows.shape}. Pass a table even for one "
            "person, such as frame.iloc[[0]] or array[:1]."
        )
    n_rows = as_table(rows, "rows").n_rows
    if n_rows == 1 and background is None:
        raise ValueError(
            "rows has one row and there is no background, so it would be compared with itself. "
            "Pass the reference population as background."
        )
    return n_rows


def _require_few_values(n_rows: int, n_players: int, n_outputs: int) -> None:
    if n_rows * n_players * n_outputs > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {n_players:,} features and {n_outputs:,} classes or contrasts "
            f"are over the limit of {MAX_VALUES:,} values. Explain fewer rows at a time."
        )


def _row_factors(
    subject: Subject, game: Any, reference: Any, n_players: int
) -> tuple[Floats, list[str]]:
    """The game's weights over each row's share of all, (rows, classes, contrasts); their names."""
    people, n_classes = subject.people, len(subject.classes.values)
    weights = weigh(game, people, subject.classes, reference)
    _require_few_values(people.n_rows, max(n_players, n_classes), len(weights.contrast_names))
    by_class = sparse.kron(weights.cells, sparse.eye_array(n_classes), format="csr")
    factors = (weights.contrasts @ weights.rates @ by_class).T.toarray()
    factors[:, ~weights.defined] = np.nan
    own = np.ones(people.n_rows) if people.weights is None else people.weights
    scale = own.sum() / np.where(own > 0, own, np.inf)
    shape = (people.n_rows, n_classes, -1)
    return factors.reshape(shape) * scale[:, None, None], list(weights.contrast_names)


def _guaranteed_draws(lineup: Lineup, max_error: float, confidence: float) -> int:
    require_number("max_error", max_error, 1e-6, 1)
    require_number("confidence", confidence, 0, 1)
    if lineup.method == "regression" or lineup.models[0].scorer.output == "margin":
        raise ValueError(
            "max_error rests on Maleki's bound, which needs each draw to lie in a known range. "
            "Pass method='sampling' and output='probability' or 'decision', or use tolerance."
        )
    # A step changes each model's output by between -1 and 1.
    return maleki_samples(max_error, confidence, 2 * len(lineup.models))


def _shown(subject: Subject, names: list[str]) -> Any:
    """Each row's value of each player; NaN for a player of several columns."""
    table = subject.table
    if isinstance(table.native, np.ndarray) and names == table.labels:
        return table.native.copy()
    position = {label: column for column, label in enumerate(table.labels)}
    blank = np.full(table.n_rows, np.nan)
    columns = [np.asarray(table.column(position[n])) if n in position else blank for n in names]
    is_numeric = all(column.dtype.kind in "biuf" for column in columns)
    return np.column_stack([c if is_numeric else _as_objects(c) for c in columns])


def _as_objects(column: Any) -> Any:
    """NumPy itself would turn times into integers."""
    return pd.Series(column).to_numpy(object)
