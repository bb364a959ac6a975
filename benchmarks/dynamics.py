"""Long runs of the default models in LAMMPS. Usage: dynamics.py [SECTION]..."""

import sys

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.io import read
from ase.md.verlet import VelocityVerlet
from common import SETS, data, trained_model
from lammps_runs import Run, uqpot_pair
from tables import table

import uqpot

# Temperature in K, and time step in ps.
CASES = {"water": (300, 0.0005), "PbTe": (900, 0.002), "acac": (600, 0.0005)}
_WATCH = """\
compute sigma all uqpot/atom force_sigma
compute worst all reduce max c_sigma
variable worst equal c_worst
"""


def first_frame(name: str) -> Atoms:
    atoms = read(data() / SETS[name].format("train"), 0)
    if not atoms.pbc.all():
        atoms.center(vacuum=10)
    atoms.pbc, atoms.calc = True, None
    atoms.wrap()
    return atoms


def closest(atoms: Atoms) -> np.ndarray:
    """The distance from each atom to its nearest neighbour."""
    return (atoms.get_all_distances(mic=True) + 99 * np.eye(len(atoms))).min(1)


def stability() -> None:
    """100 ps under a thermostat, and then 20 ps without one."""
    rows = []
    for name, (kelvin, step) in CASES.items():
        atoms, steps = first_frame(name), round(100 / step)
        pair = uqpot_pair(trained_model(name), atoms)
        heat = f"fix heat all langevin {kelvin} {kelvin} 0.5 1 zero yes\n"
        hot = Run(atoms, pair + heat, steps, timestep=step, samples=200)
        hot()
        free = Run(hot.frames[-1], pair, steps // 5, kelvin=kelvin, timestep=step, samples=200)
        free()
        nearest = np.array([closest(frame) for frame in hot.frames])
        energies = 1e3 * free.energies / len(atoms)
        drift = np.polyfit(np.linspace(0, 20, len(energies)), energies, 1)[0]
        rows.append([name, kelvin, nearest.min(), nearest.max(), energies.std(), drift])
    header = ["", "K", "nearest neighbour: least, Å", "most, Å"]
    table("100 ps, then NVE", [*header, "energy: RMS, meV/atom", "drift, meV/atom/ps"], rows)


def hop() -> None:
    """The accurate preset under the guard for 20 ps, and then 10 ps of NVE."""
    rows = []
    for name, kelvin, step in ("LGPS", 900, 0.002), ("water", 300, 0.0005):
        atoms, steps = first_frame(name), round(20 / step)
        atoms.set_cell(atoms.cell.standard_form()[0], scale_atoms=True)
        atoms = atoms.repeat(2 if name == "LGPS" else 1)
        pair = uqpot_pair(trained_model(name, "accurate"), atoms)
        heat = f"fix heat all langevin {kelvin} {kelvin} 0.5 1 zero yes\n"
        heat += "fix guard all uqpot/guard 10\n"
        hot = Run(atoms, pair + heat, steps, timestep=step, samples=2)
        hot()
        free = Run(hot.frames[-1], pair, steps // 2, kelvin=kelvin, timestep=step, samples=200)
        free()
        energies = 1e3 * free.energies / len(atoms)
        drift = np.polyfit(np.linspace(0, 10, len(energies)), energies, 1)[0]
        rows.append([name, len(atoms), kelvin, energies.std(), drift])
    table(
        "With a second hop", ["", "atoms", "K", "energy: RMS, meV/atom", "drift, meV/atom/ps"], rows
    )


def impact() -> None:
    """An atom of 1 keV aimed at its neighbour in the shipped silicon."""
    atoms = bulk("Si", a=5.47, cubic=True).repeat(4)
    atoms.calc, aim = (
        uqpot.Calculator(uqpot.pretrained("Si")),
        atoms.positions[1] - atoms.positions[0],
    )
    momenta = np.zeros((len(atoms), 3))
    momenta[0] = aim / np.linalg.norm(aim) * np.sqrt(2000 * atoms.get_masses()[0])
    atoms.set_momenta(momenta)
    before = atoms.get_total_energy()
    VelocityVerlet(atoms, 0.01 * units.fs).run(450)
    kept = np.sum(atoms.get_momenta()[0] ** 2) / (2 * atoms.get_masses()[0])
    change = atoms.get_total_energy() - before
    print(f"\nAfter 4.5 fs a 1 keV atom keeps {kept:.0f} eV. The total changed by {change:.2g} eV.")


def production() -> None:
    model, atoms = trained_model("PbTe"), first_frame("PbTe").repeat((8, 7, 8))
    limit = uqpot.load(model).thresholds(len(atoms)).stop
    watch = f"{_WATCH}fix stop all halt 10 v_worst > {limit}\nfix heat all langevin 600 600 0.5 1\n"
    cost = Run(atoms, uqpot_pair(model, atoms) + watch, 300, ranks=2, kelvin=600, timestep=0.002)()
    print(
        f"\n{len(atoms):,} atoms of PbTe ran 300 steps at 600 K on two ranks, at {cost:.2f} µs per "
        f"atom and step, with σ under the suggested {limit:.2g} eV/Å on every tenth."
    )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (stability, hop, impact, production)}
    for section in sys.argv[1:] or sections:
        sections[section]()
