"""Heats copper in ASE until the guard stops it. Run make_model.py first."""

from ase import units
from ase.build import bulk
from ase.md.langevin import Langevin

import uqpot

atoms = bulk("Cu", a=3.6, cubic=True).repeat(4)
atoms.calc = uqpot.Calculator("cu.uqpot")
dynamics = Langevin(atoms, 4 * units.fs, temperature_K=300, friction=0.02, fixcm=False)
guard = uqpot.Guard(atoms, trajectory="uncertain.extxyz")
guard.watch(dynamics, interval=10)

try:
    for kelvin in range(300, 12_000, 600):
        dynamics.set_temperature(temperature_K=kelvin)
        dynamics.run(300)
        print(
            f"{kelvin} K: largest σ {guard.history[-1][1]:.3g} eV/Å, doubt {guard.doubts[-1]:.2f}"
        )
except uqpot.UncertaintyStop as stop:
    print(f"{stop} Saved {guard.n_saved} frame(s) for labelling.")
