"""Charges and dispersion. Usage: far.py [born|speed|ions|graphite]...

It imports LAMMPS, whose wheel needs LD_LIBRARY_PATH=.venv/lib to find MPI.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import lammps
import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import Calculator
from ase.calculators.lammpslib import LAMMPSlib
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write
from campaigns import campaign, heated
from common import SETS, WORK, data, interleaved, table, trained_model
from lammps_runs import Run, symbols, uqpot_pair
from scipy.optimize import minimize_scalar

import uqpot
from uqpot.properties.survey import survey
from uqpot.uq.metrics import rms


def born() -> None:
    model = uqpot.load(trained_model("BaTiO3"))
    frames = read(data() / SETS["BaTiO3"].format("test"), ":")
    found = np.ravel(
        [each["born_charges"] for each in model.predict_many(frames, ["born_charges"])]
    )
    true = np.ravel([atoms.arrays["born_charge"] for atoms in frames])
    factor = found @ true / (found @ found)
    rows = [[rms(true), factor, rms(factor * found - true)]]
    table("BaTiO3's Born charges, in e", ["RMS", "Common factor", "Error"], rows)


def _stepper(model: Path, frame: Atoms, repeat: int, steps: int) -> Callable[[], float]:
    """Gives µs per atom and step. The atoms barely move, since networks that have lost their terms
    are no potential."""
    write(path := WORK / "far.data", frame, "lammps-data", specorder=symbols(frame), masses=True)
    run = lammps.lammps(cmdargs=["-screen", "none", "-log", "none"])
    run.commands_string(
        f"units metal\nread_data {path}\nreplicate{f' {repeat}' * 3}\n"
        + uqpot_pair(model, frame, "precision mixed")
        + "velocity all create 300 1\nfix move all nve\ntimestep 1e-5\nrun 1"
    )

    def timed() -> float:
        began = time.perf_counter()
        run.command(f"run {steps} pre no post no")
        return 1e6 * (time.perf_counter() - began) / steps / run.get_natoms()

    return timed


def speed() -> None:
    """The same networks with and without their long-range terms."""
    rows = []
    for name in "PbTe", "BaTiO3", "LGPS", "water":
        path, local = trained_model(name), WORK / "local.uqpot"
        parameters = uqpot.load(path).parameters
        core = tuple(term for term in parameters.terms if term.name == "core")
        uqpot.Model.from_parameters(replace(parameters, terms=core)).save(local)
        frame = read(data() / SETS[name].format("test"), 0)
        frame.set_cell(frame.cell.standard_form()[0], scale_atoms=True)
        rows.append([name])
        for count, steps, rounds in (1000, 20, 25), (100_000, 3, 5):
            repeat = round((count / len(frame)) ** (1 / 3))
            times = interleaved(
                {m: _stepper(m, frame, repeat, steps) for m in (local, path)}, rounds
            )
            rows[-1] += len(frame) * repeat**3, times[path], times[path] / times[local]
        peaks = []
        for each in local, path:
            sizes = [Run(frame, uqpot_pair(each, frame), 2, 1, k) for k in (1, repeat)]
            small, large = (run() and run.peak_bytes for run in sizes)
            peaks.append((large - small) / (len(frame) * (repeat**3 - 1)))
        rows[-1] += peaks[1], peaks[1] / peaks[0]
    header = ["", *["Atoms", "µs", "Ratio to local"] * 2, "Bytes", "Ratio"]
    table("A LAMMPS step, for each atom", header, rows)


def _lammps(symbols: str, *commands: str) -> Calculator:
    return LAMMPSlib(
        lmpcmds=[*commands],
        atom_types={symbol: k for k, symbol in enumerate(symbols.split(), 1)},
        lammps_header=["units metal", "atom_style charge", "atom_modify map array sort 0 0"],
        keep_alive=True,
    )


def rigid_ions() -> Calculator:
    """MgO as charges of ±1.7 with Born and Mayer's repulsion."""
    return _lammps(
        "Mg O",
        *("set type 1 charge 1.7", "set type 2 charge -1.7"),
        *("pair_style buck/coul/long 8.5", "pair_modify table 0", "kspace_style ewald 1e-7"),
        *("pair_coeff 1 1 0 1 0", "pair_coeff 1 2 929.69 0.29909 0", "pair_coeff 2 2 4870 0.267 0"),
    )


