"""Groups' weighted means of one outcome, with intervals and tests.

Groups may overlap, as soft groups do, so every comparison allows for their covariance. With
plain groups and no weights the formulas reduce to the textbook ones that they are named after.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtri

from fairness_shap_ext.auditing.findings import Estimate
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats

_FEWEST_EXPECTED = 5  # below this many in a cell, a chi-squared statistic is not chi-squared


def critical_value(confidence: float, comparisons: int = 1) -> float:
    """Two-sided, and shared among the comparisons by Bonferroni's rule."""
    return float(-ndtri((1 - confidence) / 2 / comparisons))


def times(weights: sparse.csr_array, per_row: Any) -> sparse.csr_array:
    """Scale each person's weights."""
    data = weights.data * per_row[weights.indices]
    return sparse.csr_array((data, weights.indices, weights.indptr), weights.shape)


@dataclass(frozen=True)
class Means:
    """``values[g] = sum_i a[g, i] * outcome[i]``, where each group's weights a sum to 1."""

    values: Floats  # NaN for an empty group
    products: tuple[Floats, Floats, Floats]  # sum_i a[g, i] a[h, i] outcome[i]**k, k = 0, 1, 2

    @classmethod
    def of(cls, weights: sparse.csr_array, outcome: Any) -> Means:
        return cls.from_terms(weights, times(weights, outcome))

    @classmethod
    def from_terms(cls, weights: sparse.csr_array, terms: sparse.csr_array) -> Means:
        """Both are (groups, rows); `terms` are the weights times the outcome."""
        mass = weights.sum(axis=1)
        scale = 1 / np.where(mass > 0, mass, np.nan)
        used = np.unique(weights.indices) if weights.nnz < weights.shape[1] // 8 else None
        if used is not None:  # one stratum of many costs its own rows only
            weights, terms = _renumbered(weights, used), _renumbered(terms, used)
        across = weights.T.tocsr()
        zeroth, first, second = (
            product.toarray() * np.outer(scale, scale)
            for product in (weights @ across, terms @ across, terms @ terms.T)
        )
        return cls(terms.sum(axis=1) / np.where(mass > 0, mass, np.nan), (zeroth, first, second))

    @cached_property
    def covariance(self) -> Floats:
        """Of the means, from one sample of people to the next."""
        return self._about(self.values[:, None], self.values)

    @cached_property
    def errors(self) -> Floats:
        return np.asarray(np.sqrt(self.covariance.diagonal().clip(0)))

    @property
    def effective_rows(self) -> Floats:
        """Kish's: how many rows of equal weight would be as precise."""
        return 1 / self.products[0].diagonal()

    def rate(self, group: int, z: float) -> Estimate:
        """With Wilson's interval."""
        low, high = self._wilson(z)
        return Estimate(float(self.values[group]), float(low[group]), float(high[group]))

    def differences(self, z: float) -> tuple[Floats, Floats]:
        """Newcombe's limits for ``values[g] - values[h]``, each (groups, groups)."""
        low, high = self._wilson(z)
        below, above = (self.values - low)[:, None], high - self.values
        scale = np.outer(self.errors, self.errors)
        correlation = np.divide(self.covariance, scale, np.zeros_like(scale), where=scale > 0)
        reach = np.sqrt((below**2 + above**2 - 2 * correlation * below * above).clip(0))
        difference = self.values[:, None] - self.values
        return difference - reach, difference + reach.T

    def combination(self, factors: Floats, z: float) -> Estimate:
        """A weighted sum of the means of any outcome, with Wald's interval."""
        used = np.flatnonzero(factors)
        value = float(factors[used] @ self.values[used])
        variance = factors[used] @ self.covariance[np.ix_(used, used)] @ factors[used]
        reach = z * float(np.sqrt(max(float(variance), 0.0)))
        return Estimate(value, value - reach, value + reach)

    def change(self, group: int, z: float) -> Estimate:
        """The mean of an outcome that is 1 for a gain and -1 for a loss.

        The interval is Bonett and Price's, which adds one of each, and so keeps a width where
        nobody in a small group changed.
        """
        rows, value = self.effective_rows[group], float(self.values[group])
        middle = value * rows / (rows + 2)
        scatter = (rows * self.errors[group]) ** 2 + rows * value**2 + 2 - (rows + 2) * middle**2
        reach = z * np.sqrt(scatter) / (rows + 2)
        return Estimate(value, float(max(middle - reach, -1)), float(min(middle + reach, 1)))

    def ratio(self, group: int, reference: int, z: float) -> Estimate | None:
        """With Katz's interval, which is normal on the log scale."""
        own, other = self.values[group], self.values[reference]
        if not other:
            return None
        if not own:  # which has no logarithm
            low, high = self._wilson(z)
            return Estimate(0.0, 0.0, float(high[group] / low[reference]))
        slopes = np.zeros(len(self.values))
        slopes[[group, reference]] = 1 / own, -1 / other
        spread = self.combination(slopes, z)
        assert spread.high is not None
        factor, ratio = float(np.exp(spread.high - spread.value)), float(own / other)
        return Estimate(ratio, ratio / factor, ratio * factor)

    def standardized_difference(self, group: int, reference: int, squares: Floats) -> float | None:
        """Cohen's d, given each group's mean of the squared outcome."""
        pair = [group, reference]
        rows = self.effective_rows[pair]
        scatter = rows @ (squares[pair] - self.values[pair] ** 2)
        if rows.sum() <= 2 or scatter <= 1e-12 * (rows @ squares[pair]):
            return None
        difference = self.values[group] - self.values[reference]
        return float(difference / np.sqrt(scatter / (rows.sum() - 2)))

    def chi_squared(self, groups: Indices) -> float | None:
        """The p-value for equal rates in these groups; None where they are too few to tell.

        Pearson's statistic understates the variance where weights go with the outcome, so the
        sandwich estimate is tried too, and the more cautious counts.
        """
        rows, rates = self.effective_rows[groups], self.values[groups]
        pooled = float(np.average(rates, weights=rows))
        if len(groups) < 2 or rows.min() * min(pooled, 1 - pooled) < _FEWEST_EXPECTED:
            return None
        among = np.ix_(groups, groups)
        variances = [pooled * (1 - pooled) * self.products[0][among]]
        if not self._is_plain(groups):
            variances.append(self._about(pooled, pooled)[among])
        contrasts = np.diff(np.eye(len(groups)), axis=0)
        gaps = contrasts @ rates
        statistic = min(
            gaps @ np.linalg.lstsq(contrasts @ variance @ contrasts.T, gaps)[0]
            for variance in variances
        )
        return float(chdtrc(len(groups) - 1, max(statistic, 0)))

    def _is_plain(self, groups: Indices) -> bool:
        """Whether the groups share no rows, and the favoured rows weigh what the others do."""
        zeroth, first = (product[np.ix_(groups, groups)] for product in self.products[:2])
        return np.allclose(first, np.diag(zeroth.diagonal() * self.values[groups]), 1e-9, 0)

    def _about(self, one: Any, other: Any) -> Floats:
        zeroth, first, second = self.products
        return np.asarray(second - (one + other) * first + one * other * zeroth)

    def _wilson(self, z: float) -> tuple[Floats, Floats]:
        rate = self.values.clip(0, 1)
        spread = rate * (1 - rate)
        design = np.divide(self.errors**2, spread, np.zeros_like(rate), where=spread > 1e-12)
        pull = z**2 * np.maximum(design, 1 / self.effective_rows)
        middle, reach = rate + pull / 2, np.sqrt(pull * spread + pull**2 / 4)
        return ((middle - reach) / (1 + pull)).clip(0, 1), ((middle + reach) / (1 + pull)).clip(
            0, 1
        )


def _renumbered(matrix: sparse.csr_array, used: Indices) -> sparse.csr_array:
    parts = matrix.data, np.searchsorted(used, matrix.indices), matrix.indptr
    return sparse.csr_array(parts, (matrix.shape[0], len(used)))
