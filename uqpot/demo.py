"""The whole workflow on the alloy Cu₃Au, with ASE's EMT potential standing in for DFT."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write
from ase.md.verlet import VelocityVerlet
from matplotlib.figure import Figure

from uqpot.engines.calculator import Calculator
from uqpot.engines.guard import Guard
from uqpot.engines.hosts import wheel_host
from uqpot.engines.lammps import pair_lines
from uqpot.engines.plugin import build_plugin
from uqpot.errors import InputError
from uqpot.files import replacing
from uqpot.potentials.model.potential import Model
from uqpot.potentials.train.trainer import train
from uqpot.properties.survey import survey
from uqpot.report.properties import print_properties, write_properties_report
from uqpot.report.tables import print_validation

_LATTICE = 3.71
_TIMESTEP = 0.004  # ps
_HEATING_STEPS, _COLD, _WARM, _HOT = 20_000, 300, 600, 11_700
_DUMP_EVERY = 50
_PROPERTIES = ("lattice", "elastic", "vacancies", "surfaces", "phonons")
_HEATING = """\
units        metal
read_data    crystal.data
{pair}
velocity     all create {cold} {seed} loop geom
timestep     {timestep}
fix          move all nve
fix          heat all langevin {cold} {hot} 0.2 {seed} zero yes

fix          guard all uqpot/guard 10 last stopped.extxyz error continue

dump         frames all custom {every} heating.dump id element x y z
dump_modify  frames element {elements} sort id format float %.10g
thermo_style custom step temp pe f_guard
thermo       200
run          {steps}
print        "$(temp)" file temperature.txt
"""


def run_demo(folder: Path, seed: int = 0) -> None:
    build_plugin(wheel_host())
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)

    print(f"1. Labelling Cu3Au crystals up to {_WARM} K with EMT, and training.", flush=True)
    frames = list(_reference_frames(rng))
    with replacing(folder / "train.extxyz") as path:
        write(path, frames)
    model = train(frames, seed=seed)
    model.save(folder / "alloy.uqpot")
    print_validation(model)

    crystal = _cell().repeat(4)
    print(f"\n2. Running {len(crystal)} atoms at {_COLD} K in ASE, under a guard.", flush=True)
    largest = _cold_run(crystal.copy(), model, rng)
    print(f"   It ran to the end. The largest doubt was {largest:.2g}; above 1 means stop.")

    rate = (_HOT - _COLD) / (_HEATING_STEPS * _TIMESTEP)
    print(
        f"\n3. Heating it in LAMMPS by {rate:.0f} K each ps, until the guard stops it.", flush=True
    )
    _heat(crystal, model, folder, seed)
    _check_heating(model, folder)

    print("\n4. Computing its properties, beside the truth from EMT.", flush=True)
    found = survey(model, _cell(), _PROPERTIES)
    print_properties("alloy.uqpot", found, found.values_by(EMT()))
    write_properties_report(folder / "properties.html", "alloy.uqpot", found)
    print(f"\nIn {folder}: alloy.uqpot, stopped.extxyz, sigma.png and properties.html.")


def _cell() -> Atoms:
    atoms = bulk("Cu", a=_LATTICE, cubic=True)
    atoms.symbols[0] = "Au"
    return atoms


def _warm(atoms: Atoms, temperature: float, rng: np.random.Generator) -> None:
    """Twice the kinetic energy, since half of it will flow into a perfect crystal's bonds."""
    spread = np.sqrt(2 * units.kB * temperature * atoms.get_masses())
    momenta = spread[:, None] * rng.normal(size=(len(atoms), 3))
    atoms.set_momenta(momenta - momenta.mean(axis=0))


def _reference_frames(rng: np.random.Generator) -> Iterator[Atoms]:
    """Cold strained cells, and short runs of warm ones. Half of those are disordered, because in
    the ordered crystal no two gold atoms touch, and no σ foresees a pair that it has never met."""
    for _ in range(24):
        atoms = _strained(_cell(), 0.015, rng)
        atoms.positions += rng.normal(0, 0.01, (len(atoms), 3))
        yield _labelled(atoms)
    for run, temperature in enumerate(np.linspace(50, _WARM, 20)):
        atoms = _strained(_cell().repeat(2), 0.01, rng)
        if run % 2:
            rng.shuffle(atoms.numbers)
        _warm(atoms, temperature, rng)
        dynamics = VelocityVerlet(atoms, 8 * units.fs)
        for _ in range(4):
            dynamics.run(9)
            yield _labelled(atoms)


