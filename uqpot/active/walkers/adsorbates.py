"""Atoms and molecules on the distinct sites of a slab, on their way off it, and alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.build import molecule
from ase.collections import g2
from ase.data import atomic_numbers, covalent_radii
from ase.formula import Formula
from ase.geometry import minkowski_reduce
from ase.optimize import FIRE
from scipy.spatial import Delaunay, Voronoi

from uqpot.active.fixed_atoms import fixed_in, freed
from uqpot.active.shape import bonded_axes
from uqpot.errors import InputError
from uqpot.properties.geometry.vacuum import bodies, dimensions
from uqpot.structures.formats.findings import with_fixed
from uqpot.structures.labels import without_labels
from uqpot.structures.readers import read_structures

_MOST_SITES = 8  # of one slab
_NEAREST, _ALIKE = 9, 0.15  # Two sites are one if so many atoms lie within so many Å of their own.
_TOUCHING = 0.05  # Å
_BOX = 7.0  # Å around an adsorbate that is alone
_STRETCHES = 1.0, 0.93, 1.05
_FIRST_LIFTS, _LIFT = (0.5, 1.2, 2.2), 0.15  # Å
_FARTHEST, _LEAST_ROOM = 6.0, 3.0  # Å: of a lift, and between an adsorbate and the next slab


class Adsorbed(NamedTuple):
    atoms: Atoms  # the slab, and then the adsorbate
    size: int  # of the adsorbate
    normal: np.ndarray
    room: float  # Å that it can rise before it is half way to the next slab

    def lifted(self, height: float, atoms: Atoms | None = None) -> Atoms:
        found = (atoms or self.atoms).copy()
        found.positions[-self.size :] += height * self.normal
        return found

    def first_frames(self) -> list[Atoms]:
        return [self.lifted(height) for height in _FIRST_LIFTS if height < self.room]

    def pull(self, calculator: Any) -> None:
        """A walker's function: it settles on its site, and is then lifted off."""
        atoms = self.atoms.copy()
        atoms.calc = calculator
        FIRE(atoms, logfile=None, maxstep=0.1).run(0.05, 30)
        for height in np.arange(_LIFT, self.room, _LIFT):
            calculator.get_potential_energy(self.lifted(height, atoms))


def adsorbate_named(name: str, home: Path) -> Atoms:
    """An element, a small molecule's formula, or a file."""
    if name in atomic_numbers:
        return Atoms(name)
    if (path := home / Path(name).expanduser()).is_file():
        _, atoms = next(read_structures(path))
        if len(parts := bodies(atoms)) != 1 or parts[0].dimensions:
            raise InputError(f"An adsorbate is one atom or molecule, and {path} is not.")
        whole = without_labels(atoms)
        whole.positions += np.array([parts[0].shifts[k] for k in range(len(atoms))]) @ atoms.cell
        whole.pbc, whole.cell = False, None
        return whole
    try:
        same = [each for each in g2.names if g2[each].symbols.formula == Formula(name)]
    except ValueError:
        same = []
    if name in g2.names or len(same) == 1:
        return molecule(name if name in g2.names else same[0])
    choice = f"Name one of {', '.join(same)}" if same else "Give a formula such as CO"
    raise InputError(
        f"The adsorbate '{name}' is no one molecule, and no file. {choice}, or a file."
    )


def alone(adsorbate: Atoms) -> Iterator[Atoms]:
    """The references of an adsorption energy."""
    for stretch in _STRETCHES[: 1 if len(adsorbate) == 1 else None]:
        atoms = adsorbate.copy()
        atoms.positions *= stretch
        if atoms.pbc.any():  # A face of its box may cut it.
            atoms.cell = atoms.cell * stretch
        else:
            atoms.center(vacuum=_BOX)
        yield atoms


def is_slab(atoms: Atoms) -> bool:
    return bonded_axes(atoms).sum() == 2 and dimensions(atoms) == 2


