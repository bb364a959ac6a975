"""The pairs of neighbours in one structure."""

import numpy as np
from ase import Atoms

from uqpot import _native


def pairs_within(atoms: Atoms, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's centre, its neighbour, and the vector from the one to the other in Å."""
    found = _native.Neighbours(reach, skin=0.0)
    found.update(atoms.positions, atoms.numbers, atoms.cell.array, atoms.pbc.tolist())
    counts, neighbours, vectors = found.pairs()
    return np.repeat(np.arange(len(atoms)), counts), neighbours, vectors
