"""Linear maps that decorrelate inputs, and the distance from the data that they define."""

import numpy as np


def z_scores(samples: np.ndarray) -> np.ndarray:
    """The diagonal map to unit variance. A constant column takes the others' median scale."""
    std = samples.std(axis=0)
    varies = std > 1e-9 * np.abs(samples).max()
    return np.diag(1 / np.where(varies, std, np.median(std[varies]) if varies.any() else 1.0))


def whitening(samples: np.ndarray, floor: float, priors: np.ndarray | float = 1.0) -> np.ndarray:
    """The map to uncorrelated unit variances, for centred samples.

    ``floor`` is added to each eigenvalue of the correlation matrix, which limits how far a
    direction that the samples hardly explore is magnified. ``priors`` multiply the columns'
    z-scores, so that of columns which vary together, the map reads those with the larger ones.
    """
    scale = z_scores(samples) * priors
    scaled = (samples - samples.mean(axis=0)) @ scale
    eigenvalues, directions = np.linalg.eigh(scaled.T @ scaled / len(samples))
    # eigh's signs vary between machines, and a checkpoint's weights depend on them.
    directions *= np.sign(np.cos(np.arange(len(directions))) @ directions)
    return (directions / np.sqrt(eigenvalues.clip(0) + floor)).T @ scale


def novelty_map(samples: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """Rows of weights and a bias whose output's length is the Mahalanobis distance.

    It is scaled to 1 at the samples' 99th percentile, and triangular, which halves its cost.
    """
    triangle = np.linalg.qr(whitening(samples, floor))[1]
    mean = samples.mean(axis=0)
    percentile = np.quantile(np.linalg.norm((samples - mean) @ triangle.T, axis=1), 0.99)
    return np.column_stack([triangle, -triangle @ mean]) / (percentile if percentile > 1e-6 else 1)
