"""Split rows into ever smaller sets of matches, as the players join one by one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.conditional.columns import Codes
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel


class Matches(NamedTuple):
    """Set k is ``members[starts[k]:starts[k + 1]]``, which are positions in `rows`."""

    rows: Indices  # in the pool
    weights: Floats  # as a donor; 0 for a row that is not of the background
    members: Indices
    starts: Indices

    @classmethod
    def all_together(cls, rows: Indices, weights: Floats) -> "Matches":
        return cls(rows, weights, np.arange(len(rows)), np.array([0, len(rows)], np.intp))

    def split(self, bins: Codes, fewest: int) -> "Matches":
        """Divide each set by the pool's `bins`, keeping `fewest` donors in every part.

        Bins with fewer are pooled. If they are still too few, they join the smallest part.
        """
        own = bins.take(self.rows)
        members, starts = _split(self, own, int(own.max()) + 1, fewest)
        return self._replace(members=members, starts=starts)


@kernel
def _split(matches: Matches, bins: Codes, n_bins: int, fewest: int) -> tuple[Indices, Indices]:
    _, weights, members, starts = matches
    moved, new_starts = members.copy(), np.zeros(len(members) + 1, np.intp)
    sizes, donors = np.zeros(n_bins, np.intp), np.zeros(n_bins, np.intp)
    met, part_of = np.zeros(n_bins, np.intp), np.zeros(n_bins, np.intp)
    cursor = np.zeros(n_bins + 1, np.intp)
    n_sets = 0
    for number in range(len(starts) - 1):
        first, stop = starts[number], starts[number + 1]
        if stop - first < 2 * fewest:
            n_sets += 1
            new_starts[n_sets] = stop
            continue
        n_met = 0
        for slot in range(first, stop):
            found = bins[members[slot]]
            if sizes[found] == 0:
                met[n_met] = found
                n_met += 1
            sizes[found] += 1
            donors[found] += weights[members[slot]] > 0

        n_parts, left_over, smallest, least = 0, 0, 0, stop
        for found in met[:n_met]:
            if donors[found] < fewest:
                left_over += donors[found]
                continue
            if donors[found] <= least:
                smallest, least = n_parts, donors[found]
            part_of[found] = n_parts
            n_parts += 1
        if left_over >= fewest or n_parts == 0:
            smallest = n_parts
            n_parts += 1
        cursor[:n_parts] = 0
        for found in met[:n_met]:
            if donors[found] < fewest:
                part_of[found] = smallest
            cursor[part_of[found]] += sizes[found]
            sizes[found], donors[found] = 0, 0

        for part in range(n_parts):
            new_starts[n_sets + 1] = new_starts[n_sets] + cursor[part]
            cursor[part] = new_starts[n_sets]
            n_sets += 1
        for slot in range(first, stop):
            part = part_of[bins[members[slot]]]
            moved[cursor[part]] = members[slot]
            cursor[part] += 1
    return moved, new_starts[: n_sets + 1]


@kernel
def donor_means(matches: Matches, values: NDArray[np.float32], leave_out: bool) -> Floats:
    """For each row, the mean of its donors' `values`. Both are (scores, the first rows)."""
    _, weights, members, starts = matches
    means = np.zeros(values.shape)
    for score in range(len(values)):
        for number in range(len(starts) - 1):
            inside = members[starts[number] : starts[number + 1]]
            total, mass = 0.0, 0.0
            for member in inside:
                if member < values.shape[1]:
                    total += weights[member] * values[score, member]
                    mass += weights[member]
            for member in inside:
                if member < values.shape[1]:
                    own = weights[member] if leave_out and weights[member] < mass else 0.0
                    means[score, member] = (total - own * values[score, member]) / (mass - own)
    return means


@kernel
def redraw(matches: Matches, donors: Indices, leave_out: bool, chances: Floats) -> None:
    """Give a new donor to each of the last rows whose own is -1 or no longer among its matches.

    A donor that still matches is as good a draw as any, and keeping it cancels noise.
    """
    rows, weights, members, starts = matches
    set_of, upper = np.empty(len(rows), np.intp), np.empty(len(rows))
    for number in range(len(starts) - 1):
        running = 0.0
        for slot in range(starts[number], starts[number + 1]):
            set_of[members[slot]] = number
            running += weights[members[slot]]
            upper[slot] = running
    for walk in range(len(donors)):
        asker = len(rows) - len(donors) + walk
        barred = rows[asker] if leave_out else -1
        donor, number = donors[walk], set_of[asker]
        if donor >= 0 and set_of[donor] == number and rows[donor] != barred:
            continue
        inside = slice(starts[number], starts[number + 1])
        running_sums, candidates = upper[inside], members[inside]
        mass, chance = running_sums[-1], 1 - chances[walk]
        slot = np.searchsorted(running_sums, chance * mass)
        own = weights[candidates[slot]]
        if rows[candidates[slot]] == barred and own < mass:
            # Where the draw fell within the row's own weight is a fresh chance, among the others.
            below = running_sums[slot - 1] if slot else 0.0
            target = (chance * mass - below) / own * (mass - own)
            slot = np.searchsorted(running_sums, min(target + own * (target > below), mass))
        donors[walk] = candidates[slot]
