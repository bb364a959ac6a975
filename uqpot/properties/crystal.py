"""A relaxed crystal in its conventional cell, and what its symmetry makes alike."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.neighborlist import neighbor_list

from uqpot.errors import InputError
from uqpot.properties.relaxation import Relaxation

SYMMETRY_TOLERANCE = 0.01  # Å
# One of each opposite pair of the directions, or planes, whose indices are 0 and ±1.
LOW_INDICES = sorted(
    (each for each in itertools.product((1, 0, -1), repeat=3) if each > (0, 0, 0)),
    key=lambda each: (np.abs(each).sum(), -sum(each)),
)


@dataclass(frozen=True, eq=False)
class Crystal:
    """``atoms`` fixes the sites, cells and cuts. Each potential then relaxes them for itself."""

    atoms: Atoms

    @classmethod
    def of(cls, structure: Atoms) -> "Crystal":
        return cls(_conventional(structure))

    @classmethod
    def relaxed_from(cls, structure: Atoms, calculator: Calculator) -> "Crystal":
        if not (len(structure) and structure.pbc.all() and structure.cell.rank == 3):
            raise InputError(
                "Properties need a crystal: atoms in a cell that is periodic in three directions."
            )
        if not (np.isfinite(structure.positions).all() and np.isfinite(structure.cell).all()):
            raise InputError("The structure's positions or cell are not finite.")
        return cls.of(Relaxation("all")(_conventional(structure), calculator))

    def relaxed(self, calculator: Calculator) -> Atoms:
        """The conventional cell at zero stress, with ``calculator`` attached."""
        return self._relaxation(self.atoms, calculator)

    @cached_property
    def _relaxation(self) -> Relaxation:
        return Relaxation("all", fmax=1e-5)

    @cached_property
    def _symmetry(self) -> Any:
        return _symmetry_of(self.atoms)

    @property
    def space_group(self) -> int:
        return int(self._symmetry.number)

    @property
    def symbol(self) -> str:
        """Of the space group. Its first letter is the cell's centring."""
        return str(self._symmetry.international)

    @property
    def title(self) -> str:
        formula = self.atoms.get_chemical_formula("metal", empirical=True)
        return f"{formula}, {self.symbol}"

    @property
    def rotations(self) -> np.ndarray:
        """(operations, 3, 3), acting on fractional coordinates."""
        return self._symmetry.rotations

    def images(self, point: np.ndarray) -> np.ndarray:
        """(operations, 3): where each operation takes a point, in fractional coordinates."""
        return self.rotations @ point + self._symmetry.translations

    def separations(self, points: np.ndarray, point: np.ndarray) -> np.ndarray:
        """In Å, between fractional points that are close or are periodic images of such."""
        return np.linalg.norm(((points - point + 0.5) % 1 - 0.5) @ self.atoms.cell.array, axis=1)

    def site_rotations(self, point: np.ndarray) -> np.ndarray:
        return self.rotations[self.separations(self.images(point), point) < SYMMETRY_TOLERANCE]

    @cached_property
    def sites(self) -> dict[str, int]:
        """An atom of each distinct site, by name: Si, or O1 and O2 if there are several."""
        firsts = np.unique(self._symmetry.equivalent_atoms).tolist()
        symbols = [self.atoms.symbols[index] for index in firsts]
        return {
            symbol + (str(symbols[: k + 1].count(symbol)) * (symbols.count(symbol) > 1)): index
            for k, (symbol, index) in enumerate(zip(symbols, firsts, strict=True))
        }

    @property
    def elements(self) -> list[str]:
        return list(dict.fromkeys(self.atoms.symbols))

    @cached_property
    def bond(self) -> float:
        """The shortest distance between atoms."""
        reach = 1.5 * (self.atoms.get_volume() / len(self.atoms)) ** (1 / 3)
        return float(neighbor_list("d", self.atoms, reach).min())

    def repeats(self, width: float) -> list[int]:
        """For a supercell in which no image is nearer than ``width`` along a cell vector."""
        return [int(np.ceil(width / length - 1e-6)) for length in self.atoms.cell.lengths()]


def distinct_directions(rotations: np.ndarray) -> Iterator[tuple[int, ...]]:
    """One of each set of ``LOW_INDICES`` that ``rotations`` or a reversal make alike."""
    seen: set[tuple[int, ...]] = set()
    for indices in LOW_INDICES:
        if indices not in seen:
            images = rotations @ indices
            seen.update(map(tuple, np.vstack([images, -images]).tolist()))
            yield indices


def index_name(indices: tuple[int, ...]) -> str:
    return "".join(map(str, indices))


def _symmetry_of(atoms: Atoms) -> Any:
    import spglib

    cell = atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers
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


def _conventional(atoms: Atoms) -> Atoms:
    found = _symmetry_of(atoms)
    return Atoms(
        found.std_types, cell=found.std_lattice, scaled_positions=found.std_positions, pbc=True
    )
