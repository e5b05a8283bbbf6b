"""Call a model on the chosen output scale, and check what comes back."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import listing, require_choice, require_number
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.models.model import Model
from fairness_shap_ext.models.scales import ROUNDING, Scores, to_margin

Output = Literal["probability", "decision", "margin"]
_PROBES = 64


@dataclass(frozen=True)
class Scorer:
    """One model on one scale: ``outputs = finish(scores(rows))``.

    Two classes share one column, the second's; more have a column each.
    """

    model: Model
    output: Output
    source: Output  # the predictor that is called
    threshold: float  # cuts the source's scores, where they become decisions
    drawn: bool = False  # decisions are drawn from the probabilities, and count as expected

    def scores(self, rows: Any) -> NDArray[np.floating]:
        """The source's answers, in the model's own precision."""
        n_rows = len(rows)
        answer = getattr(self.model, self.source)(rows)
        if self.source == "decision":
            return self._indicators(np.asarray(answer), n_rows)
        scores = _as_numbers(answer, n_rows)
        if self.source == "probability":
            _require_probabilities(scores)
        n_classes = max(scores.shape[1], 2)
        if self.model.classes is not None and len(self.model.classes) != n_classes:
            raise ValueError(
                f"The model returned {scores.shape[1]} scores a row for the classes "
                f"{listing(self.model.classes)}. Expected one score for each class."
            )
        if scores.shape[1] == 2:
            return scores[:, 1:] if self.source == "probability" else np.diff(scores)
        return scores

    def finish(self, scores: NDArray[np.floating]) -> Scores:
        if self.output == self.source or self.drawn:
            return scores.astype(np.float64, copy=False)
        if self.output == "margin":
            return to_margin(scores.astype(np.float64))
        if scores.shape[1] == 1:
            # Compared in the model's precision, as the user's own `p > threshold` is.
            return (scores > self.threshold).astype(np.float64)
        return np.asarray(np.eye(scores.shape[1])[scores.argmax(axis=1)])

    def probe(self, table: Table) -> int:
        """Check that a few rows get the same answers in other company; count the classes."""
        rows = np.linspace(0, table.n_rows - 1, min(table.n_rows, _PROBES)).astype(np.intp)
        again = np.arange(len(rows))[::-2]
        first, second = self.scores(table.take(rows)), self.scores(table.take(rows[again]))
        if not np.allclose(first[again], second, rtol=ROUNDING, atol=ROUNDING):
            raise ValueError(
                "The model gave different answers to the same rows, by up to "
                f"{np.abs(first[again] - second).max():.3g}. Each answer must depend on its own "
                "row alone: turn off dropout and sampling, and do not rescale by the batch."
            )
        return max(first.shape[1], 2)

    def rule(self, classes: list[Any]) -> str | None:
        """How decisions are made, in words."""
        if self.output != "decision":
            return None
        if self.drawn:
            return "the expectation of the model's random decisions"
        if self.source == "decision":
            return "the model's own predictions"
        if len(classes) > 2:
            return f"the class of highest {self.source}"
        score = f"P({classes[1]})" if self.source == "probability" else "margin"
        return f"{classes[1]} if {score} > {self.threshold:g}, else {classes[0]}"

    def _indicators(self, labels: NDArray[Any], n_rows: int) -> Scores:
        classes = list(self.model.classes or ())
        _require_shape(labels, n_rows, most_columns=1)
        codes, seen = pd.factorize(labels.ravel(), use_na_sentinel=False)
        if unknown := [label for label in seen.tolist() if label not in classes]:
            raise ValueError(
                f"The model returned the labels {listing(unknown)}; expected {listing(classes)}. "
                "List every label in adapt(model, classes=[...])."
            )
        positions = np.array([classes.index(label) for label in seen.tolist()])
        indicators: Scores = np.eye(len(classes))[positions[codes]]
        return indicators[:, 1:] if len(classes) == 2 else indicators


def choose_scorer(
    model: Model, output: Output | None, threshold: float | None, table: Table
) -> tuple[Scorer, int]:
    """Settle the scale and try the model on `table`. Returns the scorer and the class count."""
    if output is None:
        decides = threshold is not None or (model.decision and not model.probability)
        output = "decision" if decides else "probability" if model.probability else "margin"
    require_choice("output", output, ("probability", "decision", "margin"))
    if threshold is not None:
        require_number("threshold", threshold, 0, 1)
        if output != "decision":
            raise ValueError(
                f"threshold={threshold} makes decisions, but output={output!r}. Drop one of them."
            )
    preferences: dict[str, tuple[Output, ...]] = {
        "probability": ("probability",),
        "margin": ("margin", "probability"),
        "decision": ("decision", "probability", "margin"),
    }
    wanted = output if threshold is None else "probability"
    source = next((name for name in preferences[wanted] if getattr(model, name)), None)
    if source is None:
        asked = f"output={output!r}" if threshold is None else "threshold"
        raise ValueError(
            f"{asked} needs a {wanted}, and the model gives none. Use output='decision' with no "
            "threshold, or calibrate the model."
        )
    cut = 0.0 if source == "margin" else model.threshold if threshold is None else threshold
    drawn = model.randomized and wanted == "decision"
    scorer = Scorer(model, output, source, float(cut), drawn)
    n_classes = scorer.probe(table)
    if threshold is not None and n_classes > 2:
        raise ValueError(
            f"threshold applies to two classes, but the model has {n_classes}. "
            "Use output='decision', which takes the top class."
        )
    return scorer, n_classes


def _require_shape(answer: NDArray[Any], n_rows: int, most_columns: float = np.inf) -> None:
    fits = answer.ndim == 1 or (answer.ndim == 2 and 1 <= answer.shape[1] <= most_columns)
    if not fits or len(answer) != n_rows:
        raise ValueError(
            f"The model returned shape {answer.shape} for {n_rows:,} rows. Expected one value a "
            "row, or one score a row for each class of a single target."
        )


def _as_numbers(answer: Any, n_rows: int) -> NDArray[np.floating]:
    scores = np.asarray(answer)
    _require_shape(scores, n_rows)
    if scores.dtype not in (np.float32, np.float64):
        try:
            scores = scores.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"The model returned {listing(scores.ravel()[:3].tolist())}; expected numbers. "
                "For labels, pass adapt(model, returns='labels', classes=[...])."
            ) from error
    if not np.isfinite(scores).all():
        raise ValueError(
            "The model returned NaN or infinite scores. It must give a number for every row, "
            "and for every mix of a row with a background row."
        )
    return scores.reshape(n_rows, -1)


def _require_probabilities(scores: NDArray[np.floating]) -> None:
    low, high = scores.min(), scores.max()
    if low < -ROUNDING or high > 1 + ROUNDING:
        problem = f"values from {low:.3g} to {high:.3g}"
    elif scores.shape[1] > 1 and np.abs(scores @ np.ones(scores.shape[1]) - 1).max() > 1e-3:
        problem = "rows that do not sum to 1"
    else:
        return
    raise ValueError(
        f"The model returned {problem}; expected probabilities. Declare another scale with "
        "adapt(model, returns='logits'), 'margins' or 'labels'."
    )
