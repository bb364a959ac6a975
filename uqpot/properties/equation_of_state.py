"""Energy against volume, with shape and atoms relaxed, and its Birch-Murnaghan fit."""

from collections.abc import Iterator

import numpy as np
from ase import units
from ase.calculators.calculator import Calculator

from uqpot.properties.crystal import Crystal
from uqpot.properties.relaxation import Relaxation
from uqpot.properties.task import Axes, Quantity, Task

_VOLUMES = np.linspace(0.95, 1.05, 9)  # of the relaxed volume


def tasks(crystal: Crystal) -> Iterator[Task]:
    relaxations = [Relaxation("shape", fmax=1e-4) for _ in _VOLUMES]

    def equation_of_state(calculator: Calculator) -> list[float]:
        rest = crystal.relaxed(calculator)
        volume, energy = rest.get_volume(), rest.get_potential_energy()
        ratios, rises = np.zeros((2, len(_VOLUMES)))
        for k, relaxation in enumerate(relaxations):
            atoms = rest.copy()
            atoms.set_cell(rest.cell * _VOLUMES[k] ** (1 / 3), scale_atoms=True)
            atoms = relaxation(atoms, calculator)
            ratios[k], rises[k] = atoms.get_volume() / volume, atoms.get_potential_energy() - energy
        # The third-order equation is a cubic in the Eulerian strain f:
        # E = 9/2 V B (f² + (B' - 4) f³).
        strains = (ratios ** (-2 / 3) - 1) / 2
        square, cube = np.linalg.lstsq(strains[:, None] ** [2, 3], rises, rcond=None)[0]
        return [square / (4.5 * volume) / units.GPa, 4 + cube / square, *(1e3 * rises / len(rest))]

    quantities = [
        Quantity("bulk_modulus", "GPa", "Birch-Murnaghan, within 5% of the volume"),
        Quantity("bulk_modulus_slope", "", "its derivative by pressure"),
    ]
    axes = Axes(_VOLUMES.tolist(), "Volume ÷ relaxed volume", "Energy (meV/atom)")
    yield Task(quantities, equation_of_state, axes)
