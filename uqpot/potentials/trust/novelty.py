"""Novelty for many elements: one whitening for all, and a few directions of each one's own."""

from collections.abc import Sequence

import numpy as np

from uqpot.uq.whitening import whitening

# With more elements, a whole covariance for each would fill the file, and most elements would have
# fewer sampled atoms than it needs.
MOST_SEPARATE_ELEMENTS = 8
_OWN_DIRECTIONS = 8  # With these, all elements' together take about as much room as one covariance.
_FLOOR, _EDGE = 1e-4, 0.99  # as in novelty_map


def pooled_novelty(samples: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """From each element's centred values. Once whitened, they have a variance of their own along
    their widest directions, and one variance along all others, as in probabilistic PCA."""
    pooled = whitening(np.concatenate(samples), _FLOOR).astype(np.float32)
    directions, scales, width = [], [], len(pooled)
    rank = min(_OWN_DIRECTIONS, width - 1)
    for own in (each @ pooled.T for each in samples):
        # The pool counts as `width` atoms, so an element with fewer mostly follows the pool.
        variances, axes = np.linalg.eigh(own.T @ own + width * np.eye(width))
        shrinkage = 1 - np.sqrt(variances[:-rank].mean() / variances[-rank:])
        rows = (axes[:, -rank:] * np.sqrt(shrinkage.clip(0))).T.astype(np.float32)
        edge = np.quantile(np.linalg.norm(own - own @ rows.T @ rows, axis=1), _EDGE)
        directions.append(rows)
        scales.append(1 / edge if edge > 1e-6 else 1.0)
    return {"whitening": pooled, "directions": np.array(directions), "scales": np.array(scales)}
