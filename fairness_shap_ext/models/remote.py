"""A model behind a network call, where each evaluation costs time or money."""

import math
import threading
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import require_number
from fairness_shap_ext.inputs.table import Indices, Table, as_table
from fairness_shap_ext.models.remote_answers import Answers
from fairness_shap_ext.models.remote_keys import digest, row_keys
from fairness_shap_ext.models.scales import ROUNDING

_VERIFIED_ROWS = 32


class BudgetError(RuntimeError):
    """A call needs more new rows than the budget has left. None of them was sent."""


class RemoteModel:
    """Wrap a function that calls a served model, so that no row is paid for twice.

    It is taken wherever a model is; `adapt` declares outputs that are not probabilities. Each
    batch is kept as soon as it is answered, so after an error or Ctrl-C the same call resumes.

    Repeated rows are answered from memory, which also satisfies the library's check that a model
    is deterministic. `verify` makes that check against the service itself.

    Parameters
    ----------
    function : callable
        Takes rows, in the type of ``X``, and returns one answer for each.
    batch_size : int
        The most rows in one call of `function`.
    budget : int, optional
        The most rows that this object will ever send, failed batches included. It may be raised
        later. A call that would pass it raises `RemoteModel.BudgetError` and sends nothing.
    cache : path, optional
        A file that keeps the answers for other processes. It holds digests of rows, not rows.
    version : str, optional
        Names the served model, and is required with `cache`. Answers that were stored under
        another version are not used.

    Attributes
    ----------
    n_sent, n_calls : int
        The rows that were passed to `function`, and its calls.

    Examples
    --------
    >>> model = RemoteModel(lambda rows: rows[:, 0] / 10, batch_size=2, budget=100)
    >>> model(np.array([[1], [2], [1], [3]]))
    array([0.1, 0.2, 0.1, 0.3])
    >>> model.n_sent, model.n_calls, model.remaining
    (3, 2, 97)
    """

    BudgetError = BudgetError

    def __init__(
        self,
        function: Callable[[Any], Any],
        *,
        batch_size: int = 1_000,
        budget: int | None = None,
        cache: str | PathLike[str] | None = None,
        version: str | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"function is a {type(function).__name__}. Pass a function that sends rows to "
                "the service and returns its answers."
            )
        if not isinstance(version, str | None):
            raise TypeError(f"version is a {type(version).__name__}. Pass text, such as 'risk-3'.")
        if cache is not None and not version:
            raise ValueError(
                "cache needs a version, or another model's answers could pass for this one's. "
                "Pass one, such as version='risk-3', and change it whenever the model changes."
            )
        self.function = function
        self.batch_size = batch_size
        self.budget = budget
        self.n_sent = self.n_calls = 0
        self._require_limits()
        self._salt = (version or "").encode()
        path = None if cache is None else Path(cache).expanduser().resolve()
        self._answers = Answers(path, digest(b"model " + self._salt))
        self._lock = threading.RLock()

    @property
    def remaining(self) -> float:
        """The rows that may still be sent; infinite without a budget."""
        return math.inf if self.budget is None else max(self.budget - self.n_sent, 0)

    def __call__(self, rows: Any) -> NDArray[Any]:
        """The answer for each row, sending only those that have none yet."""
        table = as_table(rows, "rows")
        keys = row_keys(table, self._salt)
        with self._lock:
            self._answers.save()
            lacking = self._answers.lacking(keys)
            self._require_room(len(lacking))
            new_keys, positions = list(lacking), np.fromiter(lacking.values(), np.intp)
            for start in range(0, len(positions), self.batch_size):
                batch = slice(start, start + self.batch_size)
                self._answers.add(new_keys[batch], self._send(table, positions[batch]))
            return self._answers.of(keys)

    def verify(self, X: Any) -> None:
        """Send up to 32 rows of `X` again, in other company, and require the answers on record.

        This finds a service that is random, that scales by the batch, or that has changed since
        its answers were stored. It spends at most 96 rows of the budget.
        """
        table = as_table(X)
        spread = np.linspace(0, table.n_rows - 1, min(table.n_rows, 2 * _VERIFIED_ROWS))
        rows = spread.astype(np.intp)
        recorded, again = self(table.take(rows))[::-2], rows[::-2]
        with self._lock:
            self._require_room(len(again))
            batches = np.array_split(again, math.ceil(len(again) / self.batch_size))
            fresh = np.concatenate([self._send(table, batch) for batch in batches])
        if fresh.shape == recorded.shape and fresh.dtype.kind == recorded.dtype.kind == "f":
            agree = np.allclose(fresh, recorded, rtol=ROUNDING, atol=ROUNDING)
        else:
            agree = np.array_equal(fresh, recorded)
        if not agree:
            raise ValueError(
                "The service gave different answers to the same rows. If its model has changed, "
                "make a RemoteModel with a new version. Otherwise turn off dropout and sampling, "
                "and do not rescale by the batch."
            )

    def _require_limits(self) -> None:
        require_number("batch_size", self.batch_size, 1, whole=True)
        if self.budget is not None:
            require_number("budget", self.budget, 0, whole=True)

    def _require_room(self, n_rows: int) -> None:
        self._require_limits()
        if n_rows > self.remaining:
            raise BudgetError(
                f"The next step needs {n_rows:,} new rows, but only {self.remaining:,} are left "
                f"of budget={self.budget:,}. Every answer so far is kept: raise this "
                "RemoteModel's .budget and repeat the call, or ask for less with a larger "
                "tolerance or a smaller max_evals."
            )

    def _send(self, table: Table, rows: Indices) -> NDArray[Any]:
        batch = table.take(rows)
        # Counted first: a request that fails may have been served, and billed.
        self.n_sent += len(rows)
        self.n_calls += 1
        try:
            return _checked(self.function(batch), len(rows))
        except BaseException as error:
            error.add_note(
                f"The RemoteModel has kept {len(self._answers):,} answers. Repeat the call with "
                "the same object to go on from there."
            )
            raise

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"RemoteModel({name}, batch_size={self.batch_size}, budget={self.budget})"

    def __deepcopy__(self, _memo: Any) -> Self:
        """Itself, so that scikit-learn's `clone` does not multiply the budget."""
        return self

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


def _checked(answer: Any, n_rows: int) -> NDArray[Any]:
    """What is kept is never asked for again, so a garbled reply must not be."""
    values = np.asarray(answer)
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise ValueError(
            f"The function returned a {type(answer).__name__} of shape {values.shape} for "
            f"{n_rows:,} rows. Expected one value a row, or one score a row for each class."
        )
    if values.dtype == object:
        cells = values.ravel().tolist()
        is_text = all(isinstance(cell, str) for cell in cells)
        if is_text or not any(isinstance(cell, str) for cell in cells):
            values = np.array(values.tolist())
    kind = values.dtype.kind
    if kind not in "biufUS" or (kind == "f" and not np.isfinite(values).all()):
        raise ValueError(
            "The function returned missing or infinite values, or something other than numbers "
            "or text labels. It must answer every row, and raise an error when the service fails."
        )
    return values
