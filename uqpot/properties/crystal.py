"""A relaxed crystal in its conventional cell, and what its symmetry makes alike."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.cell import Cell
from ase.neighborlist import neighbor_list

from uqpot.properties.geometry.cells import (
    SYMMETRY_TOLERANCE,
    average_structure,
    conventional,
    symmetry_of,
)
from uqpot.properties.geometry.constraints import freedom
from uqpot.properties.geometry.vacuum import as_sheet, dimensions
from uqpot.properties.relaxation import Relaxation
from uqpot.structures.formats.crystals.occupancy import is_disordered, random_supercell

# Sites of a random supercell. docs/properties.md has the scatter between such cells.
_RANDOM_SITES = 200
# One of each opposite pair of the directions, or planes, whose indices are 0 and ±1.
LOW_INDICES = sorted(
    (each for each in itertools.product((1, 0, -1), repeat=3) if each > (0, 0, 0)),
    key=lambda each: (np.abs(each).sum(), -sum(each)),
)


@dataclass(frozen=True, eq=False)
class Crystal:
    """``atoms`` fixes the sites, cells and cuts. Each potential then relaxes them for itself."""

    atoms: Atoms
    is_sheet: bool = False  # Then it lies in the xy plane, and c only spans its vacuum.
    # Only phonons depend on masses, so the symmetry that isotopes break is kept for the rest.
    with_masses: "Crystal | None" = None
    average: "Crystal | None" = None  # of which ``atoms`` is a random supercell
    copies: tuple[int, ...] = (1, 1, 1)  # of the average's cell, along each axis
    is_polar: bool = False  # whether the model's charges split its optical phonons

    @classmethod
    def of(cls, structure: Atoms, cutoff: float = np.inf) -> "Crystal":
        """A gap wider than ``cutoff`` counts as vacuum."""
        disordered = is_disordered(structure)
        atoms = average_structure(structure) if disordered else structure
        is_sheet = dimensions(atoms, cutoff) == 2

        def standard(atoms: Atoms) -> Atoms:
            if not is_sheet:
                return conventional(atoms)
            # spglib may turn the vacuum to any axis.
            return as_sheet(conventional(as_sheet(atoms, cutoff)), cutoff)

        if disordered:
            return cls(standard(atoms), is_sheet)._filled_at_random()
        plain = atoms.copy()
        plain.set_masses(None)
        weighed = cls(standard(atoms), is_sheet) if atoms.has("masses") else None
        return cls(standard(plain), is_sheet, weighed)

    @classmethod
    def relaxed_from(
        cls, structure: Atoms, calculator: Calculator, cutoff: float = np.inf
    ) -> "Crystal":
        """Relaxing may raise the symmetry, so the cell is then found again."""
        start = cls.of(structure, cutoff)
        relaxed = start._relaxing(1e-3)((start.with_masses or start).atoms, calculator)
        relaxed.calc = None
        return replace(start, atoms=relaxed) if start.average else cls.of(relaxed, cutoff)

    def _filled_at_random(self) -> "Crystal":
        atoms = self.atoms.copy()
        atoms.pbc[2] = not self.is_sheet
        atoms = random_supercell(atoms, np.random.default_rng(0), _RANDOM_SITES)
        atoms.pbc = True
        copies = np.rint(atoms.cell.lengths() / self.atoms.cell.lengths()).astype(int)
        return Crystal(atoms, self.is_sheet, average=self, copies=tuple(copies))

    def afresh(self) -> "Crystal":
        """The same, with no memory of earlier relaxations."""
        return replace(self, with_masses=self.with_masses and self.with_masses.afresh())

    def relaxed(self, calculator: Calculator) -> Atoms:
        """The conventional cell at zero stress, with ``calculator`` attached."""
        return self._relaxation(self.atoms, calculator)

    def instability(self, calculator: Calculator) -> float:
        """In eV/atom, how much the energy falls once the cell may lose its symmetry."""
        self.relaxed(calculator)
        return self._relaxation.instability(calculator) / len(self.atoms)

    @cached_property
    def _relaxation(self) -> Relaxation:
        return self._relaxing(1e-5)

    def _relaxing(self, fmax: float) -> Relaxation:
        return Relaxation("plane" if self.is_sheet else "all", fmax)

    @cached_property
    def _symmetry(self) -> Any:
        """A random supercell stands for a crystal with the symmetry of its average."""
        return symmetry_of((self.average or self).atoms)

    @property
    def space_group(self) -> int:
        return int(self._symmetry.number)

    @property
    def symbol(self) -> str:
        """Of the space group."""
        return str(self._symmetry.international)

    @property
    def centring(self) -> str:
        if not self.is_sheet:
            return self.symbol[0]
        return "P" if self.symbol[0] == "P" else "C"

    @property
    def title(self) -> str:
        formula = self.atoms.get_chemical_formula("metal", empirical=not self.average)
        kind = "a sheet" if self.is_sheet else self.symbol
        return f"{formula}{' at random' * bool(self.average)}, {kind}"

    @property
    def rotations(self) -> np.ndarray:
        """(operations, 3, 3), acting on fractional coordinates."""
        return self._symmetry.rotations

    @cached_property
    def turns(self) -> np.ndarray:
        """(n, 3, 3): the point group in Cartesian axes, less what constraints on atoms break."""
        atoms = (self.average or self).atoms
        axes, free = atoms.cell.array.T, freedom(atoms)
        turns = axes @ np.unique(self.rotations, axis=0) @ np.linalg.inv(axes)
        return np.array(
            [each for each in turns if np.allclose(each @ free, free @ each, atol=1e-4)]
        )

    def unit_cell(self, relaxed: Atoms) -> Cell:
        """Of a random supercell, the average crystal's."""
        if self.average is None:
            return relaxed.cell
        axes = relaxed.cell.array / np.array(self.copies)[:, None]
        metric = (self.rotations.transpose(0, 2, 1) @ axes @ axes.T @ self.rotations).mean(axis=0)
        return Cell(np.linalg.cholesky(metric))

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
        found = [int(np.ceil(width / length - 1e-6)) for length in self.atoms.cell.lengths()]
        return [*found[:2], 1] if self.is_sheet else found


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
