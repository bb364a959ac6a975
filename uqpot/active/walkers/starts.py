"""The structures that a campaign's walkers and first frames start from."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import make_supercell
from ase.geometry import minkowski_reduce

from uqpot.active.fixed_atoms import fixed_in, freed
from uqpot.active.labelling.electrons import charge_of
from uqpot.active.shape import bonded_axes
from uqpot.active.store import ANCHOR, CENTRE, MAKER, REPEATS
from uqpot.active.walkers.far_frames import elongated
from uqpot.errors import InputError
from uqpot.properties.crystal import Crystal, distinct_directions
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.imperfections.surfaces import cleaved, weakest_cut
from uqpot.structures.formats.crystals.occupancy import RECORD, is_disordered, random_supercell
from uqpot.structures.formats.findings import with_fixed
from uqpot.structures.labels import settings_of, stored_fields, without_labels

_PLAIN_WASTE, _MOST_SEARCHED = 1.6, 64  # Past either, a cell is simply repeated along its sides.
_SLAB = 10.0  # Å thick
_FEWEST_SITES = 32  # of a random supercell, which then has the stated shares to within 0.02


class Start(NamedTuple):
    atoms: Atoms  # of a disordered structure, one arrangement
    draw: Callable[[np.random.Generator], Atoms] | None = None  # gives another
    unit: Atoms | None = None  # the cell that it repeats, if long cells are to be made of that

    @property
    def keeps_cell(self) -> bool:
        """A barostat would close a vacuum, and move fixed atoms."""
        return bool(self.atoms.constraints) or dimensions(self.atoms) < 3

    def long(self, turn: int, max_atoms: int) -> "Start":
        """In a long, thin cell, if it can be."""
        atoms = self.unit and elongated(self.unit, turn, max_atoms)
        return Start(atoms) if atoms else self

    def drawn(self, rng: np.random.Generator) -> Atoms:
        return self.draw(rng) if self.draw else self.atoms.copy()


def bare(atoms: Atoms) -> Atoms:
    """Without labels, and with its masses and fixed atoms. The moments that a calculation ended
    with start the next, if none are set."""
    found, moments = without_labels(atoms), dict(stored_fields(atoms)).get("magmoms")
    if moments is not None and not found.has("initial_magmoms") and np.any(moments):
        found.set_initial_magnetic_moments(moments)
    if atoms.has("masses"):
        found.set_masses(atoms.get_masses())
    for name in MAKER, REPEATS, CENTRE, RECORD, ANCHOR, "adsorbate_info":  # ASE cannot write that.
        found.info.pop(name, None)
    with suppress(InputError):  # A campaign has refused these in any structure that is to move.
        return with_fixed(found, fixed_in(atoms))
    return with_fixed(found, np.zeros((len(atoms), 3), dtype=bool))


def starts_from(
    structures: Sequence[Atoms],
    width: float | None,
    vacancies: bool,
    surfaces: bool,
    long: bool = False,
) -> list[Start]:
    crystals = [atoms for atoms in structures if bonded_axes(atoms).all()]
    periodic = [atoms for atoms in structures if atoms.pbc.all()]
    if (vacancies and not periodic) or (surfaces and not crystals):
        raise InputError("Vacancies and surfaces need a structure that is periodic throughout.")
    found = [_start(partial(_filled, atoms, width), atoms) for atoms in structures]
    for index, (start, atoms) in enumerate(zip(found, structures, strict=True) if long else ()):
        found[index] = start._replace(unit=start.atoms if start.draw else bare(atoms))
    for atoms in periodic * vacancies:
        for number in np.unique(_filled(atoms, width, np.random.default_rng(0)).numbers):
            found.append(_start(partial(_with_vacancy, atoms, width, number), atoms))
    for atoms in crystals * surfaces:
        for slab in _slabs(atoms, width or 0.0):
            found.append(_start(partial(_filled, slab, 0), slab))
    return found


def _start(draw: Callable[[np.random.Generator], Atoms], source: Atoms) -> Start:
    return Start(draw(np.random.default_rng(0)), draw if is_disordered(source) else None)


def _filled(atoms: Atoms, width: float | None, rng: np.random.Generator) -> Atoms:
    if is_disordered(atoms):
        return bare(random_supercell(widened(atoms, width), rng, _FEWEST_SITES if width else 0))
    return widened(bare(atoms), width)


def _with_vacancy(
    atoms: Atoms, width: float | None, number: int, rng: np.random.Generator
) -> Atoms:
    whole = _filled(atoms, width, rng)
    fixed = fixed_in(whole)
    sites = np.flatnonzero(whole.numbers == number)
    kept = np.arange(len(whole)) != sites[fixed[sites].any(axis=1).argmin()]
    found = with_fixed(freed(whole)[kept], fixed[kept])
    if whole.get_initial_charges().any():  # The atom leaves with its own electrons.
        found.info = found.info | {"charge": charge_of(whole)}
    return found


def widened(atoms: Atoms, width: float | None) -> Atoms:
    """A small supercell in which no atom is within ``width`` of its image. Vacuum stays single."""
    if not width or charge_of(atoms) or atoms.info.get("multiplicity", 1) > 1:
        return atoms
    if not (axes := bonded_axes(atoms)).any():
        return atoms
    reduced, steps = minkowski_reduce(atoms.cell.complete(), axes)
    lengths = np.linalg.norm(reduced, axis=1)
    if (repeats := np.where(axes, np.ceil(width / lengths - 1e-9), 1)).max() == 1:
        return atoms
    matrix = np.diag(repeats.astype(int))
    if axes.all():
        fewest = math.ceil(width**3 / math.sqrt(2) / atoms.cell.volume)  # as close packing allows
        if _PLAIN_WASTE * fewest < repeats.prod() and fewest <= _MOST_SEARCHED:
            matrix = _sparse_lattice(np.asarray(reduced), width, fewest)
    plain = freed(atoms)
    plain.cell = atoms.cell.complete()
    plain.arrays["fixed"] = fixed_in(atoms)
    wide = make_supercell(plain, matrix @ steps, wrap=False)
    wide.set_cell(minkowski_reduce(wide.cell, axes)[0] * atoms.cell.array.any(axis=1)[:, None])
    wide.wrap(pbc=axes)
    wide.info = atoms.info.copy()
    return with_fixed(wide, wide.arrays.pop("fixed"))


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
    # A conventional cell would lose the atoms' moments, charges, masses and occupancies.
    is_plain = not (settings_of(atoms) or atoms.has("masses") or is_disordered(atoms))
    crystal = Crystal.of(freed(atoms)) if is_plain else Crystal(freed(atoms))
    planes = distinct_directions(crystal.rotations.transpose(0, 2, 1))
    for _, (plane, *_) in itertools.groupby(planes, np.count_nonzero):
        layers = math.ceil(_SLAB * np.linalg.norm(plane @ crystal.atoms.cell.reciprocal()))
        slab = cleaved(crystal.atoms, plane, weakest_cut(crystal, plane), layers)
        slab.info = atoms.info.copy()
        yield widened(slab, width)
