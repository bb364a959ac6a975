"""Scales and conformal factors from held-out errors."""

import math
from statistics import NormalDist

import numpy as np

Z95 = NormalDist().inv_cdf(0.975)
_KEPT_SCORES = 999
_PRIOR_ERRORS = 3  # that a prior is worth. With it, scales from 1 to 24 atoms cover about 95%.


def coverage_scale(
    scores: np.ndarray, clusters: np.ndarray, clusters_alike: bool = False, wide: bool = True
) -> float:
    """The factor on σ that makes ±1.96σ cover 95% of ``scores``, which are |error| / σ.

    Scores of one cluster are correlated, so few clusters fix the factor poorly. It is the upper
    quartile over resamples of the clusters, which errs on the wide side by as much as is unknown.
    Without ``wide`` it is their median.
    With ``clusters_alike``, each cluster counts once however many scores it has.
    """
    order = np.argsort(scores)
    names, cluster = np.unique(clusters[order], return_inverse=True)
    weights = 1 / np.bincount(cluster) if clusters_alike else 1
    rng, found = np.random.default_rng(0), []
    for counts in rng.multinomial(len(names), np.full(len(names), 1 / len(names)), size=200):
        covered = np.cumsum((counts * weights)[cluster])
        found.append(scores[order[np.searchsorted(covered, 0.95 * covered[-1])]])
    return max(float(np.quantile(found, 0.75 if wide else 0.5)) / Z95, 1e-12)


def supported_scale(measured: float, n_errors: int, prior: float) -> float:
    """A scale from few independent errors has not met their tail, and is most often too small.
    So it is raised toward a wide ``prior``, by a mean of logarithms."""
    weight = _PRIOR_ERRORS / (_PRIOR_ERRORS + n_errors)
    return measured * max(prior / measured, 1.0) ** weight


def variance_scale(scores: np.ndarray) -> float:
    """The factor for few scores: their RMS, widened by Student's t for its own uncertainty."""
    from scipy.stats import t

    widening = t.ppf(0.975, len(scores)) / Z95
    return max(float(np.sqrt(np.mean(scores**2)) * widening), 1e-12)


def thinned(scores: np.ndarray) -> list[float]:
    """Sorted scores, cut down to a number that a model file can keep."""
    if len(scores) <= _KEPT_SCORES:
        return np.sort(scores).tolist()
    levels = np.arange(1, _KEPT_SCORES + 1) / (_KEPT_SCORES + 1)
    return np.quantile(scores, levels, method="higher").tolist()


def conformal_factor(sorted_scores: list[float], level: float) -> float:
    """Split conformal: the ⌈(n + 1) level⌉-th score. Infinite when n is too small for the level."""
    rank = math.ceil((len(sorted_scores) + 1) * level - 1e-9)
    return sorted_scores[max(rank, 1) - 1] if rank <= len(sorted_scores) else math.inf
