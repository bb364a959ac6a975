"""Picks the frames that most reduce a linear model's variance over all the candidates."""

from collections.abc import Iterator, Sequence

import numpy as np

_PRIOR = 0.01  # The prior is worth this many of the candidates' rows, in each direction.
_MOST_UPDATES = 100  # of gains for one pick
_COPY = 0.1  # of a candidate's size: a smaller difference makes it a copy


def most_informative(
    candidates: Sequence[np.ndarray], known: np.ndarray, count: int
) -> Iterator[int]:
    """Greedy I-optimal design. A candidate is a matrix of rows of features, and ``known`` is the
    Gram matrix of the rows that are labelled already."""
    wanted = sum((each.T @ each for each in candidates), np.zeros_like(known))
    typical = np.trace(wanted) / sum(map(len, candidates)) or 1.0
    precision = known + _PRIOR * typical * np.eye(len(known))
    # A gain seldom rises as others are picked, so its last value says whether to work it out again.
    gains, fresh = np.full(len(candidates), np.inf), np.zeros(len(candidates), dtype=bool)
    copies = fresh.copy()  # They come last, since a second label would repeat the first.
    for turn in range(min(count, len(candidates))):
        eigenvalues, axes = np.linalg.eigh(precision)
        root = axes / np.sqrt(eigenvalues.clip(_PRIOR * typical))
        target = root.T @ wanted @ root
        fresh[:] = False
        while not fresh[best := int(gains.argmax())] and (not turn or fresh.sum() < _MOST_UPDATES):
            gains[best] = 0 if copies[best] else _gain(candidates[best] @ root, target)
            fresh[best] = True
        yield (best := int(np.where(fresh, gains, -np.inf).argmax()))
        gains[best], rows = -np.inf, candidates[best]
        precision, near = precision + rows.T @ rows, _COPY * np.linalg.norm(rows)
        copies |= [c.shape == rows.shape and np.linalg.norm(c - rows) < near for c in candidates]


def _gain(rows: np.ndarray, target: np.ndarray) -> float:
    """The fall in trace(target @ covariance), where the covariance so far is the identity."""
    return float(
        np.trace(np.linalg.solve(np.eye(len(rows)) + rows @ rows.T, rows @ target @ rows.T))
    )
