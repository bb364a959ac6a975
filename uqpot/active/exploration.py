"""One walker: dynamics up a ladder of temperatures, until σ or novelty stops it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import all_changes
from ase.io import read, write
from ase.md.langevin import Langevin
from ase.md.nptberendsen import NPTBerendsen

from uqpot.active.config import Config
from uqpot.engines.calculator import Calculator
from uqpot.engines.guard import Guard, UncertaintyStop
from uqpot.engines.lammps import pair_lines
from uqpot.engines.lammps_driver import run_lammps
from uqpot.potentials.model import Model

_THERMOSTAT, _BAROSTAT = 100, 1000  # time constants, in steps
_COMPRESSIBILITY = 1 / (100 * units.GPa)  # It sets only how fast the volume responds.
_MOST_FRAMES = 200  # that a walker hands on


class Walk(NamedTuple):
    frames: list[Atoms]  # those above a save limit
    steps: int
    stop: str | None  # why it ended early


class BiasedCalculator(Calculator):
    """Adds a force toward larger energy σ, on average ``bias`` times as strong as the true one."""

    bias = 0.0
    _sizes = np.zeros(2)  # running means of the true force and of the gradient of σ

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        biased = None if system_changes else self.results.get("forces")
        super().calculate(atoms, properties, system_changes)
        if biased is None:
            forces, gradient = self.results["forces"], self._predictor.spread_gradient()
            self._sizes = 0.99 * self._sizes + [np.linalg.norm(each) for each in (forces, gradient)]
            biased = forces + gradient * self.bias * self._sizes[0] / (self._sizes[1] or 1)
        self.results["forces"] = biased


def walk(model: Model, start: Atoms, pressure: float | None, seed: int, config: Config) -> Walk:
    """``pressure`` is in GPa; None keeps the cell."""
    engine = _in_ase if config.engine == "ase" else _in_lammps
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved.extxyz")
        atoms = Atoms(start.numbers, start.positions, cell=start.cell, pbc=start.pbc)
        steps, stop = engine(model, atoms, pressure, seed, config, saved)
        frames = read(saved, ":") if saved.exists() else []
    frames = frames[:: -1 - len(frames) // _MOST_FRAMES][::-1]
    for frame in frames:
        rung = min(max(frame.info["step"] - 1, 0) // config.steps, len(config.temperatures) - 1)
        frame.info = {"step": frame.info["step"], "temperature": config.temperatures[rung]}
    return Walk(frames, steps, str(stop) if stop else None)


def _in_ase(
    model: Model, atoms: Atoms, pressure: float | None, seed: int, config: Config, saved: Path
) -> tuple[int, UncertaintyStop | None]:
    atoms.calc = (BiasedCalculator if config.bias else Calculator)(model)
    atoms.calc.bias, rng, timestep = (
        config.bias,
        np.random.default_rng(seed),
        config.timestep * units.fs,
    )
    spread = np.sqrt(units.kB * config.temperatures[0] * atoms.get_masses())
    momenta = spread[:, None] * rng.normal(size=(len(atoms), 3))
    atoms.set_momenta(momenta - momenta.mean(axis=0))
    if pressure is None:
        friction = 1 / (_THERMOSTAT * timestep)
        dynamics = Langevin(
            atoms, timestep, temperature_K=0, friction=friction, fixcm=False, rng=rng
        )
    else:
        dynamics = NPTBerendsen(
            atoms,
            timestep,
            temperature_K=1,
            pressure_au=pressure * units.GPa,
            taut=_THERMOSTAT * timestep,
            taup=_BAROSTAT * timestep,
            compressibility_au=_COMPRESSIBILITY,
        )
    Guard(atoms, config.save, config.stop, saved).watch(dynamics, config.interval)
    try:
        for temperature in config.temperatures:
            dynamics.set_temperature(temperature_K=temperature)
            dynamics.run(config.steps)
    except UncertaintyStop as stop:
        return dynamics.nsteps, stop
    return dynamics.nsteps, None


def _in_lammps(
    model: Model, atoms: Atoms, pressure: float | None, seed: int, config: Config, saved: Path
) -> tuple[int, UncertaintyStop | None]:
    folder, timestep = saved.parent, config.timestep / 1000
    model.save(folder / "model.uqpot")
    if not atoms.pbc.all():
        atoms.center(vacuum=model.cutoff, axis=np.flatnonzero(~atoms.pbc).tolist())
    atoms.wrap()
    write(folder / "start.data", atoms, format="lammps-data", specorder=list(model.elements))
    lines = [
        "units metal",
        "boundary " + " ".join("p" if periodic else "m" for periodic in atoms.pbc),
        "read_data start.data",
        *(f"mass {k} {mass}" for k, mass in enumerate(Atoms(model.elements).get_masses(), 1)),
        *pair_lines("model.uqpot", model.elements),
        f"timestep {timestep}",
        f"velocity all create {config.temperatures[0]} {seed + 1}",
        "fix move all nve"
        if pressure is None
        else f"fix move all nph iso {pressure * 1e4} {pressure * 1e4} {_BAROSTAT * timestep}",
    ]
    damping = _THERMOSTAT * timestep
    for rung, kelvin in enumerate(config.temperatures, 1):
        heat = f"fix heat all langevin {kelvin} {kelvin} {damping} {seed + rung} zero yes"
        lines += [heat, f"run {config.steps}"]
    (folder / "in.walk").write_text("\n".join(lines) + "\n")
    run = run_lammps(folder / "in.walk", config.save, config.stop, saved, interval=config.interval)
    return run.step, run.stop
