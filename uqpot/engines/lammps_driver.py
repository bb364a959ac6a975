"""Runs a user's LAMMPS input under the same watch that a Guard keeps in ASE."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms

from uqpot.engines.guard import UncertaintyStop, check_core, check_limits
from uqpot.engines.lammps_process import execute
from uqpot.engines.lammps_script import WatchedScript
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.potentials.model.potential import Model, load
from uqpot.structures.formats.crystals.lammps_dumps import GrowingDump
from uqpot.structures.writers import check_xyz_name, write_frames
from uqpot.temporaries import temporary_in

_SIGNALS = ("force_sigma", "novelty")
_KCAL_PER_MOL = 23.060549  # in one eV
_COLUMNS = "id type x y z c_uqpot[1] c_uqpot[2] c_uqpot_judged[1] c_uqpot_judged[2]"
_FORMAT = "sort id format float %.12g"


class LammpsRun(NamedTuple):
    """``atoms`` is the state after the last ``run``, in order of ID, with each atom's
    ``force_sigma`` and ``novelty``. ``stop`` is None if the input ran to its end; its ``atom``
    indexes ``atoms``."""

    atoms: Atoms
    step: int
    stop: UncertaintyStop | None


def run_lammps(
    path: PathLike,
    save: float | None = None,
    stop: float | None = None,
    trajectory: PathLike | None = None,
    *,
    novelty_save: float | None = None,
    novelty_stop: float | None = None,
    interval: int = 10,
    lmp: PathLike | None = None,
    launcher: Sequence[str] = (),
    skip_core: bool = False,
) -> LammpsRun:
    """Run the input file ``path`` in its own folder, ending it when σ or ``novelty`` is too large.

    The limits, ``trajectory`` and ``skip_core`` are a ``Guard``'s, in eV/Å, and are checked every
    ``interval`` steps of each ``run`` and ``minimize``, also in included files. Frames reach the
    trajectory while LAMMPS runs. ``lmp`` is a LAMMPS other than the wheel's, and ``launcher`` goes
    before it: ``["mpiexec", "-n", "4"]``.
    """
    path, limits = Path(path).absolute(), [(save, stop), (novelty_save, novelty_stop)]
    for signal, pair in zip(_SIGNALS, limits, strict=True):
        check_limits(signal, *pair)
    if interval < 1:
        raise InputError(f"The interval must be 1 or more, and is {interval}.")
    if trajectory is not None:
        check_xyz_name(trajectory)
        check_output(trajectory, [path])
    if not path.is_file():
        raise InputError(f"Cannot read the LAMMPS input {path}: there is no such file.")

    # Beside the input, so that every node of an MPI job sees it.
    with temporary_in(path.parent) as work:
        script = WatchedScript(path, work)
        model, types = _potential(path, script.commands)
        if skip_core:
            check_core(model)
        unit = _KCAL_PER_MOL if ["units", "real"] in script.commands else 1.0
        watch = _watch(model, limits, unit, interval, work.name if trajectory else None, skip_core)
        (work / "before").write_text(watch)
        (work / "after").write_text(_after_run(work.name))
        saved = GrowingDump(work / "saved", types)

        def collect() -> None:
            if trajectory is not None:
                frames = (_frame(read, unit) for read in saved.new_frames())
                write_frames(trajectory, frames, append=True)

        execute(script.path, path, lmp, launcher, collect)
        last = next(GrowingDump(work / "last", types).new_frames(), None)
        if last is None:
            raise InputError(f"{path} ended before it finished a run.")
        sigma_limit, novelty_limit = map(float, (work / "limits").read_text().split())

    atoms = _frame(last, unit)
    step, stops = atoms.info["step"], []
    judged = _signals(last, "uqpot_judged", unit)
    for signal, limit in zip(_SIGNALS, (sigma_limit / unit, novelty_limit), strict=True):
        values = judged[signal]
        if values.max() > limit:
            stops.append(
                UncertaintyStop(step, int(values.argmax()), signal, float(values.max()), limit)
            )
    return LammpsRun(atoms, step, stops[0] if stops else None)


def _potential(path: Path, commands: list[list[str]]) -> tuple[Model, list[str]]:
    hybrid = any(w[:1] == ["pair_style"] and "hybrid" in "".join(w[1:2]) for w in commands)
    start = ["pair_coeff", "*", "*", *(["uqpot"] if hybrid else [])]
    found = {tuple(w[len(start) :]) for w in commands if w[: len(start)] == start}
    if len(found) != 1 or len(words := found.pop()) < 2 or "$" in "".join(words[1:]):
        raise InputError(f"{path} must name one model and its elements in '{' '.join(start)} ...'.")
    return load(path.parent / words[0]), ["X" if each == "NULL" else each for each in words[1:]]


def _watch(
    model: Model,
    limits: Sequence[tuple[float | None, float | None]],
    unit: float,
    interval: int,
    work: str | None,
    skip_core: bool,
) -> str:
    lines = [
        f"compute uqpot all uqpot/atom {' '.join(_SIGNALS)}",
        f"compute uqpot_judged all uqpot/atom {' '.join(_SIGNALS)}{' skip_core' * skip_core}",
        "compute uqpot_max all reduce max c_uqpot_judged[*]",
    ]
    for column, (signal, given) in enumerate(zip(_SIGNALS, limits, strict=True), 1):
        small, large = model.thresholds(100, signal), model.thresholds(10**6, signal)
        for name, limit, low, high in zip(("save", "stop"), given, small, large, strict=True):
            # Only LAMMPS knows the atom count, and the suggestions are a power of it.
            power = math.log(high / low) / math.log(10**4)
            formula = f"{low}*(atoms/100)^{power}" if limit is None else min(limit, 1e25)
            lines.append(
                f"variable uqpot_{name}{column} equal {formula}*{unit if column == 1 else 1}"
            )
    for name in ("save", "stop"):
        tests = (f"(c_uqpot_max[{column}]>v_uqpot_{name}{column})" for column in (1, 2))
        lines.append(f"variable uqpot_{name} equal {'||'.join(tests)}")
    lines.append(f"fix uqpot all halt {interval} v_uqpot_stop > 0 error continue")
    if work is not None:
        lines += [
            "variable uqpot_calm equal !(v_uqpot_save||v_uqpot_stop)",
            f"dump uqpot all custom {interval} {work}/saved {_COLUMNS}",
            f"dump_modify uqpot skip v_uqpot_calm append yes {_FORMAT}",
        ]
    return "\n".join(lines) + "\n"


def _after_run(work: str) -> str:
    return (
        f'print "$(v_uqpot_stop1) $(v_uqpot_stop2)" file {work}/limits screen no\n'
        f"write_dump all custom {work}/last {_COLUMNS} modify {_FORMAT}\n"
        'if "$(v_uqpot_stop) > 0" then quit\n'
    )


def _signals(read: Atoms, compute: str, unit: float) -> dict[str, np.ndarray]:
    sigma, novelty = (read.arrays[f"c_{compute}[{column}]"].ravel() for column in (1, 2))
    return {"force_sigma": sigma / unit, "novelty": novelty}


def _frame(read: Atoms, unit: float) -> Atoms:
    info = {"step": read.info["timestep"]}
    atoms = Atoms(read.numbers, read.positions, cell=read.cell, pbc=read.pbc, info=info)
    atoms.arrays |= _signals(read, "uqpot", unit)
    return atoms
