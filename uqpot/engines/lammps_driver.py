"""Runs a user's LAMMPS input with fix uqpot/guard added to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ase.io
from ase import Atoms

from uqpot.engines.guard import UncertaintyStop, check_settings
from uqpot.engines.lammps import quoted
from uqpot.engines.lammps_process import execute
from uqpot.engines.lammps_script import guarded_copy
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.temporaries import temporary_in


class LammpsRun(NamedTuple):
    """``atoms`` is the state after the last ``run``, in order of ID, with each atom's
    ``doubt``, ``force_sigma`` and ``novelty``. ``stop`` is None if the input ran to its end; its
    ``atom`` indexes ``atoms``."""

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
    model: PathLike | None = None,
    sample: PathLike | None = None,
) -> LammpsRun:
    """Run the input file ``path`` in its own folder, ending it when it leaves the model's data.

    The limits, ``trajectory`` and ``skip_core`` are a ``Guard``'s, in eV/Å, and are checked every
    ``interval`` steps of each ``run`` and ``minimize``, also in included files. Frames reach the
    trajectory while LAMMPS runs. ``lmp`` is a LAMMPS other than the wheel's, and ``launcher`` goes
    before it: ``["mpiexec", "-n", "4"]``. ``model`` takes the place of any .uqpot file that the
    input names, and ``sample`` is a file for about 40 evenly spaced frames of each run.
    """
    path, saves, stops = Path(path).absolute(), (save, novelty_save), (stop, novelty_stop)
    check_settings(saves, stops, trajectory)
    if interval < 1:
        raise InputError(f"The interval must be 1 or more, and is {interval}.")
    if not path.is_file():
        raise InputError(f"Cannot read the LAMMPS input {path}: there is no such file.")
    options = [str(interval), *["skip_core"] * skip_core]
    for keyword, limits in (("save_above", saves), ("stop_above", stops)):
        options += [keyword, *("NULL" if limit is None else str(limit) for limit in limits)]
    for keyword, file in ("save", trajectory), ("sample", sample):
        if file is not None:
            check_output(file, [path])
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            options += [keyword, quoted(Path(file).absolute())]

    # Beside the input, so that every node of an MPI job sees it.
    with temporary_in(path.parent) as work:
        options += ["last", f"{work.name}/last.extxyz"]
        copy = guarded_copy(path, work, " ".join(options), None if model is None else Path(model))
        failure = execute(copy, path, lmp, launcher)
        run = _outcome(work / "last.extxyz")
    if run and (run.stop or not failure):  # The fix ends a stopped input as an error.
        return run
    raise failure or InputError(f"{path} ended before it finished a run.")


def _outcome(last: Path) -> LammpsRun | None:
    if not last.exists():
        return None
    with last.open(encoding="utf-8") as file:
        atoms = ase.io.read(file, format="extxyz", parallel=False)
    ids, info, step = atoms.arrays.pop("id"), atoms.info, int(atoms.info["step"])
    atoms.info = {"step": step} | ({"charge": info["charge"]} if "charge" in info else {})
    if "stop_id" not in info:
        return LammpsRun(atoms, step, None)
    atom, signal = int(ids.searchsorted(info["stop_id"])), info["stop_signal"]
    cause = f"{atoms.symbols[atom]} {atom} {info['stop_cause']}"
    value, limit = float(info["stop_value"]), float(info["stop_limit"])
    return LammpsRun(atoms, step, UncertaintyStop(step, atom, signal, value, limit, cause=cause))