def airebo() -> Calculator:
    path = Path(lammps.__file__).parent / "share/lammps/potentials/CH.airebo"
    return _lammps("C", "pair_style airebo 3.0", f"pair_coeff * * {path} C")


def _optical(calculator: Calculator, a: float, axis: int) -> float:
    """In THz, of a wave along z that is 24 cubes long, with the ions swinging along ``axis``."""
    atoms = bulk("MgO", "rocksalt", a, cubic=True).repeat((1, 1, 24))
    masses, wave = atoms.get_masses(), np.cos(2 * np.pi * atoms.get_scaled_positions()[:, 2])
    moves = 0.05 * wave * np.where(atoms.numbers == 12, 1, -1) / masses
    atoms.positions[:, axis] += moves
    square = -calculator.get_forces(atoms)[:, axis] @ moves / (masses @ moves**2)
    return float(square**0.5 * 1e3 * units.fs / (2 * np.pi))


def ions(labeller: str = "far:rigid_ions", make: Callable[[], Calculator] = rigid_ions) -> None:
    crystal = bulk("MgO", "rocksalt", 4.2)
    outcome, minutes = campaign("MgO", crystal, labeller=labeller)
    print(f"\n{outcome.summary}, in {minutes:.0f} core-minutes.")
    cube = bulk("MgO", "rocksalt", 4.2, cubic=True).repeat(3)
    shaken = [cube.copy() for _ in range(4)]
    for seed, atoms in enumerate(shaken):
        atoms.rattle(0.06, seed=seed)
    warm, rows = heated(cube, uqpot.Calculator(outcome.model), [300, 600, 1000], 400), []
    for name, frames in ("300 to 1,000 K", warm), ("Shaken by 0.06 Å", shaken):
        for atoms in frames:
            found = make()
            energy, forces = found.get_potential_energy(atoms), found.get_forces(atoms)
            atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces)
        errors = uqpot.evaluate(outcome.model, frames)["all"]["forces"]
        rows.append([name, 1e3 * errors["rmse"], 100 * errors["coverage"]])
    table("216 atoms", ["", "Force error, meV/Å", "Covered, %"], rows)
    found = {p.name: p for p in survey(outcome.model, crystal, ["lattice", "phonons"]).properties}
    a = minimize_scalar(
        lambda a: make().get_potential_energy(bulk("MgO", "rocksalt", a)), (4.1, 4.3)
    ).x
    truth = {
        "a": a,
        "phonon_LO": _optical(make(), a, 2),
        "phonon_TO": _optical(make(), a, 0),
        "born_charge_Mg": 1.7,
    }
    rows = [[name, found[name].value, found[name].sigma, true] for name, true in truth.items()]
    table("MgO", ["", "uqpot", "σ", "Labeller"], rows)


def graphite_of(a: float, spacing: float) -> Atoms:
    sites = [[0, 0, 0.25], [1 / 3, 2 / 3, 0.25], [0, 0, 0.75], [2 / 3, 1 / 3, 0.75]]
    return Atoms("C4", scaled_positions=sites, cell=[a, a, 2 * spacing, 90, 90, 120], pbc=True)


def _stacking(calculator: Calculator, a: float = 2.42) -> list[float]:
    """The spacing in Å, the binding energy in meV/atom, and C33 in GPa over strains of 1%."""

    def energy(spacing: float) -> float:
        atoms = graphite_of(a, spacing).repeat((3, 3, 1))
        return calculator.get_potential_energy(atoms) / len(atoms)

    best = minimize_scalar(energy, bounds=(3.1, 3.8)).x
    curvature = (energy(1.01 * best) + energy(0.99 * best) - 2 * energy(best)) / 1e-4
    volume = graphite_of(a, best).get_volume() / 4
    return [best, 1e3 * (energy(30) - energy(best)), curvature / volume / units.GPa]


def graphite() -> None:
    outcome, minutes = campaign("graphite", graphite_of(2.46, 3.35), labeller="far:airebo")
    print(f"\n{outcome.summary}, in {minutes:.0f} core-minutes.")
    rows = [
        ["uqpot", *_stacking(uqpot.Calculator(outcome.model))],
        ["AIREBO", *_stacking(airebo())],
    ]
    table("Graphite", ["", "Spacing, Å", "Binding, meV/atom", "C33, GPa"], rows)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (born, speed, ions, graphite)}
    for name in sys.argv[1:] or sections:
        sections[name]()
