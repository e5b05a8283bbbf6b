"""The direct solver: a weighted sum of group probabilities, fitted under the bound itself."""

from dataclasses import replace

import msgspec
import numpy as np

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.encoding import Inputs
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.basis import Basis, fit_basis
from fairness_shap_ext.mitigation.solvers.newton import minimise
from fairness_shap_ext.mitigation.solvers.nudging import nudge
from fairness_shap_ext.mitigation.solvers.smoothing import Smoothed
from fairness_shap_ext.mitigation.training import Candidate, Training, closest
from fairness_shap_ext.shapley.problem import Floats

_SOFTNESS = (0.5, 0.15)
_ROUNDS = 7
_FEW_SCORES = 64
_ENOUGH_KEPT, _CLEAR_GAIN = 0.6, 0.1  # of `Candidate.kept`
_SNUG = 0.05  # of an inequality's room; a repair that leaves less is not loosened


class Direct(msgspec.Struct, frozen=True, tag=True):
    basis: Basis
    weights: Floats  # (columns, classes - 1)

    def shift(self, inputs: Inputs) -> Floats:
        return self.basis.columns(inputs).T @ self.weights


class DirectSolver:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._searches: dict[tuple[bool, bool], _Search] = {}

    def solve(self, goal: Goal) -> Candidate:
        training = self._training
        can_order = bool(training.features)
        coarse = len(np.unique(training.inputs.logits[:2_000, 0])) <= _FEW_SCORES
        tried = []
        for orders_ties in dict.fromkeys([can_order and coarse, can_order, False]):
            tried.append(self._boosted_or_plain(goal, orders_ties))
            if tried[-1].is_acceptable:
                return tried[-1]
        return closest(tried)

    def _boosted_or_plain(self, goal: Goal, orders_ties: bool) -> Candidate:
        """Where groups can hardly be told apart, the bound magnifies what their model memorised."""
        boosted = self._search(orders_ties, False).solve(goal)
        is_sound = boosted.is_acceptable and boosted.overfitted_gap is None
        if self._training.inputs.groups is not None or (is_sound and boosted.kept >= _ENOUGH_KEPT):
            return boosted
        plain = self._search(orders_ties, True).solve(goal)
        if plain.is_acceptable and (not is_sound or plain.kept > boosted.kept + _CLEAR_GAIN):
            return plain
        return boosted if boosted.is_acceptable else closest([boosted, plain])

    def _search(self, orders_ties: bool, plain: bool) -> "_Search":
        training, key = self._training, (orders_ties, plain)
        if key not in self._searches:
            basis, seen, unseen = fit_basis(training, orders_ties=orders_ties, plain=plain)
            labels = unseen[-training.n_logits :] if orders_ties else None
            self._searches[key] = _Search(training, basis, seen, unseen, labels)
        return self._searches[key]


