"""Fixed atoms, in a form that survives a change of cell and axes."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixedLine, FixedPlane, FixScaled

from uqpot.errors import InputError

_PER_ATOM = (FixAtoms, FixCartesian, FixedLine, FixedPlane, FixScaled)


def freedom(atoms: Atoms) -> np.ndarray:
    """(atoms, 3, 3): the projector on to the directions in which each atom may move."""
    for each in (each for each in atoms.constraints if not isinstance(each, _PER_ATOM)):
        raise InputError(
            f"This structure has a constraint, {type(each).__name__}, that cannot be kept while "
            "its cell is strained and repeated. Remove it, or write the quantity as a function "
            "for uqpot.propagate."
        )
    if not atoms.constraints:
        return np.tile(np.eye(3), (len(atoms), 1, 1))
    moves = []
    for step in np.eye(3):
        moved = atoms.copy()
        moved.set_positions(atoms.positions + step)
        moves.append(moved.positions - atoms.positions)
    directions, sizes, _ = np.linalg.svd(np.stack(moves, axis=2))
    directions *= (sizes > 1e-6)[:, None]
    return directions @ directions.transpose(0, 2, 1)


def hold(atoms: Atoms, projectors: np.ndarray) -> Atoms:
    """``atoms``, with the constraints that ``freedom`` would give these projectors for."""
    ranks = np.rint(np.trace(projectors, axis1=1, axis2=2))
    axes = np.linalg.eigh(projectors)[1]
    atoms.set_constraint(
        [FixAtoms(mask=ranks == 0)] * bool((ranks == 0).any())
        + [FixedLine(k, axes[k, :, 2]) for k in np.flatnonzero(ranks == 1).tolist()]
        + [FixedPlane(k, axes[k, :, 0]) for k in np.flatnonzero(ranks == 2).tolist()]
    )
    return atoms


def held_atoms(atoms: Atoms) -> int:
    return int((np.trace(freedom(atoms), axis1=1, axis2=2) < 2.5).sum())
