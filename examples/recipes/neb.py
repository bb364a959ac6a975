"""The barrier to a vacancy's hop in silicon, with every image guarded. Run make_models.py first.

The model's data holds nothing like the saddle, so a default guard stops this band. This one stops
on σ alone, and saves the doubtful images. Label those and train again before you quote the barrier.
"""

import math

from ase.build import bulk
from ase.mep import NEB
from ase.optimize import BFGS, FIRE

import uqpot

model = uqpot.load("si.uqpot")
start = bulk("Si", a=5.47, cubic=True).repeat(2)
vacancy = start.pop(0).position
end = start.copy()
end.positions[0] = vacancy  # The vacancy's neighbour moves into it.

for atoms in (start, end):
    atoms.rattle(0.02, seed=1)  # Symmetry would hold the atoms on a saddle.
    atoms.calc = uqpot.Calculator(model)
    BFGS(atoms, logfile=None).run(fmax=0.005)

images = [start, *(start.copy() for _ in range(5)), end]
for image in images[1:-1]:
    image.calc = uqpot.Calculator(model)
band = NEB(images, climb=True, method="improvedtangent")
band.interpolate()

optimiser = FIRE(band, logfile=None)
guard = uqpot.Guard(band, trajectory="uncertain-images.extxyz", novelty_stop=math.inf)
guard.watch(optimiser)
if not optimiser.run(fmax=0.02, steps=500):
    raise SystemExit("The band has not converged.")

top = max(images, key=lambda image: image.get_potential_energy())
top.write("saddle.extxyz")
barrier = top.get_potential_energy() - start.get_potential_energy()
print(f"Barrier {barrier:.3f} eV; largest force σ {guard.history[-1][1]:.2f} eV/Å")
print(f"The largest doubt is {guard.doubts[-1]:.2f}, and above 1 the result is not to be trusted.")
print(f"Saved {guard.n_saved} frame(s) for labelling.")