def _strained(atoms: Atoms, size: float, rng: np.random.Generator) -> Atoms:
    strain = rng.uniform(-size, size, (3, 3))
    atoms.set_cell(atoms.cell @ (np.eye(3) + strain + strain.T), scale_atoms=True)
    atoms.calc = EMT()
    return atoms


def _labelled(atoms: Atoms) -> Atoms:
    frame = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    labels = {name: atoms.calc.get_property(name, atoms) for name in ("energy", "forces", "stress")}
    frame.calc = SinglePointCalculator(frame, **labels)
    return frame


def _cold_run(atoms: Atoms, model: Model, rng: np.random.Generator) -> float:
    atoms.calc = Calculator(model)
    _warm(atoms, _COLD, rng)
    dynamics, guard = VelocityVerlet(atoms, 1000 * _TIMESTEP * units.fs), Guard(atoms)
    guard.watch(dynamics, interval=10)
    dynamics.run(1000)
    return max(guard.doubts)


def _heat(crystal: Atoms, model: Model, folder: Path, seed: int) -> None:
    write(folder / "crystal.data", crystal, format="lammps-data", specorder=model.elements)
    masses = enumerate(Atoms(model.elements).get_masses(), 1)
    lines = [f"mass         {k} {mass}" for k, mass in masses]
    script = _HEATING.format(
        pair="\n".join([*lines, *pair_lines("alloy.uqpot", model.elements)]),
        elements=" ".join(model.elements),
        cold=_COLD,
        hot=_HOT,
        seed=seed + 1,
        timestep=_TIMESTEP,
        steps=_HEATING_STEPS,
        every=_DUMP_EVERY,
    )
    (folder / "in.heating").write_text(script)
    lmp = [sys.executable, "-c", "from lammps.executable import lmp; lmp()", "-in", "in.heating"]
    done = subprocess.run(lmp, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise InputError(f"LAMMPS failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")


def _check_heating(model: Model, folder: Path) -> None:
    """Compares σ and doubt with the true error along the run."""
    last, emt = read(folder / "stopped.extxyz"), EMT()
    if "stop_id" not in last.info:
        raise RuntimeError("The heated run reached its end, though it has left the data.")
    history, step = [*read(folder / "heating.dump", "1:"), last], last.info["step"]
    results = model.predict_many(history, ["forces", "force_sigma", "doubt"])
    sigmas, doubts = (np.array([out[name] for out in results]) for name in ("force_sigma", "doubt"))
    misses = [out["forces"] - emt.get_forces(at) for at, out in zip(history, results, strict=True)]
    errors, atom = np.linalg.norm(misses, axis=2), last.info["stop_id"]
    temperature = float((folder / "temperature.txt").read_text())
    print(
        f"   Stopped at step {step}, at {temperature:.0f} K: {last.symbols[atom - 1]} {atom} "
        f"{last.info['stop_cause']}.\n   The largest true force error has grown from "
        f"{errors[0].max():.2g} to {errors[-1].max():.2g} eV/Å."
    )
    times = np.append(np.arange(1, len(history)) * _DUMP_EVERY, step) * _TIMESTEP
    _plot(times, sigmas, errors, doubts, folder / "sigma.png")


def _plot(
    times: np.ndarray, sigmas: np.ndarray, errors: np.ndarray, doubts: np.ndarray, path: Path
) -> None:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes, below = figure.subplots(2, sharex=True, height_ratios=(5, 2))
    for values, name, colour in ((sigmas, "σ", "#0072b2"), (errors, "true error", "#d55e00")):
        axes.plot(times, values.max(axis=1), color=colour, label=f"{name}, worst atom")
        typical = np.sqrt(np.mean(values**2, axis=1))
        axes.plot(times, typical, color=colour, linestyle="--", label=f"{name}, RMS")
    axes.set(ylabel="Force (eV/Å)", yscale="log")
    axes.set_title(f"Cu₃Au trained up to {_WARM} K, and heated until the guard stops the run")
    axes.legend(frameon=False, loc="lower right", ncols=2, fontsize="small")
    below.plot(times, doubts.max(axis=1), color="black")
    below.axhline(1, color="black", linewidth=0.8, linestyle=":")
    below.set(xlabel="Time (ps)", ylabel="Largest doubt", ylim=(0, None))
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
