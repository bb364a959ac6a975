"""Finds the forces that a constraint has replaced, which are no labels."""

import numpy as np
from ase import Atoms, constraints

from uqpot.structures.pairs import pairs_within

# Constraints that take a part off single atoms' forces. True forces already meet the others, such
# as a fixed centre of mass or a symmetry.
_PROJECTING = (
    constraints.FixAtoms,
    constraints.FixCartesian,
    constraints.FixScaled,
    constraints.FixedLine,
    constraints.FixedPlane,
    constraints.FixBondLengths,
)
_ROUNDING = 1e-7  # eV/Å, in a file of eight decimals
_REACH = 6.0  # Å: an atom that has no cause for a force within this has a very small one
_BALANCED = 1e-3  # of one neighbour's pull: what positions of four decimals leave of a zero
_MOST_BY_CHANCE = 1e-2  # of a frame's components: labels of two decimals round fewer to zero


def zeroed_atoms(atoms: Atoms, forces: np.ndarray) -> np.ndarray:
    """(atoms,): whether each one's force has lost a part."""
    unexplained = _zero_without_cause(atoms, forces)
    if not (forces.any() or unexplained.any()):  # a perfect crystal, held or not
        return unexplained
    return unexplained | _projected(atoms, forces)


def _projected(atoms: Atoms, forces: np.ndarray) -> np.ndarray:
    """Atoms whose constraint would change any other force, and leaves this one as it is."""
    projecting = [each for each in atoms.constraints if isinstance(each, _PROJECTING)]
    if not projecting:
        return np.zeros(len(atoms), bool)
    adjusted = forces.copy(), np.random.default_rng(0).normal(size=forces.shape)
    before = np.array(adjusted)
    for constraint in projecting:
        for each in adjusted:
            constraint.adjust_forces(atoms, each)
    changed, constrained = abs(adjusted - before).max(axis=2) > _ROUNDING
    return constrained & ~changed


def _zero_without_cause(atoms: Atoms, forces: np.ndarray) -> np.ndarray:
    """Most formats drop the constraints. An exact zero is true where symmetry makes it so, and
    then any pair potential gives that zero too."""
    zeros = forces == 0
    if zeros.any():
        centres, neighbours, vectors = pairs_within(atoms, _REACH)
        lengths = np.linalg.norm(vectors, axis=1).clip(_ROUNDING)
        strengths = (1 - lengths / _REACH) ** 2 * np.log(2 + atoms.numbers[neighbours]) / lengths
        pulls = np.zeros_like(forces)
        np.add.at(pulls, centres, strengths[:, None] * vectors)
        zeros &= abs(pulls) > _BALANCED
    if zeros.sum() > max(_MOST_BY_CHANCE * zeros.size, 1):
        return zeros.any(axis=1)
    return zeros.any(axis=1) & ~forces.any(axis=1)
