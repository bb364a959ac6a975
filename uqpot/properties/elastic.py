"""Elastic constants, from the stress of strained cells whose atoms have relaxed."""

from collections.abc import Iterator

import numpy as np
from ase import units
from ase.calculators.calculator import Calculator

from uqpot.descriptors.base import VOIGT
from uqpot.properties.crystal import Crystal
from uqpot.properties.relaxation import Relaxation
from uqpot.properties.task import Quantity, Task

_STRAIN = 0.003
_USUAL = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2), (3, 3), (4, 4), (5, 5)]
_ORDER = _USUAL + [(i, j) for i in range(6) for j in range(i, 6) if (i, j) not in _USUAL]
# (6, 3, 3): the tensor of each unit Voigt strain, in which a shear counts twice.
_STRAINS = np.einsum("ka,kb->kab", np.eye(3)[VOIGT[0]], np.eye(3)[VOIGT[1]])
_STRAINS = (_STRAINS + _STRAINS.transpose(0, 2, 1)) / 2


def tasks(crystal: Crystal) -> Iterator[Task]:
    constants = _independent(crystal)
    columns = {j for _, j in constants}
    relaxations = {(j, sign): Relaxation(fmax=1e-5) for j in columns for sign in (1, -1)}

    def elastic_constants(calculator: Calculator) -> list[float]:
        rest, stiffness = crystal.relaxed(calculator), np.zeros((6, 6))
        for (j, sign), relaxation in relaxations.items():
            atoms = rest.copy()
            atoms.set_cell(rest.cell @ (np.eye(3) + sign * _STRAIN * _STRAINS[j]), scale_atoms=True)
            stiffness[:, j] += sign * relaxation(atoms, calculator).get_stress() / (2 * _STRAIN)
        return [stiffness[each] / units.GPa for each in constants]

    yield Task([Quantity(f"C{i + 1}{j + 1}", "GPa") for i, j in constants], elastic_constants)


def _independent(crystal: Crystal) -> list[tuple[int, int]]:
    """The constants that symmetry neither makes zero nor ties to earlier ones."""
    axes = crystal.atoms.cell.array.T
    turns = axes @ np.unique(crystal.rotations, axis=0) @ np.linalg.inv(axes)
    turned = np.einsum("gab,kbc,gdc->gkad", turns, _STRAINS, turns)
    rows: list[np.ndarray] = []
    found = []
    for i, j in _ORDER:
        # A constant is the stiffness contracted with this tensor, so with its symmetric part.
        tensor = np.einsum("gab,gcd->abcd", turned[:, i], turned[:, j]) / len(turns)
        row = (tensor + tensor.transpose(2, 3, 0, 1)).ravel()
        if np.linalg.matrix_rank(np.array([*rows, row]), tol=1e-6) > len(rows):
            rows.append(row)
            found.append((i, j))
    return found
