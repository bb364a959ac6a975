"""Quantities of your own with σ, beside the reference's. `uqpot properties` has the usual ones.

Run make_model.py first.
"""

from ase import units
from ase.build import bulk, fcc111
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.optimize import LBFGS

import uqpot

LATTICE = 3.59


def pressure_at_97_percent(calculator: Calculator) -> float:
    """GPa, with the volume at 97%."""
    atoms = bulk("Cu", a=LATTICE * 0.97 ** (1 / 3))
    return -calculator.get_stress(atoms)[:3].mean() / units.GPa


def divacancy(calculator: Calculator) -> float:
    """eV, relaxed."""
    atoms = bulk("Cu", a=LATTICE, cubic=True).repeat(3)
    per_atom = calculator.get_potential_energy(atoms) / len(atoms)
    del atoms[:2]
    atoms.calc = calculator
    LBFGS(atoms, logfile=None).run(fmax=1e-3)
    return atoms.get_potential_energy() - len(atoms) * per_atom


def cleavage(calculator: Calculator) -> float:
    """J/m², along (111)."""
    slab = fcc111("Cu", (1, 1, 9), a=LATTICE, vacuum=8)
    crystal = 9 * calculator.get_potential_energy(bulk("Cu", a=LATTICE))
    work = calculator.get_potential_energy(slab) - crystal
    return work / slab.cell.area(2) / (units.J / units.m**2)


for function in (pressure_at_97_percent, divacancy, cleavage):
    found = uqpot.propagate("cu.uqpot", function)
    print(
        f"{function.__name__:24}{found.value:7.4g} ± {found.sigma:<9.2g} "
        f"EMT {function(EMT()):<8.4g}{'trusted' if found.trusted else 'not trusted'}"
    )
