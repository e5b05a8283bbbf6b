"""Refuse repairs that would mislead, and say what to change."""

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.messages import listing, warn
from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.encoding import describe_features, encode
from fairness_shap_ext.mitigation.options import Options
from fairness_shap_ext.mitigation.training import Candidate
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.trees.boosting import bin_edges, cross_fit, to_bins

# Errors as a share of those of always guessing the commonest class.
_NEAR_PERFECT = 0.02
_SUSPECT = 0.25
_LITTLE_KEPT = 1 / 3


def require_honest_scores(scores: Floats, labels: Indices, pool: Table, seed: int) -> None:
    """Refuse a model that is as near perfect on these rows as any model could be."""
    error = np.mean(scores.argmax(axis=1) != labels)
    guessing = 1 - np.bincount(labels).max() / len(labels)
    if not guessing or error > _SUSPECT * guessing:
        return
    if error > _NEAR_PERFECT * guessing:
        honest = _honest_error(labels, pool, seed)
        # Where equal rows have different labels, even a model that memorised them errs.
        if error - _least_error(labels, pool) > 2 * _NEAR_PERFECT * guessing or error > honest / 2:
            if error < honest / 3:
                warn(
                    f"The fitted estimator gets {1 - error:.1%} of these rows right, where a small "
                    f"model that has not seen them gets {1 - honest:.1%}. If it was fitted on "
                    "them, the gap on new rows may exceed the bound: check it with frontier."
                )
            return
    raise ValueError(
        f"The fitted estimator gets {1 - error:.1%} of these rows right, so it seems to have "
        "memorised them, and a repair learnt here would not hold on new rows. Fit on rows that it "
        "has not seen, or pass it unfitted. If it really is that accurate, pass "
        "allow_memorized=True."
    )


def _least_error(labels: Indices, pool: Table) -> float:
    """That of a table which gives each distinct row its commonest label."""
    rows = pd.DataFrame({column: pool.keys(column) for column in range(pool.n_columns)})
    kinds = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    counts = pd.Series(labels).groupby([kinds, labels]).size()
    return float(1 - counts.groupby(level=0).max().sum() / len(labels))


def _honest_error(labels: Indices, pool: Table, seed: int) -> float:
    every = range(pool.n_columns)
    columns = list(encode(describe_features(pool, every), pool, every))
    bins = to_bins(columns, [*map(bin_edges, columns)])
    models, folds = cross_fit(bins, labels, labels.max() + 1, np.ones(len(labels)), seed)
    guesses = [
        model.probabilities(bins.take(rows, axis=1))
        for model, rows in zip(models, folds, strict=True)
    ]
    return float(np.mean(np.hstack(guesses).argmax(axis=0) != labels[np.concatenate(folds)]))


def require_acceptable(candidate: Candidate, goal: Goal, options: Options) -> None:
    promised = options.strength is None
    if not candidate.collapsed and (candidate.miss <= 0 or not promised):
        if promised and candidate.kept < _LITTLE_KEPT:
            warn(
                f"To meet {goal.bound}, the repair kept only {candidate.kept:.0%} of the model's "
                "advantage over giving everyone the same decision. See looser bounds with frontier."
            )
        if promised and (small := goal.small_groups()):
            warn(
                f"{options.bound} holds on these rows, but says little of new ones for "
                f"{listing(small)}. Merge small groups, or pass more rows."
            )
        elif promised and candidate.overfitted_gap is not None:
            warn(
                f"{options.bound} holds on these rows partly by their noise: cross-fitting shows a "
                f"gap of {candidate.overfitted_gap:.3f}. Pass more rows, or add 'group' to inputs."
            )
        return
    rates = goal.rates
    reached = f"a gap of {rates.gap(candidate.outputs):.4f}"
    if goal.bound.ratio < 1:
        reached += f" and a ratio of {rates.ratio(candidate.outputs):.3f}"
    asked = str(goal.bound) if promised else f"strength={options.strength:g}"
    if candidate.collapsed:
        fault = "gave" if candidate.kept >= 0 else "did worse than giving"
        outcome = (
            f"For {asked}, the repair {fault} nearly everyone the same decision, with {reached}."
        )
    else:
        outcome = f"No repair met {asked}: the closest had {reached}."
    if options.confidence is not None:
        outcome += (
            f" confidence={options.confidence:g} adds up to "
            f"{goal.margins(candidate.outputs).max():.4f} for sampling error."
        )
    changes = ["a looser bound" if promised else "a lower strength"]
    changes += [
        f"adding {name!r} to inputs"
        for name in ("score", "features", "group")
        if name not in options.inputs and options.solver != "quantile"
    ]
    changes += ["solver='direct'"] * (options.solver != "direct")
    changes += ["keep_rate=False"] * options.keep_rate
    changes += ["a lower confidence, or more rows"] * (options.confidence is not None)
    if small := goal.small_groups():
        changes.append(f"merging the small groups {listing(small)}")
    raise ValueError(f"{outcome} Try {'; or '.join(changes)}.")
