"""The whole workflow on copper, with ASE's EMT potential standing in for DFT."""

import subprocess
import sys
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
from uqpot.engines.lammps import pair_lines
from uqpot.engines.plugin import build_plugin, wheel_host
from uqpot.errors import InputError
from uqpot.files import replacing
from uqpot.potentials.model import Model
from uqpot.potentials.trainer import train
from uqpot.report.tables import print_validation
from uqpot.structures.writers import annotated, write_frames

_LATTICE = 3.6
_TIMESTEP = 0.004  # ps
# In eV/Å. EMT is fitted so closely that the suggested limit would stop at harmless errors.
_TOLERANCE = 0.3
_HEATING_STEPS, _COLD, _HOT = 15000, 300, 3000
_HEATING = """\
units        metal
read_data    crystal.data
{pair}
velocity     all create {cold} 1 loop geom
timestep     {timestep}
fix          move all nve
fix          heat all langevin {cold} {hot} 0.2 1 zero yes

compute      sigma all uqpot/atom force_sigma
compute      worst all reduce max c_sigma
variable     worst equal c_worst
fix          stop all halt 10 v_worst > {stop:.4g} error continue

dump         frames all custom 50 heating.dump id element x y z
dump_modify  frames element Cu sort id format float %.10g
thermo_style custom step temp pe c_worst
thermo       200
run          {steps}
write_dump   all custom last.dump id element x y z modify element Cu sort id format float %.10g
print        "$(step) $(temp) $(v_worst)" file outcome.txt
"""


def run_demo(folder: Path) -> None:
    build_plugin(wheel_host())
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)

    print("1. Labelling copper crystals up to 600 K with EMT, and training on them.", flush=True)
    frames = _reference_frames(rng)
    with replacing(folder / "train.extxyz") as path:
        write(path, frames)
    model = train(frames)
    model.save(folder / "cu.uqpot")
    print_validation(model)

    crystal = bulk("Cu", a=_LATTICE, cubic=True).repeat(4)
    stop = max(model.thresholds(len(crystal)).stop, _TOLERANCE)
    print(f"\n2. Running {len(crystal)} atoms at {_COLD} K in ASE, under a guard.", flush=True)
    largest = _cold_run(crystal.copy(), model, rng)
    print(f"   It ran to the end. The largest σ was {largest:.3g} eV/Å; the limit is {stop:.3g}.")

    print(f"\n3. Heating it toward {_HOT} K in LAMMPS.", flush=True)
    step, temperature = _heat(crystal, model, stop, folder)
    history = [*read(folder / "heating.dump", ":"), read(folder / "last.dump")]
    results = [model.predict(atoms) for atoms in history]
    errors = [
        np.linalg.norm(out["forces"] - EMT().get_forces(atoms), axis=1)
        for atoms, out in zip(history, results, strict=True)
    ]
    sigmas = [out["force_sigma"] for out in results]
    atom = int(sigmas[-1].argmax())
    print(
        f"   Stopped at step {step}, at {temperature:.0f} K: atom {atom} has σ "
        f"{sigmas[-1][atom]:.3g} eV/Å. The largest true force error is {errors[-1].max():.3g}."
    )
    write_frames(folder / "stopped.extxyz", [annotated(history[-1], results[-1])])
    times = np.append(np.arange(len(history) - 1) * 50, step) * _TIMESTEP
    _plot(times, np.array(sigmas), np.array(errors), stop, folder / "sigma.png")
    print(f"\nIn {folder}: the model cu.uqpot, the frame stopped.extxyz, and the plot sigma.png.")


def _warm(atoms: Atoms, temperature: float, rng: np.random.Generator) -> None:
    """Twice the kinetic energy, since half of it will flow into a perfect crystal's bonds."""
    spread = np.sqrt(2 * units.kB * temperature * atoms.get_masses())
    momenta = spread[:, None] * rng.normal(size=(len(atoms), 3))
    atoms.set_momenta(momenta - momenta.mean(axis=0))


def _reference_frames(rng: np.random.Generator) -> list[Atoms]:
    frames = []
    for temperature in np.linspace(100, 600, 12):
        atoms = bulk("Cu", a=_LATTICE * rng.uniform(0.99, 1.01), cubic=True).repeat(3)
        atoms.calc = EMT()
        _warm(atoms, temperature, rng)
        dynamics = VelocityVerlet(atoms, 8 * units.fs)
        for _ in range(9):
            dynamics.run(11)
            frame = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
            labels = {"energy": atoms.get_potential_energy(), "forces": atoms.get_forces()}
            frame.calc = SinglePointCalculator(frame, **labels)
            frames.append(frame)
    return frames


def _cold_run(atoms: Atoms, model: Model, rng: np.random.Generator) -> float:
    atoms.calc = Calculator(model)
    _warm(atoms, _COLD, rng)
    dynamics, guard = VelocityVerlet(atoms, 1000 * _TIMESTEP * units.fs), Guard(atoms)
    dynamics.attach(guard, interval=10)
    dynamics.run(2000)
    return max(sigma for _, sigma, _ in guard.history)


def _heat(crystal: Atoms, model: Model, stop: float, folder: Path) -> tuple[int, float]:
    write(folder / "crystal.data", crystal, format="lammps-data")
    pair = "\n".join(
        [f"mass         1 {crystal.get_masses()[0]}", *pair_lines("cu.uqpot", model.elements)]
    )
    values = {"cold": _COLD, "hot": _HOT, "timestep": _TIMESTEP, "steps": _HEATING_STEPS}
    (folder / "in.heating").write_text(_HEATING.format(pair=pair, stop=stop, **values))
    lmp = [sys.executable, "-c", "from lammps.executable import lmp; lmp()", "-in", "in.heating"]
    done = subprocess.run(lmp, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise InputError(f"LAMMPS failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
    step, temperature, worst = map(float, (folder / "outcome.txt").read_text().split())
    if step == _HEATING_STEPS and worst <= stop:
        raise RuntimeError("The heated run reached its end, though σ should have stopped it.")
    return int(step), temperature


def _plot(
    times: np.ndarray, sigmas: np.ndarray, errors: np.ndarray, stop: float, path: Path
) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for values, name, colour in ((sigmas, "σ", "#0072b2"), (errors, "true error", "#d55e00")):
        axes.plot(times[1:], values[1:].max(axis=1), color=colour, label=f"{name}, worst atom")
        typical = np.sqrt(np.mean(values[1:] ** 2, axis=1))
        axes.plot(times[1:], typical, color=colour, linestyle="--", label=f"{name}, RMS")
    axes.axhline(stop, color="black", linewidth=0.8, label="stop threshold")
    axes.set(xlabel="Time (ps)", ylabel="Force (eV/Å)", yscale="log")
    axes.set_title("Copper trained up to 600 K, and heated until σ stops the run")
    axes.legend(frameon=False, loc="lower right", ncols=3, fontsize="small")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