class _Search:
    """Solves the smoothed problem, and corrects its limits by what the hard decisions show."""

    def __init__(
        self, training: Training, basis: Basis, seen: Floats, unseen: Floats, labels: Floats | None
    ) -> None:
        """`labels` are cross-fitted logits of the label, where they order the score's ties."""
        self._training, self._basis, self._seen, self._unseen = training, basis, seen, unseen
        whitening = _whitening(seen, training.weights)
        self._to_logits = whitening / training.steepness
        self._gains = None
        if training.rule.output == "decision":
            self._gains = _gains(training, training.calibrated)
            if labels is not None:  # too little to overrule the score, but enough to order its ties
                self._gains += _gains(training, labels.T - training.centre) / 2
        # Not on the cross-fitted columns: for a small group they are other functions altogether.
        self._smoothed = Smoothed(training, whitening.T @ seen, self._gains)
        self._zero = np.zeros((whitening.shape[1], training.n_logits))
        self._warm: Floats | None = None

    def solve(self, goal: Goal) -> Candidate:
        found = self._fit(goal)
        if self._unseen is not self._seen:
            unseen = self._cross_fitted(found.correction.weights)
            if goal.is_clearly_missed(unseen):
                return replace(found, overfitted_gap=goal.rates.gap(unseen))
        return found

    def _cross_fitted(self, weights: Floats) -> Floats:
        return self._training.rule.outputs(self._training.inputs.logits + self._unseen.T @ weights)

    def _fit(self, goal: Goal) -> Candidate:
        if self._warm is not None and (found := self._refine(goal, self._warm)).is_acceptable:
            return found
        weights, (matrix, limits) = self._zero, goal.on_free_classes
        for softness in self._approach:
            start = self._smoothed.at(weights, softness)
            weights = minimise(self._smoothed, matrix, limits, start, goal.room / 4).weights
        return self._refine(goal, weights)

    @property
    def _approach(self) -> list[float]:
        """Softness on the way down to where the refinement starts."""
        if self._gains is not None:
            return list(_SOFTNESS)
        steepness = self._training.steepness
        return list(np.geomspace(1, steepness, 1 + round(abs(np.log2(steepness))))[:-1])

    def _softness(self, attempt: int) -> float:
        if self._gains is None:
            return self._training.steepness  # which makes the soft outputs the real ones
        return max(0.06 * 0.7**attempt, 0.005)

    def _refine(self, goal: Goal, weights: Floats) -> Candidate:
        training = self._training
        tried: list[tuple[Candidate, Floats, float]] = []
        matrix, caution = goal.on_free_classes[0], np.zeros(len(goal.limits))
        excess = self._check(goal, weights)[1]
        for attempt in range(_ROUNDS):
            start = self._smoothed.at(weights, self._softness(attempt))
            limits = matrix @ start.means - excess - goal.room * (_SNUG / 2 + caution)
            weights = minimise(self._smoothed, matrix, limits, start, goal.room * _SNUG / 4).weights
            candidate, excess = self._check(goal, weights)
            expected = float((excess / goal.room).max())
            tried.append((candidate, weights, expected))
            if (
                candidate.is_acceptable
                and expected <= _SNUG / 2
                and (attempt > 1 or expected > -2 * _SNUG)
            ):
                break
            caution = np.minimum(caution + np.clip(excess / goal.room, 0, 0.3) / 2, 0.9)
        met = [entry for entry in tried if entry[0].is_acceptable]
        if not met:
            nearest = closest([entry[0] for entry in tried])
            return nearest if self._gains is None else self._nudged(goal, nearest)

        def rank(entry: tuple[Candidate, Floats, float]) -> tuple[bool, float]:
            if self._gains is None:
                return entry[2] > _SNUG, -entry[2]
            gained = training.weights @ (self._gains * entry[0].outputs[:, 1:])
            return entry[2] > _SNUG, -float(gained.sum())

        best, self._warm, _ = min(met, key=rank)
        return best

    def _nudged(self, goal: Goal, nearest: Candidate) -> Candidate:
        weights = nearest.correction.weights
        whitened = np.linalg.lstsq(self._to_logits, weights)[0]
        jacobian = self._smoothed.derivatives(self._smoothed.at(whitened, _SOFTNESS[0]))[1]
        levers = np.kron(self._to_logits, np.eye(weights.shape[1])) @ np.linalg.pinv(jacobian, 1e-4)
        weights = nudge(self._training, goal, self._seen, weights, levers)
        return closest([self._candidate(goal, weights), nearest])

    def _candidate(self, goal: Goal, weights: Floats) -> Candidate:
        return self._training.candidate(goal, Direct(self._basis, weights), self._seen.T @ weights)

    def _check(self, goal: Goal, whitened: Floats) -> tuple[Candidate, Floats]:
        """Judge the real outputs; also return the excess that new rows can be expected to show.

        The group model flatters the rows that it has seen, so its cross-fitted decisions count
        too, as far as that still leaves room for the promise made on the fitting rows.
        """
        weights = self._to_logits @ whitened
        candidate = self._candidate(goal, weights)
        excess = candidate.excess
        if self._unseen is not self._seen:
            flattery = np.clip(goal.excess(self._cross_fitted(weights)) - excess, 0, goal.spare)
            excess = excess + flattery
        return candidate, excess


def _gains(training: Training, centred: Floats) -> Floats:
    """What deciding for each class gains over the first: ``p - t`` for two classes."""
    chances = probabilities(centred + training.centre)
    if training.n_logits == 1:
        return chances[:, 1:] - training.rule.threshold
    return chances[:, 1:] - chances[:, :1]


def _whitening(columns: Floats, weights: Floats) -> Floats:
    """Combinations of the columns that are uncorrelated, with a mean square of 1."""
    squares = (columns * weights) @ columns.T / len(weights)
    sizes = np.sqrt(np.diag(squares)).clip(1e-12)
    strengths, directions = np.linalg.eigh(squares / sizes / sizes[:, None])
    kept = strengths > 1e-4
    return np.asarray(directions[:, kept] / np.sqrt(strengths[kept]) / sizes[:, None])
