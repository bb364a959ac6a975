"""Whether the default limits let healthy runs go on, and stop others in time.

Usage: limits.py [healthy|timely]...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.md.langevin import Langevin
from common import WORK, system, table, trained_model
from dynamics import first_frame
from lammps_runs import Run, uqpot_pair

import uqpot

# A temperature that the data holds, in K, and a time step in ps. Silicon and lithium melt.
HEALTHY = {
    "Si": (2530, 0.002),
    "Li": (900, 0.002),
    "PbTe": (900, 0.002),
    "water": (300, 0.0005),
    "acac": (300, 0.0005),
}
_SIGNALS = ("force_sigma", "novelty")
_ALLOYS = {"Cu": 3.59, "CuAu": 3.85, "NiPdPt": 3.78, "AlAg": 4.04}  # and their lattice constants


def healthy() -> None:
    """100 ps in LAMMPS, with both signals read on every tenth step."""
    rows = []
    for name, (kelvin, step) in HEALTHY.items():
        atoms = system(name, 3 if name == "Si" else 4) if len(name) == 2 else first_frame(name)
        path = trained_model(name)
        with tempfile.TemporaryDirectory() as folder:
            watch = (
                f"fix heat all langevin {kelvin} {kelvin} 0.5 1 zero yes\n"
                f"compute s all uqpot/atom {' '.join(_SIGNALS)}\n"
                "compute w all reduce max c_s[*]\n"
                f"fix log all ave/time 10 1 10 c_w[*] file {folder}/signals\n"
            )
            Run(atoms, uqpot_pair(path, atoms) + watch, round(100 / step), timestep=step)()
            peaks = np.loadtxt(Path(folder, "signals"))[:, 1:].max(axis=0)
        stops = [uqpot.load(path).thresholds(len(atoms), signal).stop for signal in _SIGNALS]
        rows.append([name, kelvin, len(atoms), peaks[0], stops[0], peaks[1], stops[1]])
        print(rows[-1], file=sys.stderr, flush=True)
    header = ["", "K", "atoms", "largest σ, eV/Å", "its limit", "largest novelty", "its limit"]
    table("Healthy runs of 100 ps", header, rows)


def _alloy(name: str, repeat: int, rng: np.random.Generator) -> Atoms:
    atoms = bulk("Cu", a=_ALLOYS[name], cubic=True).repeat(repeat)
    atoms.symbols = rng.choice(Atoms(name).get_chemical_symbols(), len(atoms))
    return atoms


def _cold_model(name: str) -> uqpot.Model:
    """Trained on rattled crystals that EMT labels."""
    if not (path := WORK / f"{name}-cold.uqpot").exists():
        rng = np.random.default_rng(0)
        frames = [_alloy(name, 2, rng) for _ in range(100)]
        for atoms in frames:
            atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.01, (3, 3))), True)
            atoms.rattle(rng.uniform(0.02, 0.1), rng=rng)
            atoms.calc = EMT()
            atoms.get_forces()
        uqpot.train(frames).save(path)
    return uqpot.load(path)


def timely() -> None:
    """Each crystal is heated, or squeezed, until a guard stops it."""
    rows = []
    for name in _ALLOYS:
        model = _cold_model(name)
        for heating, squeeze in (20, 1.0), (0, 0.999):
            rng, worst, truth = np.random.default_rng(1), 0.0, EMT()
            atoms = _alloy(name, 3, rng)
            atoms.calc = uqpot.Calculator(model)
            dynamics = Langevin(
                atoms, 3 * units.fs, temperature_K=300, friction=0.1, fixcm=False, rng=rng
            )
            guard = uqpot.Guard(atoms).watch(dynamics, interval=10)
            try:
                for check in range(400):
                    dynamics.set_temperature(temperature_K=(kelvin := 300 + heating * check))
                    atoms.set_cell(atoms.cell * squeeze, scale_atoms=True)
                    try:
                        dynamics.run(10)
                    finally:
                        errors = atoms.get_forces() - truth.get_forces(atoms)
                        worst = max(worst, float(np.linalg.norm(errors, axis=1).max()))
                ending = "never stopped"
            except uqpot.UncertaintyStop as stop:
                ending = f"{kelvin} K" if heating else f"volume × {squeeze ** (3 * check):.2f}"
                ending += f", by {stop.signal}"
            limit = guard.thresholds["force_sigma"].stop
            rows.append([name, ending, limit, worst, worst / limit])
    header = ["", "stopped at", "limit, eV/Å", "largest true error until then", "ratio"]
    table("Runs that leave the data", header, rows)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (healthy, timely)}
    for section in sys.argv[1:] or sections:
        sections[section]()
