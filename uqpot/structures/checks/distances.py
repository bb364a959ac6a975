"""Distances to an atom's nearest neighbours."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from uqpot import _native
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming


def neighbour_distances(frame: Frame, ranks: Sequence[int], reach: float) -> np.ndarray:
    """(atoms, ranks): the distance to each atom's nth neighbour, at most ``reach``."""
    atoms, found = frame.atoms, _native.Neighbours(reach, skin=0.0)
    with blaming(frame.origin):
        found.update(atoms.positions, atoms.numbers, atoms.cell.array, atoms.pbc.tolist())
    sites = atoms.positions[found.owners] + found.shifts @ atoms.cell.array
    distances, _ = KDTree(sites).query(sites[: len(atoms)], k=[rank + 1 for rank in ranks])
    return np.minimum(distances, reach)
