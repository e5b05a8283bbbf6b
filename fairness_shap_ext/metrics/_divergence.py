"""The Kullback-Leibler divergence between kernel estimates of groups' score densities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext.metrics._rows import Sample, read_samples
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel

_BINS = 32  # to a bandwidth; merging the scores in each narrows the kernel by 4e-5 of itself
_REACH = 9  # bandwidths, past which a kernel has fallen by 1e-17
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(4)
_PIECE = 2_048  # nodes at a time


def kl_divergence(scores: Any, *, sensitive_features: Any, sample_weight: Any = None) -> float:
    """The larger of ``KL(p || q)`` and ``KL(q || p)`` between two groups' score densities.

    Each density is a Gaussian kernel estimate with Scott's bandwidth, as SciPy's
    ``gaussian_kde`` makes it. The integral covers the whole line, in logarithms, so that it
    stays finite and accurate where groups do not overlap. The numerical error is within 0.1%.

    Parameters
    ----------
    scores, sensitive_features, sample_weight
        As in `ks_statistic`. The scores must vary within each group.

    Returns
    -------
    float
        The divergence of the worst pair, in nats.

    Examples
    --------
    >>> round(kl_divergence([0.1, 0.3, 0.5, 0.3, 0.5, 0.7], sensitive_features=[*"FFFMMM"]), 2)
    0.41
    """
    samples = read_samples(scores, sensitive_features, sample_weight)
    densities = [_Density.of(sample.sorted()) for sample in samples]
    nodes, widths = _quadrature(densities)
    cross = np.zeros((len(densities), len(densities)))  # the integral of p log q
    for start in range(0, len(nodes), _PIECE):
        piece = slice(start, start + _PIECE)
        logs = np.array(
            [_log_density(nodes[piece], d.centres, d.masses, d.bandwidth) for d in densities]
        )
        cross += (np.exp(logs) * widths[piece]) @ logs.T
    return float((np.diag(cross)[:, None] - cross).max())


@dataclass(frozen=True)
class _Density:
    centres: Floats  # rising
    masses: Floats
    bandwidth: float

    @classmethod
    def of(cls, sample: Sample) -> "_Density":
        scores = sample.scores
        shares = np.ones(len(scores)) if sample.weights is None else sample.weights
        shares = shares / shares.sum()
        concentration = shares @ shares  # one over the effective number of rows
        if np.ptp(scores) <= 1e-13 * np.abs(scores[0]) or concentration >= 1:
            raise ValueError(
                f"The scores of group {sample.group!r} are constant, at {scores[0]:g} "
                f"({len(scores):,} rows), so they have no density. Use ks_statistic, or merge "
                "the group with another."
            )
        offsets = scores - shares @ scores
        unit = np.abs(offsets).max()  # so that squares neither overflow nor vanish
        spread = unit * np.sqrt(shares @ (offsets / unit) ** 2 / (1 - concentration))
        bandwidth = spread * concentration**0.2
        bins = np.floor(offsets * (_BINS / bandwidth))
        starts = np.append(0, np.flatnonzero(bins[1:] != bins[:-1]) + 1)
        masses = np.add.reduceat(shares, starts)
        return cls(np.add.reduceat(shares * scores, starts) / masses, masses, float(bandwidth))


def _quadrature(densities: list[_Density]) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights, on panels of at most half a bandwidth near any score."""
    edges = []
    for density in densities:
        width = 2.0 ** np.floor(np.log2(density.bandwidth / 2))  # so that groups share edges
        reach = np.ceil(_REACH * density.bandwidth / width)
        panels = np.unique(np.floor(density.centres / width))
        edges.append(np.unique(panels[:, None] + np.arange(-reach, reach + 2)) * width)
    cuts = np.unique(np.concatenate(edges))
    halves = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + halves * (1 + _NODES)).ravel(), (halves * _NODE_WEIGHTS).ravel()


@kernel
def _log_density(nodes: Floats, centres: Floats, masses: Floats, bandwidth: float) -> Floats:
    """Kernels are summed relative to the nearest, which keeps a far tail from underflowing."""
    logs = np.empty(len(nodes))
    for n, node in enumerate(nodes):
        above = min(np.searchsorted(centres, node), len(centres) - 1)
        is_below = above > 0 and node - centres[above - 1] < centres[above] - node
        nearest = above - 1 if is_below else above
        least = ((node - centres[nearest]) / bandwidth) ** 2
        total = masses[nearest]
        for step in (-1, 1):
            c = nearest + step
            while 0 <= c < len(centres):
                excess = max(((node - centres[c]) / bandwidth) ** 2 - least, 0.0)
                if excess > _REACH**2:
                    break
                total += masses[c] * np.exp(-excess / 2)
                c += step
        logs[n] = np.log(total / (bandwidth * np.sqrt(2 * np.pi))) - least / 2
    return logs
