"""Writes the recipes' models: the shipped silicon, and a small Cu-Au alloy labelled by EMT."""

import numpy as np
from ase.build import bulk
from ase.calculators.emt import EMT

import uqpot

uqpot.pretrained("Si").save("si.uqpot")

rng = np.random.default_rng(0)
frames = []
for gold in np.linspace(0, 1, 60):
    atoms = bulk("Cu", a=3.6 + 0.47 * gold, cubic=True).repeat((2, 2, 1))
    atoms.numbers[rng.random(len(atoms)) < gold] = 79
    atoms.set_cell(atoms.cell * rng.normal(1, 0.02), scale_atoms=True)
    atoms.rattle(rng.uniform(0.04, 0.16), rng=rng)
    atoms.calc = EMT()
    atoms.get_stress()
    frames.append(atoms)
uqpot.train(frames, cutoff=4.5, size=1200, epochs=60).save("cuau.uqpot")
