"""Energies of the low-index surfaces: relaxed, stoichiometric, and not reconstructed."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ase import Atoms, units
from ase.build import surface
from ase.calculators.calculator import Calculator
from ase.neighborlist import neighbor_list

from uqpot.properties.crystal import Crystal, distinct_directions, index_name
from uqpot.properties.relaxation import Relaxation
from uqpot.properties.task import Quantity, Task

_THICKNESS, _VACUUM = 18.0, 16.0  # Å
_NOTICEABLE = 0.02  # eV, for both faces
_BOND_POWER = 8  # A pair counts as a bond in proportion to this inverse power of its distance.


def tasks(crystal: Crystal) -> Iterator[Task]:
    for plane in distinct_directions(crystal.rotations.transpose(0, 2, 1)):
        spacing = 1 / np.linalg.norm(plane @ crystal.atoms.cell.reciprocal())
        layers = int(np.ceil(_THICKNESS / spacing))
        relaxation = Relaxation()
        function = partial(_energy, crystal, plane, weakest_cut(crystal, plane), layers, relaxation)
        note = f"slab of {layers * spacing:.0f} Å"
        quantity = Quantity(f"surface_{index_name(plane)}", "J/m²", note)
        yield Task([quantity], function, caveat=partial(_reconstruction, relaxation))


def _reconstruction(relaxation: Relaxation, calculator: Calculator) -> str:
    return "reconstructs if disturbed" * bool(relaxation.instability(calculator) > _NOTICEABLE)


def _energy(
    crystal: Crystal,
    plane: tuple[int, ...],
    cut: float,
    layers: int,
    relaxation: Relaxation,
    calculator: Calculator,
) -> list[float]:
    """The mean of the slab's two faces."""
    rest = crystal.relaxed(calculator)
    per_atom = rest.get_potential_energy() / len(rest)
    slab = cleaved(rest, plane, cut, layers)
    excess = relaxation(slab, calculator).get_potential_energy() - len(slab) * per_atom
    area = np.linalg.norm(np.cross(slab.cell[0], slab.cell[1]))
    return [excess / (2 * area) / (units.J / units.m**2)]


def cleaved(cell: Atoms, plane: tuple[int, ...], cut: float, layers: int) -> Atoms:
    moved = cell.copy()
    moved.translate(-cut * np.array(plane) / np.dot(plane, plane) @ cell.cell.array)
    return surface(moved, plane, layers, vacuum=_VACUUM / 2, periodic=True)


def weakest_cut(crystal: Crystal, plane: tuple[int, ...]) -> float:
    """The height, in plane spacings, at which cleaving breaks the fewest bonds."""
    atoms = crystal.atoms
    heights = atoms.get_scaled_positions(wrap=False) @ plane
    first, lengths, vectors = neighbor_list("idD", atoms, 2.5 * crystal.bond)
    starts, rises = heights[first], atoms.cell.scaled_positions(vectors) @ plane
    levels = np.unique(heights.round(4) % 1)
    gaps = np.diff(levels, append=levels[0] + 1)
    cuts = (levels + gaps / 2)[gaps > 1e-3]
    crossings = np.abs(np.floor(starts + rises - cuts[:, None]) - np.floor(starts - cuts[:, None]))
    return float(cuts[(crossings @ (crystal.bond / lengths) ** _BOND_POWER).round(6).argmin()])
