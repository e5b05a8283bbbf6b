"""Random models in each form that has an engine of its own, with plain twins to score them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fairness_shap_ext.models import LinearScores, Model, TreeEnsemble

LEVELS = 4


def random_rows(rng, n_rows, n_columns, *, missing=False):
    X = rng.integers(LEVELS, size=(n_rows, n_columns)).astype(float)
    return np.where(rng.random(X.shape) < 0.1 * missing, np.nan, X)


@dataclass
class Form:
    model: Model
    margins: object  # rows -> (rows, classes)

    def outputs(self, output):
        def on_scale(rows):
            margins = self.margins(rows)
            if output == "decision":
                return np.eye(margins.shape[1])[margins.argmax(axis=1)]
            halved = margins / 2 if margins.shape[1] == 2 else margins
            return margins if output == "margin" else softmax(halved, axis=1)

        return on_scale


def _form(scores, **parsed):
    def margins(rows):
        raw = scores(np.asarray(rows))
        return np.hstack([-raw, raw]) if raw.shape[1] == 1 else raw

    form = Form(None, margins)
    form.model = Model(probability=form.outputs("probability"), margin=scores, **parsed)
    return form


def _n_scores(n_classes):
    return 1 if n_classes == 2 else n_classes


def function(rng, columns, n_columns, n_classes=2):
    """A small network that reads only `columns`."""
    hidden, last = rng.normal(size=(len(columns), 5)), rng.normal(size=(5, _n_scores(n_classes)))
    return _form(lambda rows: np.tanh((np.nan_to_num(rows[:, columns]) - 1.5) @ hidden) @ last)


def linear(rng, columns, n_columns, n_classes=2):
    coefficients = np.zeros((n_columns, _n_scores(n_classes)))
    coefficients[columns] = rng.normal(size=coefficients[columns].shape)
    intercept = 0.1 - 1.5 * coefficients.sum(axis=0)
    parsed = LinearScores(coefficients, intercept, np.nan_to_num)
    return _form(lambda rows: np.nan_to_num(rows) @ coefficients + intercept, linear=lambda: parsed)


def trees(rng, columns, n_columns, n_classes=2, *, depth=4, n_trees=6, vector_leaves=False):
    """Trees with numeric and categorical splits, which may repeat a column along a path."""
    n_scores = _n_scores(n_classes)
    left, right, categories = [], [], {}

    def grow(levels):
        node = len(left)
        left.append(-1), right.append(-1)
        if levels and rng.random() < 1 - 0.3 / levels:
            right[node] = grow(levels - 1)  # right first: no numbering may be assumed
            left[node] = grow(levels - 1)
        return node

    roots = np.array([grow(depth) for _ in range(n_trees)])
    left, right = np.array(left), np.array(right)
    feature = rng.choice(columns, len(left))
    for node in np.flatnonzero((feature == columns[0]) & (left >= 0)):
        categories[int(node)] = np.flatnonzero(rng.random(LEVELS) < 0.5)
    ensemble = TreeEnsemble(
        roots=roots,
        outputs=None if vector_leaves else rng.permutation(n_trees) % n_scores,
        left=left,
        right=right,
        feature=feature,
        threshold=rng.integers(2 * LEVELS - 2, size=len(left)) / 2,  # half of them on a value
        missing_left=rng.random(len(left)) < 0.5,
        value=rng.normal(size=(len(left), n_scores) if vector_leaves else len(left)),
        intercept=rng.normal(size=n_scores) / 5,
        link="logistic",
        encode=np.asarray,
        categories_right=categories,
    )
    return _form(lambda rows: _descend(ensemble, rows), trees=lambda: ensemble)


def wide_trees(rng, columns, n_columns, n_classes=2):
    """Over 64 leaves a tree, so that masks span several words."""
    return trees(rng, columns, n_columns, n_classes, depth=9, n_trees=3, vector_leaves=True)


def deep_trees(rng, columns, n_columns, n_classes=2):
    """Too many leaves for masks."""
    return trees(rng, columns, n_columns, n_classes, depth=13, n_trees=3, vector_leaves=True)


def _descend(ensemble, rows):
    in_right = np.zeros((len(ensemble.left), LEVELS), bool)
    for node, codes in ensemble.categories_right.items():
        in_right[node, codes] = True
    categorical = np.isin(np.arange(len(in_right)), list(ensemble.categories_right))
    scores = np.tile(ensemble.intercept, (len(rows), 1))
    for tree, root in enumerate(ensemble.roots):
        node = np.full(len(rows), root)
        while (inner := ensemble.left[node] >= 0).any():
            value = rows[np.arange(len(rows)), ensemble.feature[node]]
            by_code = ~in_right[node, np.nan_to_num(value).astype(int)]
            left = np.where(categorical[node], by_code, value <= ensemble.threshold[node])
            left = np.where(np.isnan(value), ensemble.missing_left[node], left)
            node = np.where(inner, np.where(left, ensemble.left[node], ensemble.right[node]), node)
        read = slice(None) if ensemble.outputs is None else ensemble.outputs[tree]
        scores[:, read] += ensemble.value[node]
    return scores


ALL = [function, linear, trees, wide_trees, deep_trees]
