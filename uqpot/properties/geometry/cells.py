"""A structure's symmetry and conventional cell, keeping all that tells its atoms apart."""

import warnings
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.properties.geometry.constraints import freedom, hold
from uqpot.structures.formats.crystals.occupancy import KINDS, RECORD, sublattices
from uqpot.structures.formats.crystals.sites import Site, filled

SYMMETRY_TOLERANCE = 0.01  # Å


def symmetry_of(atoms: Atoms) -> Any:
    """spglib's dataset, whose types are the indices of the first atom of each sort."""
    import spglib

    cell = atoms.cell.array, atoms.get_scaled_positions(), _sorts(atoms)
    with warnings.catch_warnings():
        # By its version, spglib fails with None or with an error, and warns of that change.
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            found = spglib.get_symmetry_dataset(cell, SYMMETRY_TOLERANCE)
        except getattr(spglib, "SpglibError", ()):
            found = None
    if found is None:
        raise InputError("The structure's symmetry cannot be found. Do two of its atoms overlap?")
    return found


def conventional(atoms: Atoms) -> Atoms:
    """With the masses, constraints and occupancies of ``atoms``."""
    found = symmetry_of(atoms)
    sources, turn = found.std_types, found.std_rotation_matrix
    cell = Atoms(
        atoms.numbers[sources],
        cell=found.std_lattice,
        scaled_positions=found.std_positions,
        masses=atoms.get_masses()[sources] if atoms.has("masses") else None,
        pbc=True,
    )
    if parts := sublattices(atoms):
        shares = {site: each.shares for each in parts for site in each.sites.tolist()}
        cell.arrays[KINDS] = np.arange(len(cell))
        cell.info[RECORD] = {str(k): shares[s] for k, s in enumerate(sources) if s in shares}
    return hold(cell, turn @ freedom(atoms)[sources] @ turn.T)


def average_structure(atoms: Atoms) -> Atoms:
    """One atom to each site, where a PDB or CASTEP file has one for each of its occupants."""
    shares = {site: each.shares for each in sublattices(atoms) for site in each.sites.tolist()}
    usual, fractions = Atoms(atoms.numbers).get_masses(), atoms.get_scaled_positions()
    sites = [
        Site(f"atom {k + 1}", element, mass, fractions[k], share)
        for k, (symbol, mass) in enumerate(zip(atoms.symbols, usual, strict=True))
        for element, share in shares.get(k, {symbol: 1.0}).items()
    ]
    found = filled(sites, np.eye(3, 4)[None], atoms.cell.complete()).atoms
    found.set_masses(None)
    found.pbc = atoms.pbc
    return found


def _sorts(atoms: Atoms) -> list[int]:
    """Atoms are alike if their element, mass, freedom to move and occupancies are."""
    occupants = [""] * len(atoms)
    for part in sublattices(atoms):
        for site in part.sites:
            occupants[site] = str(sorted(part.shares.items()))
    numbers = np.c_[atoms.numbers, atoms.get_masses(), freedom(atoms).reshape(-1, 9)].round(3)
    firsts: dict[tuple[Any, ...], int] = {}
    return [firsts.setdefault((*numbers[k], occupants[k]), k) for k in range(len(atoms))]
