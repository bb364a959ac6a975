"""Masses that a file states, and the elements that they point to."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers, chemical_symbols

from uqpot.structures.formats.findings import Malformed

HYDROGENS = {"D": 2.014102, "T": 3.016049}
_TABLES_DIFFER = 0.06  # u; as for germanium, which has been 72.59, 72.64 and 72.63
_ISOTOPES = 0.26  # of the usual mass; helium-3 is a quarter lighter
_PLACEHOLDER = 1.5  # u; inputs that need no masses often hold 0 or 1 in their place
_LAST = atomic_numbers["Cm"]  # Beyond it, tables give several elements one mass number.


def keep_masses(atoms: Atoms, masses: np.ndarray) -> None:
    """NaN is no statement. The usual masses, to the digits that files give, need no record."""
    usual = atomic_masses[atoms.numbers]
    masses = np.where(masses > _PLACEHOLDER, masses, usual)
    if not np.allclose(masses, usual, rtol=1e-3):
        atoms.set_masses(masses)


def element_weighing(mass: float, expected: str | None, others: Sequence[str] = ()) -> str:
    """The element of a LAMMPS atom type. ``expected`` is what ``--types`` makes it, if given.

    The nearest usual mass would take silicon-30 for phosphorus, and tritium for helium.
    """
    if expected and mass == 1:
        return expected
    errors = np.abs(atomic_masses[1 : _LAST + 1] - mass)
    reach = 0.5 if mass == round(mass) else 0.1 if mass == round(mass, 1) else _TABLES_DIFFER
    usual = [chemical_symbols[k + 1] for k in np.argsort(errors) if errors[k] <= reach]
    if known := [element for element in (expected, *others) if element in usual]:
        return str(known[0])
    if len(usual) == 1 or (usual and mass != round(mass)):
        return usual[0]
    for element in filter(None, [] if usual else [expected, "H"]):
        if is_isotope(mass, element):
            return element
    raise Malformed(
        f"a mass of {mass:g} does not tell the element. Name it in the file, as in "
        "'1 29.974 # Si' under Masses, or give the element of each atom type with --types"
    )


def is_isotope(mass: float, element: str) -> bool:
    if element == "H":
        return 0.99 < mass < 3.1
    return bool(abs(mass / atomic_masses[atomic_numbers[element]] - 1) <= _ISOTOPES)
