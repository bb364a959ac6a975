"""The conventional cell at zero stress."""

from collections.abc import Iterator

import numpy as np
from ase.calculators.calculator import Calculator

from uqpot.properties.crystal import Crystal
from uqpot.properties.task import Quantity, Task

_LAST_TRICLINIC, _LAST_MONOCLINIC = 2, 15  # space groups


def tasks(crystal: Crystal) -> Iterator[Task]:
    return _of_sheet(crystal) if crystal.is_sheet else _of_bulk(crystal)


def _of_bulk(crystal: Crystal) -> Iterator[Task]:
    angles: dict[str, int] = {}
    if crystal.space_group <= _LAST_TRICLINIC:
        angles = {"alpha": 0, "beta": 1, "gamma": 2}
    elif crystal.space_group <= _LAST_MONOCLINIC:
        angles = {"beta": 1}

    def lattice(calculator: Calculator) -> list[float]:
        atoms = crystal.relaxed(calculator)
        cell = crystal.unit_cell(atoms)
        free = cell.angles()[list(angles.values())]
        per_atom = (
            each / len(atoms) for each in (atoms.get_volume(), atoms.get_potential_energy())
        )
        return [*cell.lengths(), *free, *per_atom]

    quantities = [
        *(Quantity(name, "Å") for name in "abc"),
        *(Quantity(name, "°") for name in angles),
        Quantity("volume", "Å³/atom"),
        Quantity("energy", "eV/atom"),
    ]
    yield Task(quantities, lattice)


def _of_sheet(crystal: Crystal) -> Iterator[Task]:
    def lattice(calculator: Calculator) -> list[float]:
        atoms = crystal.relaxed(calculator)
        a, b, _, _, _, gamma = crystal.unit_cell(atoms).cellpar()
        area = atoms.get_volume() / atoms.cell.lengths()[2]
        per_atom = (each / len(atoms) for each in (area, atoms.get_potential_energy()))
        return [a, b, gamma, np.ptp(atoms.positions[:, 2]), *per_atom]

    quantities = [
        Quantity("a", "Å", "the sheet's shortest period, along x"),
        Quantity("b", "Å"),
        Quantity("gamma", "°"),
        Quantity("thickness", "Å", "between the outermost nuclei"),
        Quantity("area", "Å²/atom"),
        Quantity("energy", "eV/atom"),
    ]
    yield Task(quantities, lattice)
