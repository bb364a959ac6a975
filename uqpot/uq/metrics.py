"""Accuracy and calibration of predictions that come with a Gaussian σ.

Every function takes flat arrays. ``errors`` are predictions minus targets.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

LEVELS = np.linspace(0, 1, 101)  # of the calibration curve
_ROUNDING = 1e-3  # of σ


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def normalised_calibration_errors(errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """(σ − |error|) / RMSE for each prediction. Positive means that σ is too large.

    NaN where the errors are only rounding, as are the forces' in a perfect crystal.
    """
    is_rounding = rms(errors) <= _ROUNDING * rms(sigmas)
    return (sigmas - np.abs(errors)) / (np.nan if is_rounding else rms(errors))


def calibration_curve(errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """The share of errors inside the central interval of each of ``LEVELS``."""
    scores = np.sort(np.abs(_standardised(errors, sigmas)))
    return np.searchsorted(scores, ndtri((1 + LEVELS) / 2), side="right") / len(scores)


def accuracy(errors: np.ndarray) -> dict[str, float]:
    return {"rmse": rms(errors), "mae": float(np.mean(np.abs(errors)))}


def nll(errors: np.ndarray, sigmas: np.ndarray) -> float:
    """The mean negative log likelihood; NaN of nothing."""
    each = (_standardised(errors, sigmas) ** 2 + np.log(2 * np.pi)) / 2
    return float(np.sum(each + np.log(np.maximum(sigmas, _TINY))) / (errors.size or np.nan))


def calibration(
    errors: np.ndarray, sigmas: np.ndarray, epistemic: np.ndarray, level: float = 0.95
) -> dict[str, float]:
    """Interval figures are for the central interval at ``level``; its width is upper less lower."""
    z, half_width = _standardised(errors, sigmas), ndtri((1 + level) / 2) * sigmas
    beyond = np.maximum(np.abs(errors) - half_width, 0)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    gaps = np.abs(calibration_curve(errors, sigmas) - LEVELS)
    each: dict[str, Any] = {
        "normalised_calibration_error": normalised_calibration_errors(errors, sigmas),
        "coverage": beyond == 0,
        "interval_width": 2 * half_width,
        "interval_score": 2 * half_width + 2 / (1 - level) * beyond,
        "epistemic_fraction": _standardised(epistemic, sigmas) ** 2,
        "nll": nll(errors, sigmas),
        "crps": errors * (2 * ndtr(z) - 1) + sigmas * (2 * density - 1 / np.sqrt(np.pi)),
        "miscalibration_area": (gaps[1:] + gaps[:-1]) / 2,
    }
    means = {name: float(np.mean(values)) for name, values in each.items()}
    return {"rms_sigma": rms(sigmas), "rmsce": rms(sigmas - np.abs(errors)), **means}


def ranks_within(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each value's place among those of its own class, from 0 to 1."""
    ranks = np.empty(len(values))
    for name in np.unique(classes):
        own = classes == name
        ranks[own] = (rankdata(values[own]) - 0.5) / own.sum()
    return ranks


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    """Rank correlation; NaN where either side is constant."""
    a, b = (ranks - ranks.mean() for ranks in map(rankdata, (first, second)))
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or np.nan))


def auroc(signals: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive case has a larger signal than a negative; NaN without both."""
    n_positive = int(positive.sum())
    wins = rankdata(signals)[positive].sum() - n_positive * (n_positive + 1) / 2
    return float(wins / (n_positive * (len(positive) - n_positive) or np.nan))


def defined(figures: Mapping[str, float]) -> dict[str, Any]:
    """With None for those that are not finite, which JSON cannot hold."""
    return {name: value if np.isfinite(value) else None for name, value in figures.items()}


def bootstrap(
    measure: Callable[[np.ndarray], Mapping[str, float]], clusters: np.ndarray, draws: int
) -> dict[str, tuple[float, float]]:
    """95% intervals of ``measure(rows)``, resampling whole clusters of rows.

    A figure has none if it is undefined in more of the resamples than one tail holds.
    """
    order = np.argsort(clusters, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    if len(members) < 2 or draws == 0:
        return {}
    picks = np.random.default_rng(0).integers(len(members), size=(draws, len(members)))
    samples = [measure(np.concatenate([members[k] for k in pick])) for pick in picks]
    intervals = {}
    for name in samples[0]:
        values = [sample[name] for sample in samples if np.isfinite(sample[name])]
        if len(values) >= 0.975 * draws:
            low, high = np.quantile(values, [0.025, 0.975])
            intervals[name] = float(low), float(high)
    return intervals


_TINY = 1e-30  # A spread of exactly zero occurs by symmetry.


def _standardised(errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    return errors / np.maximum(sigmas, _TINY)
