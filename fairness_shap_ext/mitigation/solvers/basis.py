"""The few functions of a row that the best correction is a sum of.

Under linear constraints on cell means, the best classifier shifts its score by a weighted sum of
``P(cell | x)``. Here that is ``P(y | x) P(control | x) P(group | x, y)``.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.encoding import Inputs
from fairness_shap_ext.mitigation.rule import probabilities, to_logits
from fairness_shap_ext.mitigation.solvers.terms import Term, choose_terms, term_values
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.trees.boosting import (
    Bins,
    Boosted,
    averaged,
    bin_edges,
    cross_fit,
    to_bins,
)

MAX_PARAMETERS = 1_000
_MAX_TERMS = 16
_MAX_LABELS = 63  # a label is given to the group model as a bin


@dataclass(frozen=True)
class Basis:
    reads_score: bool
    calibration: tuple[float, float]  # the base logits' slope and intercept
    by_label: bool  # whether the game's cells depend on the label
    edges: list[Floats]  # of the logits if they are read, then of the features
    group: Boosted | None  # None where the group is read, or `terms` stand in for it
    control: Boosted | None
    label: Boosted | None  # stands in for the score, or orders the rows that it ties
    terms: list[Term] = field(default_factory=list)

    def columns(self, inputs: Inputs, bins: Bins | None = None) -> Floats:
        """(columns, rows). Any that come from `label` alone are last."""
        bins = self.bins(inputs) if bins is None else bins
        n_rows, n_classes = len(inputs.logits), inputs.logits.shape[1] + 1
        labels = None if self.label is None else self.label.probabilities(bins)
        if inputs.groups is not None:
            parts = [inputs.groups.T]
        elif self.group is None:
            parts = [np.vstack([np.ones(n_rows), term_values(self.terms, bins, self.edges)])]
        else:
            given = range(n_classes if self.by_label else 1)
            parts = [self.group.probabilities(_beside(bins, np.full(n_rows, y))) for y in given]
        if self.by_label:
            slope, intercept = self.calibration
            scored = (
                probabilities(slope * inputs.logits + intercept).T if self.reads_score else None
            )
            chances = scored if labels is None else labels
            assert chances is not None
            given_each = parts * (n_classes // len(parts))
            parts = parts + [p * q for p, q in zip(chances, given_each, strict=True)]
        columns = np.vstack(parts)
        if self.control is not None:
            columns = (self.control.probabilities(bins)[:, None] * columns).reshape(-1, n_rows)
        return columns if labels is None else np.vstack([columns, to_logits(_scores(labels)).T])

    def bins(self, inputs: Inputs) -> Bins:
        if not self.edges:
            return np.zeros((1, len(inputs.logits)), np.uint8)
        return to_bins(_readable(inputs, self.reads_score), self.edges)


def fit_basis(
    training: Training, *, orders_ties: bool, plain: bool
) -> tuple[Basis, Floats, Floats]:
    """The basis, its columns on the fitting rows, and the same from models that never saw them.

    A `plain` one has a few terms in place of the model of the group.
    """
    inputs, by_label = training.inputs, _depends_on_label(training)
    most_columns = _most_columns(training, by_label)
    targets: dict[str, Indices] = {}
    if inputs.groups is None and not plain:
        targets["group"] = training.groups.codes
    if training.controls is not None and training.controls.max() > 0:
        targets["control"] = training.controls
    if orders_ties or (by_label and not training.reads_score):
        targets["label"] = training.labels

    edges = [*map(bin_edges, _readable(inputs, training.reads_score))] if targets or plain else []
    calibration = (training.steepness, training.centre * (1 - training.steepness))
    basis = Basis(training.reads_score, calibration, by_label, edges, None, None, None)
    bins = basis.bins(inputs)
    if plain:
        terms = choose_terms(training, bins, edges, min(_MAX_TERMS, most_columns - 1))
        basis = replace(basis, terms=terms)
    models: dict[str, list[Boosted]] = {}
    folds: list[Indices] = []
    for name, target in targets.items():
        given, chances = bins, None
        n_classes = training.n_logits + 1 if name == "label" else target.max() + 1
        if name == "group":
            given, chances = _beside(bins, training.labels * by_label), training.groups.membership
            n_classes = len(training.groups.values)
        models[name], folds = cross_fit(
            given, target, n_classes, training.weights, training.seed, chances
        )

    def with_models(chosen: dict[str, Boosted]) -> Basis:
        group, control, label = map(chosen.get, ("group", "control", "label"))
        return replace(basis, group=group, control=control, label=label)

    whole = with_models({name: averaged(by_fold) for name, by_fold in models.items()})
    seen = whole.columns(inputs, bins)
    unseen = np.empty_like(seen) if folds else seen
    for fold, rows in enumerate(folds):
        blind = with_models({name: by_fold[fold] for name, by_fold in models.items()})
        part = replace(inputs, features=inputs.features[:0]).of(rows)  # the bins stand for them
        unseen[:, rows] = blind.columns(part, bins.take(rows, axis=1))
    return whole, seen, unseen


def _readable(inputs: Inputs, reads_score: bool) -> list[Floats]:
    return [*(inputs.logits.T if reads_score else ()), *inputs.features]


def _beside(bins: Bins, labels: Indices) -> Bins:
    return np.vstack([bins, np.minimum(labels, _MAX_LABELS - 1).astype(np.uint8)])


def _scores(by_class: Floats) -> Floats:
    return by_class[1:].T if len(by_class) == 2 else by_class.T


def _depends_on_label(training: Training) -> bool:
    """Whether two rows of the same group and control can lie in different cells."""
    groups = training.groups
    counted, controls = training.counted()
    rows, group, _ = groups.members(counted)
    n_sites = np.count_nonzero(np.bincount(controls[rows] * len(groups.values) + group))
    cells = training.rates.game.cells
    return bool(cells.nnz < len(rows) or cells.shape[0] > n_sites)


def _most_columns(training: Training, by_label: bool) -> int:
    """That may stand for the group. Refuses a game that leaves fewer than one for each group."""
    n_controls = 1 if training.controls is None else training.controls.max() + 1
    n_classes = training.n_logits + 1
    for_each = n_controls * training.n_logits * (2 * n_classes if by_label else 1)
    count = for_each * len(training.groups.values)
    if count > MAX_PARAMETERS:
        raise ValueError(
            f"The direct solver would need {count:,} parameters for these groups, classes and "
            f"controls; the limit is {MAX_PARAMETERS:,}. Merge some of them."
        )
    return int(MAX_PARAMETERS // for_each)
