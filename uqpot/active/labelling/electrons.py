"""The charge and the spin that a frame is labelled with."""

import numpy as np
from ase import Atoms

from uqpot.active.shape import ANIONS

# Starting moments in μB, for elements whose open d or f shell is magnetic in most surroundings.
# A moment that should vanish does so in the SCF, but one that starts at zero never grows.
_MAGNETIC = {"Cr": 3, "Mn": 4, "Fe": 3, "Co": 2, "Ni": 1, "U": 2, "Np": 3, "Pu": 5, "Am": 6}
_MAGNETIC |= {"Ce": 1, "Pr": 2, "Nd": 3, "Pm": 4, "Sm": 5, "Eu": 7, "Gd": 7}
_MAGNETIC |= {"Tb": 6, "Dy": 5, "Ho": 4, "Er": 3, "Tm": 2}
_MAGNETIC_IONS = {"V": 2, "Cu": 1, "Ru": 2, "Os": 2}  # whose metals are not magnetic


def charge_of(atoms: Atoms) -> int:
    return round(atoms.info.get("charge", atoms.get_initial_charges().sum()))


def multiplicity_of(atoms: Atoms) -> int:
    """As stated, or else the nearest to the starting moments that the electrons' count allows."""
    odd = (atoms.numbers.sum() - charge_of(atoms)) % 2
    pairs = round((abs(atoms.get_initial_magnetic_moments().sum()) - odd) / 2)
    return int(atoms.info.get("multiplicity", 2 * pairs + odd + 1))


def usual_moments(elements: set[str]) -> dict[str, int]:
    known = _MAGNETIC | (_MAGNETIC_IONS if elements & ANIONS else {})
    return {element: known[element] for element in elements & known.keys()}


def polarised(atoms: Atoms) -> Atoms:
    """A copy with starting moments, if it has none and may be magnetic."""
    atoms = atoms.copy()
    if atoms.get_initial_magnetic_moments().any():
        return atoms
    usual = usual_moments(set(atoms.symbols))
    moments = np.array([usual.get(symbol, 0) for symbol in atoms.symbols], dtype=float)
    if "multiplicity" in atoms.info or not (atoms.pbc.any() or usual):
        shares = moments if usual else np.ones(len(atoms))
        moments = (multiplicity_of(atoms) - 1) * shares / shares.sum()
    if moments.any():
        atoms.arrays["initial_magmoms"] = moments
    return atoms


def spin_kinds(atoms: Atoms, most: int) -> np.ndarray:
    """A starting moment for each atom, for a code that takes one for each kind of atom. Atoms of an
    element share their mean if they differ by less than high and low spin do, or, where that leaves
    more than ``most`` kinds, if they have the same sign."""
    moments = atoms.get_initial_magnetic_moments()
    if moments.ndim > 1:
        raise ValueError("Only VASP can be given non-collinear starting moments.")
    for sizes in np.round(moments), 0 * moments:
        rows = np.c_[atoms.numbers, np.sign(moments), sizes]
        kinds = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        if kinds.max() < most:
            break
    return (np.bincount(kinds, moments) / np.bincount(kinds))[kinds]
