"""Copper's lattice and elastic constants and defect energies, beside the reference's.

Each is a function of energies, so evaluating it for every member gives its σ.
Run make_model.py first.
"""

import numpy as np
from ase import Atoms, units
from ase.build import bulk, fcc111
from ase.calculators.emt import EMT

import uqpot

model = uqpot.load("cu.uqpot")


def energies(atoms: Atoms) -> np.ndarray:
    """EMT's energy, the model's, and then each member's."""
    out = model.predict(atoms)
    return np.array([EMT().get_potential_energy(atoms), out["energy"], *out["member_energies"]])


def show(name: str, values: np.ndarray) -> None:
    sigma = np.sqrt(np.mean((values[2:] - values[1]) ** 2))
    print(f"{name:28}{values[1]:9.4g} ± {sigma:<9.2g} EMT {values[0]:.4g}")


constants = np.linspace(3.56, 3.62, 7)
curve = np.polyfit(constants, [energies(bulk("Cu", a=a)) for a in constants], 2)
lattice = -curve[1] / (2 * curve[0])
show("Lattice constant, Å", lattice)
crystal = bulk("Cu", a=lattice[1], cubic=True).repeat(3)
per_atom = energies(crystal) / len(crystal)


def stiffness(strain: list[list[float]], step: float = 0.01) -> np.ndarray:
    """The second derivative of the energy density along a strain, in GPa."""
    total = -2 * energies(crystal)
    for sign in (1, -1):
        atoms = crystal.copy()
        atoms.set_cell(crystal.cell @ (np.eye(3) + sign * step * np.array(strain)), True)
        total += energies(atoms)
    return total / step**2 / crystal.get_volume() / units.GPa


c11 = stiffness([[1, 0, 0], [0, 0, 0], [0, 0, 0]])
show("C11, GPa", c11)
show("C12, GPa", stiffness([[1, 0, 0], [0, 1, 0], [0, 0, 0]]) / 2 - c11)
show("C44, GPa", stiffness([[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]]))
show("Unrelaxed vacancy, eV", energies(crystal[1:]) - (len(crystal) - 1) * per_atom)
slab = fcc111("Cu", (1, 1, 9), a=lattice[1], vacuum=8)
excess = (energies(slab) - len(slab) * per_atom) / (2 * slab.cell.area(2))
show("Unrelaxed (111), J/m²", excess / (units.J / units.m**2))
