"""The usual walker: dynamics up a ladder of temperatures, until its guard stops it."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import all_changes
from ase.io import read
from ase.md.langevin import Langevin
from ase.md.nptberendsen import NPTBerendsen

from uqpot.active.config import Config
from uqpot.active.walkers.lammps_walker import Box
from uqpot.active.walkers.walk import REGULAR_FRAMES, UNCERTAIN_FRAMES, Walk
from uqpot.engines.calculator import Calculator
from uqpot.engines.guard import Guard, UncertaintyStop
from uqpot.engines.lammps_driver import run_lammps
from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.structures.formats.crystals.lammps_dumps import read_dump

_THERMOSTAT, _BAROSTAT = 100, (100, 1000)  # time constants, in steps
_COMPRESSIBILITY = 1 / (100 * units.GPa)  # It sets only how fast the volume responds.
_LIGHT, _LIGHT_TIMESTEP = 4.0, 0.5  # in u and fs: a bond to hydrogen swings in 9 fs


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
    stride = max(config.steps * len(config.temperatures) // REGULAR_FRAMES, 1)
    if "timestep" not in config.model_fields_set and start.get_masses().min() < _LIGHT:
        config = config.model_copy(update={"timestep": _LIGHT_TIMESTEP})
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved.extxyz")
        atoms = Atoms(start.numbers, start.positions, cell=start.cell, pbc=start.pbc)
        atoms.set_masses(start.get_masses())
        atoms.set_constraint(start.constraints)
        uncertain, regular, steps, stop = engine(
            model, atoms, pressure, seed, config, saved, stride
        )
    uncertain = uncertain[:: -1 - len(uncertain) // UNCERTAIN_FRAMES][::-1]
    regular = [frame for frame in regular if frame.info["step"]]
    on_start = partial(_as_start, start, config)
    return Walk([*map(on_start, uncertain)], [*map(on_start, regular)], steps, stop)


def _frames_in(saved: Path) -> list[Atoms]:
    return read(saved, ":") if saved.exists() else []


def _barostat(steps: float) -> float:
    """The cell must reach its volume early in each temperature's steps, however few they are."""
    return float(np.clip(steps, *_BAROSTAT))


def _as_start(start: Atoms, config: Config, frame: Atoms) -> Atoms:
    """The start, with its settings, constraints and info, in the place that a frame has reached."""
    atoms, step = start.copy(), frame.info["step"]
    atoms.positions = frame.positions
    if atoms.pbc.any():
        atoms.cell = frame.cell
    rung = min(max(step - 1, 0) // config.steps, len(config.temperatures) - 1)
    atoms.info |= {"step": step, "temperature": config.temperatures[rung]}
    return atoms


def _in_ase(
    model: Model,
    atoms: Atoms,
    pressure: float | None,
    seed: int,
    config: Config,
    saved: Path,
    stride: int,
) -> Walk:
    atoms.calc = (BiasedCalculator if config.bias else Calculator)(model)
    atoms.calc.bias, rng, timestep = (
        config.bias,
        np.random.default_rng(seed),
        config.timestep * units.fs,
    )
    spread = np.sqrt(units.kB * config.temperatures[0] * atoms.get_masses())
    momenta = spread[:, None] * rng.normal(size=(len(atoms), 3))
    if not atoms.constraints:
        momenta -= np.outer(atoms.get_masses() / atoms.get_masses().sum(), momenta.sum(axis=0))
    atoms.set_momenta(momenta)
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
            taup=_barostat(config.steps / 10) * timestep,
            compressibility_au=_COMPRESSIBILITY,
        )
    Guard(atoms, config.save, config.stop, saved).watch(dynamics, config.interval)
    regular: list[Atoms] = []

    def keep() -> None:
        regular.append(atoms.copy())
        regular[-1].info["step"] = dynamics.nsteps

    dynamics.attach(keep, stride)
    try:
        for temperature in config.temperatures:
            dynamics.set_temperature(temperature_K=temperature)
            dynamics.run(config.steps)
    except (UncertaintyStop, InputError) as stop:  # The engine refuses a structure that explodes.
        if isinstance(stop, InputError) and not regular:
            raise
        return Walk(_frames_in(saved), regular, dynamics.nsteps, str(stop))
    return Walk(_frames_in(saved), regular, dynamics.nsteps, None)


def _in_lammps(
    model: Model,
    atoms: Atoms,
    pressure: float | None,
    seed: int,
    config: Config,
    saved: Path,
    stride: int,
) -> Walk:
    folder, timestep, box = saved.parent, config.timestep / 1000, Box(atoms, model)
    period = _barostat(config.steps / 3) * timestep
    lines = [
        *box.opening(folder),
        f"timestep {timestep}",
        f"dump regular all custom {stride} regular.dump id type x y z",
        "dump_modify regular sort id format float %.12g",
        f"velocity all create {config.temperatures[0]} {seed + 1}",
        "fix move all nve"
        if pressure is None
        else f"fix move all nph iso {pressure * 1e4} {pressure * 1e4} {period}",
    ]
    damping = _THERMOSTAT * timestep
    zero = "no" if atoms.constraints else "yes"
    for rung, kelvin in enumerate(config.temperatures, 1):
        # A fix that is given again keeps its place among the others.
        lines.append(f"fix heat all langevin {kelvin} {kelvin} {damping} {seed + rung} zero {zero}")
        lines += [*(box.holding() if rung == 1 else ()), f"run {config.steps}"]
    (folder / "in.walk").write_text("\n".join(lines) + "\n")
    limits, dump = (config.save, config.stop), folder / "regular.dump"
    try:
        run = run_lammps(folder / "in.walk", *limits, saved, interval=config.interval)
        steps, stop = run.step, str(run.stop) if run.stop else None
    except InputError as error:  # LAMMPS loses the atoms of a structure that explodes.
        if not (dump.exists() and dump.stat().st_size):
            raise
        steps, stop = None, str(error)
    with dump.open() as file:
        regular = [*map(box.restored, read_dump(file, box.elements))]
    for frame in regular:
        frame.info["step"] = frame.info["timestep"]
    uncertain = [*map(box.restored, _frames_in(saved))]
    return Walk(uncertain, regular, regular[-1].info["step"] if steps is None else steps, stop)
