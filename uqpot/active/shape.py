"""What kind of matter a structure is: a solid or something beside vacuum, and ionic or not."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from uqpot.structures.checks.pieces import NONMETALS

ANIONS = {"N", "O", "F", "S", "Cl", "Se", "Br", "I"}
_GAP = 6.0  # Å without an atom. Layered crystals' gaps reach 4.5, and a thinner one is no vacuum.


def bonded_axes(atoms: Atoms) -> np.ndarray:
    """(3,): whether the atoms reach their images along each of the cell's vectors."""
    cell = atoms.cell.complete()
    levels = np.sort(cell.scaled_positions(atoms.positions) % 1, axis=0)
    gaps = np.diff(levels, axis=0, append=levels[:1] + 1).max(axis=0) / cell.reciprocal().lengths()
    return atoms.pbc & (gaps < _GAP)


def is_metal(elements: Sequence[str]) -> bool:
    return bool(elements) and not np.isin(Atoms(elements).numbers, NONMETALS).any()


def is_ionic(atoms: Atoms) -> bool:
    """Whether it has anions, and a metal or a metalloid to give them electrons."""
    elements = set(atoms.symbols)
    has_cations = not np.isin(atoms.numbers, NONMETALS).all() or elements & {"B", "Si", "Ge"}
    return bool(has_cations and elements & ANIONS)
