"""Which coordinates of a structure are fixed, whichever of ASE's constraints says so."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixCom, FixedLine, FixedPlane, FixScaled

from uqpot.errors import InputError

_OF_SINGLE_ATOMS = FixAtoms, FixCartesian, FixScaled, FixedLine, FixedPlane
_NIL = 1e-6


def fixed_in(atoms: Atoms) -> np.ndarray:
    """(atoms, 3): whether x, y and z are fixed. No other constraint survives a supercell, a file
    and both engines."""
    if not atoms.constraints:
        return np.zeros((len(atoms), 3), dtype=bool)
    trials = atoms.positions + np.eye(3)[:, None]
    for constraint in atoms.constraints:
        if isinstance(constraint, _OF_SINGLE_ATOMS):
            for trial in trials:
                constraint.adjust_positions(atoms, trial)
        elif not isinstance(constraint, FixCom):  # Moving all atoms together changes no label.
            raise InputError(
                f"a campaign can fix atoms or their x, y or z, but cannot keep its "
                f"{type(constraint).__name__}. Give `structures` without that constraint."
            )
    moves = (trials - atoms.positions).transpose(1, 0, 2)  # (atoms, trials, 3)
    fixed = (np.abs(moves) < _NIL).all(axis=1)
    if (oblique := np.linalg.matrix_rank(moves, _NIL) + fixed.sum(axis=1) != 3).any():
        raise InputError(
            f"atom {oblique.argmax()} is held along a direction other than x, y or z, which a "
            "campaign cannot keep. Fix it wholly, or turn the structure."
        )
    return fixed


def freed(atoms: Atoms) -> Atoms:
    """A copy for a labeller, which would give zeros as the forces on fixed atoms."""
    atoms = atoms.copy()
    atoms.set_constraint()
    return atoms
