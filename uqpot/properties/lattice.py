"""The conventional cell at zero stress."""

from collections.abc import Iterator

from ase.calculators.calculator import Calculator

from uqpot.properties.crystal import Crystal
from uqpot.properties.task import Quantity, Task

_LAST_TRICLINIC, _LAST_MONOCLINIC = 2, 15  # space groups


def tasks(crystal: Crystal) -> Iterator[Task]:
    angles: dict[str, int] = {}
    if crystal.space_group <= _LAST_TRICLINIC:
        angles = {"alpha": 0, "beta": 1, "gamma": 2}
    elif crystal.space_group <= _LAST_MONOCLINIC:
        angles = {"beta": 1}

    def lattice(calculator: Calculator) -> list[float]:
        atoms = crystal.relaxed(calculator)
        free = atoms.cell.angles()[list(angles.values())]
        per_atom = (
            each / len(atoms) for each in (atoms.get_volume(), atoms.get_potential_energy())
        )
        return [*atoms.cell.lengths(), *free, *per_atom]

    quantities = [
        *(Quantity(name, "Å") for name in "abc"),
        *(Quantity(name, "°") for name in angles),
        Quantity("volume", "Å³/atom"),
        Quantity("energy", "eV/atom"),
    ]
    yield Task(quantities, lattice)
