"""What an audit found: the content of ``report.json``. Rates are shares, from 0 to 1.

A figure is None where it is undefined, or would describe fewer than `min_count` rows.
"""

from dataclasses import dataclass, field
from typing import Literal

from fairness_shap_ext.explanation.result import FairnessExplanation


@dataclass(frozen=True)
class Estimate:
    """A figure and its confidence interval."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Scope:
    """What was audited, in the words of the report."""

    n_rows: int
    outcome: str | None  # the name of the labels' column
    favourable: str
    decision_rule: str  # when a person gets the favourable outcome
    score: Literal["probability", "score"] | None  # what stands behind the decisions
    game: str
    weighted: bool
    soft_groups: bool
    confidence: float
    min_share: float
    min_count: int


@dataclass(frozen=True)
class Errors:
    """A group's decisions against its true labels. "Positive" means favourable."""

    base_rate: Estimate | None
    accuracy: Estimate | None
    true_positive_rate: Estimate | None
    false_positive_rate: Estimate | None
    precision: Estimate | None


@dataclass(frozen=True)
class Group:
    """One group's decisions, and how they compare with the reference group's."""

    name: str
    count: float  # rows, before sample weights; their expected number for soft groups
    share: float  # of the rows of known group, by weight
    small: bool
    selected: float | None = None  # rows with the favourable decision, counted as `count` is
    selection_rate: Estimate | None = None
    difference: Estimate | None = None
    impact_ratio: Estimate | None = None
    p_value: float | None = None
    mean_score: float | None = None
    standardized_mean_difference: float | None = None
    errors: Errors | None = None


@dataclass(frozen=True)
class Disparity:
    """The groups of one sensitive column, or the intersections of several."""

    title: str
    groups: list[Group]
    reference: str | None
    reference_is_named: bool
    n_unknown: int
    test: Literal["fisher", "chi-squared"]  # behind each group's p-value
    p_value: float | None  # chi-squared, that all groups that are not small share one rate


@dataclass(frozen=True)
class Gap:
    """The widest difference between two groups. Its interval allows for the search."""

    size: Estimate
    stratum: str
    higher: str
    lower: str
    higher_rate: float
    lower_rate: float


@dataclass(frozen=True)
class StratumRate:
    """One of the rates of decisions that the game compares."""

    stratum: str
    group: str
    count: float
    rate: Estimate | None


@dataclass(frozen=True)
class Drivers:
    """Shapley values of the gaps against the reference group, and of accuracy."""

    decisions: FairnessExplanation
    probabilities: FairnessExplanation | None
    accuracy: FairnessExplanation | None
    contrast: int  # the one that the report follows
    top_feature: str | None  # None where nothing widens that gap

    @property
    def explanations(self) -> list[FairnessExplanation]:
        return [e for e in (self.decisions, self.probabilities, self.accuracy) if e is not None]


@dataclass(frozen=True)
class Change:
    """One figure under two models, on the same held-out rows."""

    before: float
    after: float
    difference: Estimate


@dataclass(frozen=True)
class Refit:
    """Two copies of the model fitted on the same rows, with and without the top driver."""

    feature: str
    contrast: str
    n_fitted: int
    n_held_out: int
    gap: Change
    accuracy: Change


@dataclass(frozen=True)
class Point:
    """One repair on the frontier, measured on held-out rows."""

    bound: float | None  # None for the model as it is
    gap: Estimate
    accuracy: Estimate
    selection_rate: float


@dataclass(frozen=True)
class Shift:
    """How the chosen repair changes one group's decisions, on held-out rows."""

    title: str
    group: str
    count: float
    gain: float | None = None  # rows that get the favourable decision only after the repair
    lose: float | None = None
    selection_rate: Change | None = None


@dataclass(frozen=True)
class Alternatives:
    """The frontier of repairs that never see the group, and one chosen point on it."""

    n_fitted: int
    n_held_out: int
    bound: float  # as asked
    unbounded: list[str]  # groups too small to be held to it
    original: Point
    frontier: list[Point]
    chosen: Point
    accuracy: Change
    shifts: list[Shift]


@dataclass(frozen=True)
class Provenance:
    """What reproduces the audit."""

    model: str | None
    model_hash: str | None
    model_hash_of: str | None
    data_hash: str
    decisions_hash: str
    seed: int
    options: dict[str, str]
    versions: dict[str, str]
    command: str | None = None  # where the command line made the audit
    files: dict[str, str] = field(default_factory=dict)  # that it read, each with its SHA-256


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    scope: Scope
    disparities: list[Disparity]  # the last holds the finest groups, which the rest is about
    selection_gap: Gap  # in favourable decisions, between groups that are not small
    game_gap: Gap | None  # in the game's rates of decisions, between any groups
    game_rates: list[StratumRate]
    drivers: Drivers | None
    refit: Refit | None
    alternatives: Alternatives | None
    skipped: dict[str, str]  # why any of the last three is None
    notes: list[str]
    provenance: Provenance

    def __post_init__(self) -> None:
        """A damaged file may hold the right types, and yet parts that do not fit together."""
        finest = self.disparities[-1].groups if self.disparities else []
        shown = {group.name for group in finest if group.selection_rate}
        steps = {"drivers": self.drivers, "refit": self.refit, "alternatives": self.alternatives}
        drivers = self.drivers
        if (
            not {self.selection_gap.higher, self.selection_gap.lower} <= shown
            or {name for name, step in steps.items() if step is None} != set(self.skipped)
            or (drivers and not 0 <= drivers.contrast < len(drivers.decisions.contrasts))
            or (drivers and drivers.top_feature not in (None, *drivers.decisions.feature_names))
        ):
            raise ValueError("The findings refer to a group, feature or step that they lack")
