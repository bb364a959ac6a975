"""A few numbers that tell whether two frames hold the same structure.

They do not change when a structure is turned, moved, wrapped or sorted, and they change in
proportion when it is rounded. A hash of the positions would survive none of these.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from uqpot.structures.labels import Frame
from uqpot.structures.pairs import pairs_within
from uqpot.structures.readers import blaming

_REACHES = (3.5, 5.0)  # Å
_SAME = 1e-4  # Positions of four decimals stay within it, and a move of 0.002 Å does not.


def signatures(frames: Sequence[Frame]) -> np.ndarray:
    """A row for each frame. Model files store these, so their meaning is part of the format."""
    return np.array([_signature(frame) for frame in frames])


def matches(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each signature in ``found``, the index of the same one in ``known``, or -1."""
    if not (len(found) and len(known)):
        return np.full(len(found), -1)
    distances, indices = KDTree(known).query(found, p=np.inf, distance_upper_bound=_SAME)
    return np.where(np.isfinite(distances), indices, -1)


def _signature(frame: Frame) -> list[float]:
    """The size, the cell's shape, and statistics of a density of neighbours about each atom."""
    numbers, cell = frame.atoms.numbers, frame.atoms.cell.array * frame.atoms.pbc[:, None]
    metric = (cell @ cell.T)[np.triu_indices(3)] / (2 * np.sum(cell**2) or 1)
    with blaming(frame.origin):
        centres, neighbours, vectors = pairs_within(frame.atoms, max(_REACHES))
    lengths, weights = np.linalg.norm(vectors, axis=1), np.sqrt(1 + numbers)
    found = [len(numbers), numbers.sum(), *metric]
    for reach in _REACHES:
        shares = weights[neighbours] * (1 - lengths / reach).clip(0) ** 2
        own = np.log1p(np.bincount(centres, shares, len(numbers)))
        found += [own.mean(), own.std(), own.min(), own.max(), np.average(own, weights=numbers + 1)]
    return found
