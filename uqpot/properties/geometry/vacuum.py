"""Tells crystals from sheets, wires and molecules, whatever the file says is periodic."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.geometry import minkowski_reduce
from ase.neighborlist import neighbor_list

from uqpot.errors import InputError
from uqpot.properties.geometry.constraints import freedom, hold

# Å beyond two covalent radii, past which a gap is vacuum. The layers of graphite are 1.8 Å beyond
# theirs, and the molecules of solid hydrogen 2.6.
_WIDEST_GAP = 3.0
_VACUUM = 16.0  # Å between a sheet and its image, which is beyond any cutoff


class Body(NamedTuple):
    """Atoms that no vacuum separates."""

    shifts: dict[int, np.ndarray]  # for each atom, the cell vectors that take it to the others
    periods: np.ndarray  # (n, 3): lattice translations along which it goes on

    @property
    def dimensions(self) -> int:
        return int(np.linalg.matrix_rank(self.periods))


def bodies(atoms: Atoms, cutoff: float = np.inf) -> list[Body]:
    """To a potential, a gap beyond its ``cutoff`` is vacuum too."""
    reaches = covalent_radii[atoms.numbers] + _WIDEST_GAP / 2
    first, second, lengths, steps = neighbor_list("ijdS", atoms, reaches)
    first, second, steps = (each[lengths < cutoff] for each in (first, second, steps))
    starts = np.searchsorted(first, np.arange(len(atoms) + 1))
    shifts, owners = np.zeros((len(atoms), 3), int), np.full(len(atoms), -1)
    found = []
    for seed in (k for k in range(len(atoms)) if owners[k] < 0):
        members, owners[seed] = [seed], seed
        for atom in members:
            for pair in range(starts[atom], starts[atom + 1]):
                if owners[other := second[pair]] < 0:
                    owners[other], shifts[other] = seed, shifts[atom] + steps[pair]
                    members.append(other)
        loops = (shifts[first] + steps - shifts[second])[owners[first] == seed]
        periods = np.unique(np.vstack([loops, [0, 0, 0]]), axis=0)
        found.append(Body({k: shifts[k] for k in members}, periods))
    return found


def dimensions(atoms: Atoms, cutoff: float = np.inf) -> int:
    """3 for a crystal, layered or porous ones too; 2 for a sheet or slab; 1 for a wire; else 0."""
    return max((each.dimensions for each in bodies(atoms, cutoff)), default=0)


def as_sheet(atoms: Atoms, cutoff: float = np.inf) -> Atoms:
    """In one piece in the xy plane, with its shortest period along x and a standard vacuum."""
    sheet, *others = bodies(atoms, cutoff)
    if others:
        raise InputError(
            f"Vacuum divides this structure into {len(others) + 1} parts, which the model cannot "
            "hold at their distance. Give one sheet."
        )
    a, b = _periods_in_plane(sheet.periods) @ atoms.cell.array
    normal = np.cross(a, b) / np.linalg.norm(np.cross(a, b))
    a, b, _ = minkowski_reduce(np.array([a, b, normal]), [True, True, False])[0]
    a, b = sorted([a, b], key=lambda each: np.linalg.norm(each).round(6))
    b = -b if a @ b > 1e-6 else b
    x, z = (each / np.linalg.norm(each) for each in (a, np.cross(a, b)))
    turn = np.array([x, np.cross(z, x), z])
    shifts = np.array([sheet.shifts[k] for k in range(len(atoms))])
    positions = (atoms.positions + shifts @ atoms.cell.array) @ turn.T
    positions[:, 2] += _VACUUM / 2 - positions[:, 2].min()
    found = atoms.copy()
    found.cell = [turn @ a, turn @ b, [0, 0, positions[:, 2].max() + _VACUUM / 2]]
    found.positions, found.pbc = positions, True
    found.wrap()
    return hold(found, turn @ freedom(atoms) @ turn.T)


def _periods_in_plane(periods: np.ndarray) -> np.ndarray:
    """(2, 3): lattice vectors that span the plane of ``periods``, by Euclid's algorithm."""
    crosses = np.cross(periods[:, None], periods).reshape(-1, 3)
    heights, vectors = crosses[np.abs(crosses).sum(axis=1).argmax()], np.eye(3, dtype=int)
    while np.count_nonzero(heights) > 1:
        low, high = np.argsort(np.abs(heights))[-2:]
        times = heights[high] // heights[low]
        heights[high] -= times * heights[low]
        vectors[high] -= times * vectors[low]
    return vectors[heights == 0]
