"""Formation energies of neutral point defects, relaxed in a supercell of fixed shape and volume.

In a compound, the chemical potentials add up to the crystal's energy, and give each element's
first vacancy the same formation energy. That needs no structure but the crystal's own.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
from ase import Atom, Atoms
from ase.calculators.calculator import Calculator
from ase.geometry import find_mic

from uqpot.errors import warn
from uqpot.properties.crystal import Crystal, distinct_directions, index_name
from uqpot.properties.imperfections.voids import voids
from uqpot.properties.relaxation import Relaxation
from uqpot.properties.task import Quantity, Task

_WIDTH = 10.0  # Å, of the supercell
_MOST = 24  # of each kind of defect
_ROOM = 0.85  # of a bond: how near to an added atom another may start
_NOTICEABLE = 0.01  # eV
_POTENTIALS = "all elements' first vacancies cost the same"


@dataclass(frozen=True)
class _Defect:
    """``change`` makes it in a supercell, and is given the conventional cell's vectors too."""

    crystal: Crystal
    change: Callable[[Atoms, np.ndarray], None]
    relaxation: Relaxation = field(default_factory=Relaxation)

    def excess(self, calculator: Calculator) -> tuple[float, Counter[str]]:
        """Its energy and atoms, less those of the perfect supercell."""
        rest = self.crystal.relaxed(calculator)
        atoms = rest.repeat(self.crystal.repeats(_WIDTH))
        perfect, added = rest.get_potential_energy() * len(atoms) / len(rest), Counter[str]()
        added.subtract(atoms.symbols)
        self.change(atoms, rest.cell.array)
        added.update(atoms.symbols)
        return self.relaxation(atoms, calculator).get_potential_energy() - perfect, added


def vacancies(crystal: Crystal) -> Iterator[Task]:
    if len(crystal.elements) > 1:
        names = [Quantity(f"mu_{each}", "eV", _POTENTIALS) for each in crystal.elements]
        yield Task(names, lambda calculator: [*_potentials(crystal, calculator).values()])
    yield from _tasks(crystal, {f"vacancy_{k}": v for k, v in _vacancies(crystal).items()})


def antisites(crystal: Crystal) -> Iterator[Task]:
    defects = {
        f"antisite_{element}_on_{site}": _Defect(crystal, partial(_substitute, index, element))
        for site, index in crystal.sites.items()
        for element in crystal.elements
        if element != crystal.atoms.symbols[index]
    }
    yield from _tasks(crystal, defects)


def interstitials(crystal: Crystal) -> Iterator[Task]:
    room, fractions = _ROOM * crystal.bond, crystal.atoms.get_scaled_positions()
    inserted, notes = {}, {}
    for shape, point in voids(crystal).items():
        for element in crystal.elements:
            name = f"interstitial_{element}_{shape}"
            inserted[name] = _Defect(crystal, partial(_insert, point, element, room))
            notes[name] = "from " + " ".join(f"{each:g}" for each in point.round(3) + 0.0)
    split = {
        f"interstitial_{site}_split_{index_name(axis)}": _Defect(
            crystal, partial(_split, index, axis, room)
        )
        for site, index in crystal.sites.items()
        for axis in distinct_directions(crystal.site_rotations(fractions[index]))
    }
    yield from _tasks(crystal, inserted, notes)
    yield from _tasks(crystal, split)


def _tasks(
    crystal: Crystal, defects: dict[str, _Defect], notes: dict[str, str] | None = None
) -> Iterator[Task]:
    def formation_energy(defect: _Defect, calculator: Calculator) -> list[float]:
        energy, added = defect.excess(calculator)
        potentials = _potentials(crystal, calculator)
        return [energy - sum(count * potentials[element] for element, count in added.items())]

    names, size = list(defects), len(crystal.atoms) * np.prod(crystal.repeats(_WIDTH))
    if len(names) > _MOST:
        warn(
            f"Symmetry ({crystal.title}) leaves {len(names)} distinct defects like {names[0]}. "
            f"Only the first {_MOST} are computed."
        )
    for name in names[:_MOST]:
        note = ", ".join(filter(None, [f"{size} sites", (notes or {}).get(name)]))
        energy, caveat = partial(formation_energy, defects[name]), partial(_saddle, defects[name])
        yield Task([Quantity(name, "eV", note)], energy, caveat=caveat)


def _saddle(defect: _Defect, calculator: Calculator) -> str:
    fall = defect.relaxation.instability(calculator)
    return f"a saddle point, {fall:.2f} eV above a less symmetric form" * bool(fall > _NOTICEABLE)


@lru_cache(maxsize=1)
def _vacancies(crystal: Crystal) -> dict[str, _Defect]:
    """Kept, because every defect of a compound needs them for its chemical potentials."""
    return {site: _Defect(crystal, partial(_remove, k)) for site, k in crystal.sites.items()}


def _potentials(crystal: Crystal, calculator: Calculator) -> dict[str, float]:
    rest, removals = crystal.relaxed(calculator), {}
    per_atom = rest.get_potential_energy() / len(rest)
    if len(crystal.elements) == 1:
        return {crystal.elements[0]: per_atom}
    for site, index in crystal.sites.items():
        if (element := rest.symbols[index]) not in removals:
            removals[element] = _vacancies(crystal)[site].excess(calculator)[0]
    formation = per_atom + np.mean([removals[element] for element in rest.symbols])
    return {element: formation - removals[element] for element in crystal.elements}


def _remove(index: int, atoms: Atoms, _: np.ndarray) -> None:
    del atoms[index]


def _substitute(index: int, element: str, atoms: Atoms, _: np.ndarray) -> None:
    atoms.symbols[index] = element


def _insert(point: np.ndarray, element: str, room: float, atoms: Atoms, cell: np.ndarray) -> None:
    atoms.append(Atom(element, point @ cell))
    _make_room(atoms, [len(atoms) - 1], room)


def _split(index: int, axis: tuple[int, ...], room: float, atoms: Atoms, cell: np.ndarray) -> None:
    half = axis @ cell * (room / 2 / np.linalg.norm(axis @ cell))
    atoms.append(Atom(atoms.symbols[index], atoms.positions[index] + half))
    atoms.positions[index] -= half
    _make_room(atoms, [index, len(atoms) - 1], room)


def _make_room(atoms: Atoms, added: list[int], room: float) -> None:
    """Contacts far closer than any in the data could throw the relaxation anywhere."""
    pushes = np.zeros((len(atoms), 3))
    for index in added:
        vectors, lengths = find_mic(atoms.positions - atoms.positions[index], atoms.cell)
        lengths[added] = room
        pushes += vectors * ((room - lengths).clip(0) / lengths)[:, None] * 2 / 3
    atoms.positions += pushes
