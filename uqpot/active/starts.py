"""The structures that a campaign's walkers and first frames start from."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import make_supercell

from uqpot.errors import InputError
from uqpot.properties.crystal import Crystal, distinct_directions
from uqpot.properties.surfaces import cleaved, weakest_cut
from uqpot.structures.labels import settings_of, stored_fields, without_labels

_PLAIN_WASTE, _MOST_SEARCHED = 1.6, 64  # Past either, a cell is simply repeated along its sides.
_SLAB = 10.0  # Å thick


class Start(NamedTuple):
    atoms: Atoms
    is_slab: bool = False  # A barostat would close its vacuum.


def bare(atoms: Atoms) -> Atoms:
    """Without labels. The moments that a calculation ended with start the next, if none are set."""
    found, moments = without_labels(atoms), dict(stored_fields(atoms)).get("magmoms")
    if moments is not None and not found.has("initial_magmoms") and np.any(moments):
        found.set_initial_magnetic_moments(moments)
    return found


def starts_from(
    structures: Sequence[Atoms], width: float | None, vacancies: bool, surfaces: bool
) -> list[Start]:
    crystals = [atoms for atoms in structures if atoms.pbc.all()]
    if (vacancies or surfaces) and not crystals:
        raise InputError("Vacancies and surfaces need a structure that is periodic throughout.")
    found = [Start(widened(atoms, width)) for atoms in structures]
    for atoms in crystals * vacancies:
        whole = widened(atoms, width)
        for first in np.unique(whole.numbers, return_index=True)[1]:
            found.append(Start(whole[np.arange(len(whole)) != first]))
    for atoms in crystals * surfaces:
        found += (Start(slab, True) for slab in _slabs(atoms, width or 0.0))
    return found


def widened(atoms: Atoms, width: float | None) -> Atoms:
    """A small supercell in which no atom is within ``width`` of its own image."""
    if not width or not atoms.pbc.any() or atoms.info.get("charge"):
        return atoms
    reduced, steps = atoms.cell.minkowski_reduce()
    repeats = np.where(atoms.pbc, np.ceil(width / reduced.lengths().clip(1e-9) - 1e-9), 1)
    if repeats.max() == 1:
        return atoms
    matrix = np.diag(repeats.astype(int))
    if atoms.pbc.all():
        fewest = math.ceil(width**3 / math.sqrt(2) / reduced.volume)  # as close packing allows
        if _PLAIN_WASTE * fewest < repeats.prod() and fewest <= _MOST_SEARCHED:
            matrix = _sparse_lattice(reduced.array, width, fewest)
    wide = make_supercell(atoms, matrix @ steps)
    wide.set_cell(wide.cell.minkowski_reduce()[0])
    wide.wrap()
    wide.info = atoms.info.copy()
    return wide


def _sparse_lattice(cell: np.ndarray, width: float, fewest: int) -> np.ndarray:
    """The Hermite normal form of least determinant whose lattice has no vector under ``width``."""
    reach = np.ceil(width * np.linalg.norm(np.linalg.inv(cell), axis=0)).astype(int)
    points = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach))))
    lengths = np.linalg.norm(points @ cell, axis=1)
    x, y, z = points[(lengths > 0) & (lengths < width)].T
    for size in itertools.count(fewest):
        for a, d in itertools.product(range(1, size + 1), repeat=2):
            if size % (a * d) == 0:
                f = size // (a * d)
                b, c, e = np.indices((d, f, f)).reshape(3, -1, 1)
                first, second = x // a, (y - x // a * b) // d
                inside = (x % a == 0) & ((y - first * b) % d == 0)
                inside &= (z - first * c - second * e) % f == 0
                for k in np.flatnonzero(~inside.any(axis=1)):
                    return np.array([[a, b[k, 0], c[k, 0]], [0, d, e[k, 0]], [0, 0, f]])
    raise AssertionError


def _slabs(atoms: Atoms, width: float) -> Iterator[Atoms]:
    """One plane each with one, two and three indices that are not 0."""
    # A conventional cell would lose the atoms' moments and charges.
    crystal = Crystal(atoms) if settings_of(atoms) else Crystal.of(atoms)
    planes = distinct_directions(crystal.rotations.transpose(0, 2, 1))
    for _, (plane, *_) in itertools.groupby(planes, np.count_nonzero):
        layers = math.ceil(_SLAB * np.linalg.norm(plane @ crystal.atoms.cell.reciprocal()))
        slab = cleaved(crystal.atoms, plane, weakest_cut(crystal, plane), layers)
        slab.pbc, slab.info = [True, True, False], atoms.info.copy()
        slab = widened(slab, width)
        slab.pbc = True
        yield slab
