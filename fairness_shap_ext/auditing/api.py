"""`audit`: measure the disparity, explain it, and look for alternatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairness_shap_ext.auditing import provenance
from fairness_shap_ext.auditing.decisions import Decisions, from_scores
from fairness_shap_ext.auditing.disparity import measure_disparity, named_references
from fairness_shap_ext.auditing.findings import Scope
from fairness_shap_ext.auditing.gaps import GameRows, measure_game, selection_gap
from fairness_shap_ext.auditing.groupings import read_groupings
from fairness_shap_ext.auditing.result import Audit
from fairness_shap_ext.auditing.steps import Case, Investigation
from fairness_shap_ext.conversions.from_fairlearn import as_game
from fairness_shap_ext.explanation.subject import Subject, read_subject
from fairness_shap_ext.games import weigh
from fairness_shap_ext.inputs.messages import require_number
from fairness_shap_ext.inputs.people import read_people
from fairness_shap_ext.inputs.players import FeatureGroups
from fairness_shap_ext.inputs.table import as_table

_STEPS = ("drivers", "refit", "alternatives")
_NO_MODEL = "It needs the model, and only its outputs were given."


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any,
    scores: Any = None,
    game: Any = "demographic_parity",
    control_features: Any = None,
    threshold: float | None = None,
    positive_label: Any = None,
    reference: Any = None,
    sample_weight: Any = None,
    feature_groups: FeatureGroups = None,
    feature_names: Sequence[str] | None = None,
    bound: float = 0.02,
    min_share: float = 0.02,
    min_count: int = 5,
    confidence: float = 0.95,
    refit: bool = True,
    alternatives: bool = True,
    tolerance: float | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Audit:
    """Measure the disparity in a model's decisions, what drives it, and what a repair would do.

    Parameters
    ----------
    model : object, callable or None
        As `explain` takes it. With None, pass `scores`; only disparity is then measured.
    X, y
        Rows that the model was not fitted on, and their true labels. Without `y` there are no
        error rates and no alternatives.
    sensitive_features : name, list of names, array, Series, frame or SoftGroups
        Several columns mean each column's groups, and their intersections.
    scores : name or array-like, optional
        In place of a model: decisions, probabilities, or any score with a `threshold`.
    game, control_features, positive_label, sample_weight, feature_groups, feature_names
        As in `explain`. Text labels require `positive_label`, the favourable outcome.
    threshold : float, optional
        The deployed cut-off: the second class is chosen above it. Default: the model's own.
    reference : optional
        The group that the others are compared with. Default: that with the highest selection
        rate, among those that are not small.
    bound : float
        The gap that the chosen alternative aims for.
    min_share : float
        Groups with less than this share of the rows of known group, by weight, are marked as small.
    min_count : int
        Figures that would describe fewer rows than this are withheld.
    confidence : float
        The level of the intervals.
    refit, alternatives : bool
        Whether to refit without the top driver, and whether to look for repairs.
    tolerance : float, optional
        The Monte Carlo error of the Shapley values. Default: 0.001, and more with many groups.
    random_state, n_jobs, progress
        As in `explain`. The seed also chooses the held-out rows.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"sex": [*"FM"] * 50, "hired": [0, 1, 0, 0, 0, 1, 1, 1, 1, 1] * 10})
    >>> found = audit(None, X, sensitive_features="sex", scores="hired")
    >>> round(found.largest_gap, 2)
    0.4
    """
    chosen_game = as_game(game)
    if not chosen_game.compares_groups:
        raise ValueError(
            f"game={chosen_game.name!r} compares no groups. Pass a fairness game, such as "
            "'demographic_parity'."
        )
    require_number("bound", bound, 0, 0.999)
    require_number("min_share", min_share, 0, 1)
    require_number("min_count", min_count, 1, whole=True)
    require_number("confidence", confidence, 0.5, 0.9999)
    seed = int(np.random.default_rng().integers(2**31)) if random_state is None else random_state
    require_number("random_state", seed, 0, 2**32 - 2, whole=True)
    described = {
        "X": X,
        "y": y,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
        "positive_label": positive_label,
        "feature_names": feature_names,
    }
    subject, decisions = _read(model, scores, threshold, described)
    people, classes = decisions.people, decisions.classes
    scope = Scope(
        n_rows=people.n_rows,
        outcome=_outcome(y, decisions),
        favourable=str(classes.values[classes.positive]),
        decision_rule=decisions.rule,
        score=decisions.score_kind,
        game=chosen_game.name,
        weighted=people.weights is not None,
        soft_groups=decisions.groups.membership is not None,
        confidence=float(confidence),
        min_share=float(min_share),
        min_count=int(min_count),
    )
    groupings = read_groupings(sensitive_features, decisions, scope)
    finest = groupings[-1]
    disparities = [
        measure_disparity(decisions, grouping, named)
        for grouping, named in zip(groupings, named_references(reference, groupings), strict=True)
    ]
    compared_with = finest.levels.values[finest.names.index(str(disparities[-1].reference))]
    rows = GameRows.of(weigh(chosen_game, people, classes, compared_with), len(classes.values))
    game_gap, game_rates = measure_game(rows, decisions.decided, finest)

    if subject is None:
        found = Investigation(skipped=dict.fromkeys(_STEPS, _NO_MODEL))
    else:
        from fairness_shap_ext.auditing.investigation import investigate

        case = Case(model, subject, decisions, groupings, chosen_game, rows, threshold, int(seed))
        options = described | {
            "reference": compared_with,
            "feature_groups": feature_groups,
            "confidence": confidence,
            "tolerance": tolerance,
            "random_state": seed,
            "n_jobs": n_jobs,
            "progress": progress,
        }
        found = investigate(case, options, refit=refit, alternatives=alternatives, bound=bound)
    if uncontrolled := rows.game.n_unknown - finest.n_unknown:
        found.notes.append(f"Rows that lack a control, and so are in no stratum: {uncontrolled:,}.")

    settings = {
        "game": chosen_game.name,
        "sensitive_features": decisions.groups.title or "given as values",
        "control_features": people.controls and (people.controls.title or "given as values"),
        "sample_weight": _source(sample_weight),
        "scores": _source(scores),
        "threshold": threshold,
        "positive_label": scope.favourable,
        "reference": reference,
        "feature_groups": feature_groups,
        "bound": bound,
        "min_share": min_share,
        "min_count": min_count,
        "confidence": confidence,
        "refit": refit,
        "alternatives": alternatives,
        "tolerance": tolerance,
    }
    given = {name: str(value) for name, value in settings.items() if value is not None}
    return Audit(
        scope=scope,
        disparities=disparities,
        selection_gap=selection_gap(decisions, finest),
        game_gap=game_gap,
        game_rates=game_rates,
        drivers=found.drivers,
        refit=found.refit,
        alternatives=found.alternatives,
        skipped=found.skipped,
        notes=found.notes,
        provenance=provenance.record(model, subject, decisions, int(seed), given),
        _reasons=found.reasons,
    )


def _read(
    model: Any, scores: Any, threshold: float | None, described: dict[str, Any]
) -> tuple[Subject | None, Decisions]:
    if (model is None) == (scores is None):
        found = (
            "Neither a model nor scores was" if model is None else "Both a model and scores were"
        )
        raise ValueError(f"{found} given. Pass a model, or model=None with scores.")
    if described["sensitive_features"] is None:
        raise ValueError(
            "An audit compares groups. Pass sensitive_features: a column name of X, or one group "
            "for each row."
        )
    if model is not None:
        # Scores alone need neither scikit-learn nor Numba, which are slow to import.
        from fairness_shap_ext.auditing.model_decisions import from_model

        subject = read_subject([model], output="decision", threshold=threshold, **described)
        return subject, from_model(subject)
    table = as_table(described["X"], "X", described["feature_names"])
    names = ("y", "sensitive_features", "control_features", "sample_weight")
    people = read_people(table, *(described[name] for name in names))
    return None, from_scores(table, people, scores, threshold, described["positive_label"])


def _outcome(y: Any, decisions: Decisions) -> str | None:
    labels = decisions.people.labels
    if labels is not None and labels.columns:
        return decisions.table.labels[labels.columns[0]]
    name = getattr(y, "name", None)
    return name if name and isinstance(name, str) else None


def _source(given: Any) -> str | None:
    return given if given is None or isinstance(given, str) else "given as values"
