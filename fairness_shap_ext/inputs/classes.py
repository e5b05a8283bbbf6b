"""Name a model's classes, and match the labels to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.people import Levels, find
from fairness_shap_ext.inputs.table import Indices

_ORIENTING_ROWS = 2_000


@dataclass(frozen=True)
class Classes:
    values: list[Any]  # in the order of the model's output columns
    of_row: Indices | None  # (rows,) each label's position in `values`
    positive: int
    positive_is_a_guess: bool  # text labels have no natural order

    def require_positive(self, purpose: str) -> int:
        """The positive class, where choosing the wrong one would change more than a sign."""
        if self.positive_is_a_guess:
            raise ValueError(
                f"{purpose} depends on which label is favourable, and the labels are text: "
                f"{listing(self.values)}. Name it with positive_label."
            )
        return self.positive

    def reading(self, output: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each class's output is ``matrix @ scores + offset``.

        Two classes share one score s: the first class has 1 - s, or -s on the margin.
        """
        if len(self.values) == 2:
            return np.array([[-1.0], [1.0]]), np.array([float(output != "margin"), 0.0])
        return np.eye(len(self.values)), np.zeros(len(self.values))

    def require_scored_last(self, score_of: Callable[[Indices], Any]) -> None:
        """Refuse a model without classes of its own whose one score is plainly the first's."""
        if self.of_row is None or len(self.values) > 2:
            return
        rows = np.arange(0, len(self.of_row), len(self.of_row) // _ORIENTING_ROWS + 1)
        score, second = score_of(rows), self.of_row[rows]
        covariance = np.mean((score - score.mean()) * (second - second.mean()))
        if covariance * np.sqrt(len(rows)) < -3 * score.std() * second.std():
            first, last = self.values
            raise ValueError(
                f"The model's score is read as that of {last!r}, which sorts last, but it is "
                f"higher for rows labelled {first!r}. Name the classes, with the one that it "
                f"scores last: adapt(model, classes=[{last!r}, {first!r}])."
            )


def read_classes(
    known: Sequence[Any] | None, n_classes: int, labels: Levels | None, positive_label: Any
) -> Classes:
    """Take the classes from the model where it has them, and otherwise from the labels."""
    values = list(known) if known is not None else _infer(n_classes, labels)
    of_row = None
    if labels is not None:
        positions = [find(v, values, "y's label", "model's classes") for v in labels.values]
        of_row = np.array(positions, np.intp)[labels.codes]
    if positive_label is None:
        return Classes(values, of_row, n_classes - 1, isinstance(values[-1], str))
    kind = "model's classes (name a function's with y, or with adapt(model, classes=...))"
    return Classes(values, of_row, find(positive_label, values, "positive_label", kind), False)


def _infer(n_classes: int, labels: Levels | None) -> list[Any]:
    if labels is not None and len(labels.values) == n_classes:
        return labels.values
    if labels is None or set(labels.values) <= set(range(n_classes)):
        return list(range(n_classes))
    raise ValueError(
        f"y has {len(labels.values):,} distinct labels ({listing(labels.values)}) but the model "
        f"scores {n_classes} classes. Name the classes in the order of its outputs with "
        "adapt(model, classes=[...])."
    )
