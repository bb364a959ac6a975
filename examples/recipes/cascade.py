"""Runs in.cascade under a guard that passes over collisions. Run make_models.py first.

Inside the core the forces are ZBL's, and σ says nothing about them. A cascade also visits much
that no training set for a crystal holds, so this guard is set to collect frames, and stops only
at a σ that is large beside a cascade's forces.
"""

import math

from ase.io import read

import uqpot

run = uqpot.run_lammps(
    "in.cascade",
    save=1.0,
    stop=10.0,
    trajectory="cascade.extxyz",
    novelty_save=math.inf,
    novelty_stop=math.inf,
    skip_core=True,
)
print(run.stop or f"Ran to step {run.step}.")
print(f"Saved {len(read('cascade.extxyz', ':'))} frame(s) for labelling.")
