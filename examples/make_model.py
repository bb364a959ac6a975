"""Labels rattled copper with EMT, which stands in for DFT, and trains the other examples' model."""

import numpy as np
from ase.build import bulk, fcc111
from ase.calculators.emt import EMT
from ase.io import write

import uqpot

rng = np.random.default_rng(0)
frames = []
for index in range(120):
    atoms = bulk("Cu", a=3.59, cubic=True).repeat((2, 2, 3))
    if index % 4 == 0:
        del atoms[0]
    if index % 8 == 1:
        atoms = fcc111("Cu", (3, 3, 5), a=3.59, vacuum=6, periodic=True)
    strain = rng.uniform(0.98, 1.02) * np.eye(3) + rng.normal(0, 0.01, (3, 3))
    atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
    atoms.rattle(rng.uniform(0.01, 0.1), rng=rng)
    atoms.calc = EMT()
    atoms.get_stress()
    frames.append(atoms)
write("cu-train.extxyz", frames)
uqpot.train(frames).save("cu.uqpot")
