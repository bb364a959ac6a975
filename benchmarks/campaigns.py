"""Whole campaigns from a bare crystal. Usage: campaigns.py [alloy|espresso|sevennet]..."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.md.langevin import Langevin
from common import interleaved
from folders import RUNS
from lammps_runs import Run, uqpot_pair
from tables import table

import uqpot
from uqpot.active.labelling.labeller import Labeller
from uqpot.properties.survey import survey
from uqpot.uq.metrics import rms

_ALLOY = {"temperatures": [300, 900, 1500, 2000], "pressures": [0], "timestep": 4, "steps": 1000}
# Coarser than the defaults, to save time. The campaign's 16 atoms get 2 × 2 × 2 points.
_ESPRESSO = {"kspacing": 0.55, "ecutwfc": 20, "ecutrho": 100, "occupations": "fixed"}
_ESPRESSO |= {"conv_thr": 5e-7}


def campaign(name: str, crystal: Atoms, **options: object) -> tuple:
    """The outcome, and its core-minutes. One that was cut short starts again, to be timed whole."""
    folder = RUNS / "campaigns" / name
    if not (minutes := folder / "minutes").exists():
        shutil.rmtree(folder / "run", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    crystal.write(folder / "crystal.extxyz")
    config = {"folder": "run", "structures": "crystal.extxyz"} | options
    (folder / "campaign.yaml").write_text(yaml.safe_dump(config))
    before, outcome = sum(os.times()[:4]), uqpot.learn(folder / "campaign.yaml")
    if not minutes.exists():
        minutes.write_text(str((sum(os.times()[:4]) - before) / 60))
    return outcome, float(minutes.read_text())


def heated(
    atoms: Atoms, calculator: object, kelvins: list[float], steps: int, fs: float = 4
) -> list[Atoms]:
    """Four frames from the second half of each temperature's steps."""
    atoms.calc, rng, frames = calculator, np.random.default_rng(7), []
    dynamics = Langevin(atoms, fs * units.fs, temperature_K=1, friction=0.1, fixcm=False, rng=rng)
    for kelvin in kelvins:
        dynamics.set_temperature(temperature_K=kelvin)
        dynamics.run(steps // 2)
        for _ in range(4):
            dynamics.run(steps // 8)
            frames.append(atoms.copy())
    return frames


def force_error(model: uqpot.Model, frames: list[Atoms], truths: list[np.ndarray]) -> float:
    found = [out["forces"] for out in model.predict_many(frames, ["forces"])]
    return 1e3 * rms(np.concatenate(found) - np.concatenate(truths))


def _random_alloy(constant: float, repeat: int, seed: int) -> Atoms:
    atoms = bulk("Cu", a=constant, cubic=True).repeat(repeat)
    symbols = np.resize(["Cu", "Ag", "Au"], len(atoms))
    atoms.symbols = np.random.default_rng(seed).permutation(symbols)
    return atoms


def alloy() -> None:
    """The test frames are EMT's own dynamics of a larger cell, at about its volume at each rung."""
    frames = []
    for kelvin, constant in zip(_ALLOY["temperatures"], (3.94, 4.0, 4.14, 4.24), strict=True):
        frames += heated(_random_alloy(constant, 3, kelvin), EMT(), [kelvin], 480)
    truths, rows = [EMT().get_forces(atoms) for atoms in frames], []
    for seed in range(3):
        options = {"labeller": "ase.calculators.emt:EMT", "budget": 60, "seed": seed} | _ALLOY
        outcome, minutes = campaign(f"alloy-{seed}", _random_alloy(3.95, 2, seed), **options)
        true, reported = force_error(outcome.model, frames, truths), 1e3 * outcome.error
        tested = uqpot.load(sorted(outcome.folder.glob("rounds/*/model.uqpot"))[-2])
        errors = reported, force_error(tested, frames, truths), true
        rows.append([seed, *outcome[::2], minutes, 1e3 * outcome.target, *errors])
        print(rows[-1], file=sys.stderr, flush=True)
    header = ["seed", "status", "labels", "core-minutes", "target", "reported"]
    header += ["true: the tested model", "the final model, meV/Å"]
    table("Cu-Ag-Au from 300 K into the melt", header, rows)


def _silicon_by_espresso() -> dict[str, float]:
    """In the primitive cell, whose 4 × 4 × 4 points are those of the campaign's cells."""
    label = Labeller("espresso", _ESPRESSO, Path(), ("Si",)).function()

    def labelled(constant: float, strain: np.ndarray, shift: float = 0.0) -> object:
        atoms = bulk("Si", a=constant)
        atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
        atoms.positions[1, 0] += shift
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            return label(atoms)

    constants, none = np.array([5.44, 5.48, 5.52]), np.zeros((3, 3))
    pressures = [labelled(each, none).stress[:3].mean() for each in constants]
    a, step = float(np.polyval(np.polyfit(pressures, constants, 2), 0)), 0.01
    stretched = [labelled(a, np.diag([s, 0, 0])).stress for s in (step, -step)]
    c11, c12 = (stretched[0] - stretched[1])[:2] / (2 * step) / units.GPa
    # A shear in yz moves the second atom along x, to where its force vanishes.
    shear = np.array([[0, 0, 0], [0, 0, step / 2], [0, step / 2, 0]])
    held, moved = (labelled(a, shear, shift) for shift in (0.0, -0.01))
    share = held.forces[1, 0] / (held.forces[1, 0] - moved.forces[1, 0])
    c44 = (held.stress[3] + share * (moved.stress[3] - held.stress[3])) / step / units.GPa
    return {"a": a, "C11": c11, "C12": c12, "C44": c44}


def espresso() -> None:
    options = {"labeller": "espresso", "labeller_options": _ESPRESSO}
    outcome, minutes = campaign("espresso", bulk("Si"), budget=42, **options)
    print(f"\n{outcome.summary}, in {minutes:.0f} core-minutes.")
    truth, found = _silicon_by_espresso(), survey(outcome.model, bulk("Si"), ["lattice", "elastic"])
    rows = [
        [p.name, p.value, p.sigma, truth[p.name], 100 * (p.value / truth[p.name] - 1)]
        for p in found.properties
        if p.name in truth
    ]
    table("Silicon from Quantum ESPRESSO", ["", "uqpot", "σ", "pw.x", "off by, %"], rows)
    atoms = bulk("Si", a=truth["a"], cubic=True).repeat(3)
    watch = (
        "fix heat all langevin 1000 1000 0.5 1 zero yes\ncompute s all uqpot/atom force_sigma\n"
        "compute w all reduce max c_s\nvariable w equal c_w\n"
        f"fix stop all halt 10 v_w > {outcome.model.thresholds(len(atoms)).stop} error hard\n"
    )
    Run(atoms, uqpot_pair(outcome.folder / "model.uqpot", atoms) + watch, 50_000, timestep=0.002)()
    print(f"\n{len(atoms)} atoms ran 100 ps at 1,000 K under the default stop limit.")


def sevennet() -> None:
    from sevenn.calculator import SevenNetCalculator

    crystal = bulk("MgO", "rocksalt", 4.25)
    options = {"labeller": "sevennet", "temperatures": [300, 1000, 2000], "steps": 1500}
    outcome, minutes = campaign("sevennet", crystal, timestep=2, budget=60, **options)
    print(f"\n{outcome.summary}, in {minutes:.0f} core-minutes.")
    teacher, pupil = SevenNetCalculator(), uqpot.Calculator(outcome.model, threads=1)
    frames = heated(bulk("MgO", "rocksalt", 4.25, cubic=True) * 3, pupil, [300, 1000, 2000], 400)
    error = force_error(outcome.model, frames, truths := [teacher.get_forces(a) for a in frames])

    def seconds(calculator: object, some: list[Atoms]) -> float:
        start = time.process_time()
        for atoms in some:
            calculator.get_forces(atoms)
        return (time.process_time() - start) / len(some)

    cases = {"7": partial(seconds, teacher, frames[:2]), "u": partial(seconds, pupil, frames * 20)}
    slow, fast = interleaved(cases, 3).values()
    print(
        f"On 216 atoms: {error:.3g} meV/Å from SevenNet-0, where forces have an RMS of "
        f"{1e3 * rms(np.concatenate(truths)):.0f}, at {slow / fast:,.0f} times its speed."
    )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (alloy, espresso, sevennet)}
    for name in sys.argv[1:] or sections:
        sections[name]()
