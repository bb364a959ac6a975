"""Picks frames that add most to the training data, given those picked before them."""

from collections.abc import Iterator, Sequence

import numpy as np

_TRAINING_WEIGHT = 30.0  # The training data counts as this many atoms.


def most_informative(features: Sequence[np.ndarray], count: int) -> Iterator[int]:
    """Greedy D-optimal design. Each frame is a matrix with a row per atom, in coordinates where
    the training atoms have unit covariance and the length of a row grows with its uncertainty."""
    size = features[0].shape[1]
    precision = _TRAINING_WEIGHT * np.eye(size)
    # A frame's gain only falls as others are picked, so an old gain bounds its current one.
    bounds, fresh = np.full(len(features), np.inf), np.zeros(len(features), dtype=bool)
    for _ in range(min(count, len(features))):
        root = np.linalg.inv(np.linalg.cholesky(precision)).T
        fresh[:] = False
        while not fresh[best := int(bounds.argmax())]:
            rows = features[best] @ root
            bounds[best] = np.linalg.slogdet(np.eye(len(rows)) + rows @ rows.T)[1]
            fresh[best] = True
        yield best
        bounds[best] = -np.inf
        precision = precision + features[best].T @ features[best]