def placed(slab: Atoms, adsorbate: Atoms) -> Iterator[Adsorbed]:
    """On each site, with each of its elements in turn pointing down. Hydrogen binds only alone."""
    face = _Face(slab)
    ends = {number: k for k, number in enumerate(adsorbate.numbers) if number > 1} or {1: 0}
    for end in ends.values():
        upright = adsorbate.copy()
        upright.positions -= upright.positions[end]
        upright.arrays.pop("initial_magmoms", None)  # A bond to the surface quenches them.
        if np.linalg.norm(body := upright.positions.sum(axis=0)) > _TOUCHING:
            upright.rotate(body, face.normal)
        for site in face.sites(upright[[end]]):
            own = upright.copy()
            own.positions += face.landing(upright, site)
            if (room := face.room(own)) <= 0:
                raise InputError("A slab has too little vacuum for its adsorbate. Widen its cell.")
            fixed = np.vstack([fixed_in(slab), np.zeros((len(own), 3), bool)])
            yield Adsorbed(with_fixed(freed(slab) + own, fixed), len(own), face.normal, room)


class _Face:
    """The side of a slab that lies away from its fixed atoms, or else its upper one."""

    def __init__(self, slab: Atoms) -> None:
        axes, cell = bonded_axes(slab), slab.cell.complete().array
        normal = np.cross(*cell[axes])
        normal *= np.sign(normal @ cell[~axes][0]) / np.linalg.norm(normal)
        places = slab.positions.copy()
        for part in bodies(slab):
            places[[*part.shifts]] += np.array([*part.shifts.values()]) @ cell
        held, heights = fixed_in(slab).any(axis=1), places @ normal
        self.normal = -normal if held.any() and heights[held].mean() > heights.mean() else normal
        self._period = abs(cell[~axes][0] @ normal) if slab.pbc[~axes][0] else np.inf
        self._plane = minkowski_reduce([*cell[axes], normal], [True, True, False])[0][:2]
        self._inverse = np.linalg.pinv(self._plane)
        places -= np.floor(places @ self._inverse + 1e-6) @ self._plane
        steps = np.indices((5, 5)).reshape(2, -1).T - 2
        self._own = places
        self._places = (places + (steps @ self._plane)[:, None]).reshape(-1, 3)
        self._numbers = np.tile(slab.numbers, len(steps))

    def landing(self, adsorbate: Atoms, site: np.ndarray) -> np.ndarray:
        """Where its origin rests when it is lowered until a bond forms. NaN over a hole."""
        site = site - (site @ self.normal) * self.normal
        offsets = self._places - (adsorbate.positions + site)[:, None]
        heights = offsets @ self.normal
        bonds = covalent_radii[adsorbate.numbers][:, None] + covalent_radii[self._numbers]
        squares = bonds**2 - (offsets**2).sum(axis=2) + heights**2
        rests = (heights + np.sqrt(squares.clip(0)))[squares > 0]
        return site + self.normal * (rests.max() if len(rests) else np.nan)

    def room(self, adsorbate: Atoms) -> float:
        heights, own = self._own @ self.normal, adsorbate.positions @ self.normal
        above, below = heights.min() + self._period - own.max(), own.min() - heights.max()
        return min((above - below) / 2, _FARTHEST) if above > _LEAST_ROOM else 0.0

    def sites(self, atom: Atoms) -> list[np.ndarray]:
        """Hollows, bridges and tops of the atoms that are open to the vacuum."""
        bonds = covalent_radii[atom.numbers[0]] + covalent_radii[self._numbers[: len(self._own)]]
        above = [(self.landing(atom, each) - each) @ self.normal for each in self._own]
        tops = self._places[np.resize(above < bonds + _TOUCHING, len(self._places))]
        flat = tops @ (basis := np.linalg.qr(self._plane.T)[0])
        corners = Delaunay(flat).simplices
        bridges = (flat[corners] + flat[np.roll(corners, 1, axis=1)]).reshape(-1, 2) / 2
        points = np.vstack([Voronoi(flat).vertices, bridges, flat]) @ basis.T
        found: list[tuple[np.ndarray, np.ndarray]] = []
        for point in points[(np.floor(points @ self._inverse + 1e-4) == 0).all(axis=1)]:
            distances = np.linalg.norm(self._places - self.landing(atom, point), axis=1)
            nearest = [np.sort(distances[self._numbers == z]) for z in np.unique(self._numbers)]
            key = np.concatenate([each[:_NEAREST] for each in nearest])
            if np.isfinite(key).all() and all(abs(key - k).max() > _ALIKE for _, k in found):
                found.append((point, key))
        return [point for point, _ in found[:: -(-len(found) // _MOST_SITES)]]
