"""Runs a user's LAMMPS input under the same watch that a Guard keeps in ASE."""

import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ase import Atoms

from uqpot.engines.guard import UncertaintyStop, check_limits
from uqpot.engines.plugin import build_plugin, inspect_host, wheel_host
from uqpot.errors import InputError
from uqpot.files import PathLike, check_output
from uqpot.potentials.model import Model, load
from uqpot.structures.lammps_dumps import read_dump
from uqpot.structures.writers import check_xyz_name, write_frames

_SIGNALS = ("force_sigma", "novelty")
_KCAL_PER_MOL = 23.060549  # in one eV
_COLUMNS = "id type x y z c_uqpot[1] c_uqpot[2]"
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
) -> LammpsRun:
    """Run the input file ``path`` in its own folder, ending it when σ or ``novelty`` is too large.

    The limits and ``trajectory`` are a ``Guard``'s, in eV/Å, and are checked every ``interval``
    steps of each ``run`` and ``minimize`` in the file. ``lmp`` is a LAMMPS other than the wheel's,
    and ``launcher`` goes before it: ``["mpiexec", "-n", "4"]``.
    """
    path, limits = Path(path).absolute(), [(save, stop), (novelty_save, novelty_stop)]
    for signal, pair in zip(_SIGNALS, limits, strict=True):
        check_limits(signal, *pair)
    if interval < 1:
        raise InputError(f"The interval must be 1 or more, and is {interval}.")
    if trajectory is not None:
        check_xyz_name(trajectory)
        check_output(trajectory, [path])
    commands = list(_commands(path))
    model, types = _potential(path, commands)
    unit = _KCAL_PER_MOL if any(words[:2] == ["units", "real"] for _, words in commands) else 1.0

    # Beside the input, so that every node of an MPI job sees it.
    with tempfile.TemporaryDirectory(prefix=".uqpot-", dir=path.parent) as name:
        work = Path(name)
        watch = _watch(model, limits, unit, interval, work.name if trajectory else None)
        (work / "before").write_text(watch)
        (work / "after").write_text(_after_run(work.name))
        (work / "in").write_text(_guarded(path, commands, work.name), "utf-8", "surrogateescape")
        try:
            _execute(work / "in", path, lmp, launcher)
        finally:
            if trajectory is not None and (work / "saved").exists():
                write_frames(trajectory, _frames(work / "saved", types, unit), append=True)
        if not (work / "last").exists():
            raise InputError(f"{path} ended before it finished a run.")
        (atoms,) = _frames(work / "last", types, unit)
        sigma_limit, novelty_limit = map(float, (work / "limits").read_text().split())

    step, stops = atoms.info["step"], []
    for signal, limit in zip(_SIGNALS, (sigma_limit / unit, novelty_limit), strict=True):
        values = atoms.arrays[signal]
        if values.max() > limit:
            stops.append(
                UncertaintyStop(step, int(values.argmax()), signal, float(values.max()), limit)
            )
    return LammpsRun(atoms, step, stops[0] if stops else None)


def _commands(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each command's text, which & or triple quotes may carry over several lines, and its words."""
    try:
        lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read the LAMMPS input {path}: {error.strerror}.") from None
    text = ""
    for line in lines:
        text += line + "\n"
        if line.rstrip().endswith("&") or text.count('"""') % 2:
            continue
        try:
            words = shlex.split(re.sub(r"&\s*\n", " ", text), comments=True)
        except ValueError:  # LAMMPS allows an apostrophe inside a word.
            words = text.split()
        yield text, words
        text = ""


def _potential(path: Path, commands: list[tuple[str, list[str]]]) -> tuple[Model, list[str]]:
    hybrid = any(w[:1] == ["pair_style"] and "hybrid" in "".join(w[1:2]) for _, w in commands)
    start = ["pair_coeff", "*", "*", *(["uqpot"] if hybrid else [])]
    found = {tuple(w[len(start) :]) for _, w in commands if w[: len(start)] == start}
    if len(found) != 1 or len(words := found.pop()) < 2 or "$" in "".join(words[1:]):
        raise InputError(f"{path} must name one model and its elements in '{' '.join(start)} ...'.")
    return load(path.parent / words[0]), ["X" if each == "NULL" else each for each in words[1:]]


def _guarded(path: Path, commands: list[tuple[str, list[str]]], work: str) -> str:
    runs = [words[:1] in (["run"], ["minimize"]) for _, words in commands]
    if not any(runs):
        raise InputError(f"{path} has no run or minimize command of its own to watch.")
    before = f'if "$(is_defined(compute,uqpot)) == 0" then "include {work}/before"\n'
    return "".join(
        f"{before}{text}include {work}/after\n" if run else text
        for (text, _), run in zip(commands, runs, strict=True)
    )


def _watch(
    model: Model,
    limits: Sequence[tuple[float | None, float | None]],
    unit: float,
    interval: int,
    work: str | None,
) -> str:
    lines = [
        f"compute uqpot all uqpot/atom {' '.join(_SIGNALS)}",
        "compute uqpot_max all reduce max c_uqpot[*]",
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


def _execute(script: Path, original: Path, lmp: PathLike | None, launcher: Sequence[str]) -> None:
    plugin, environment = build_plugin(inspect_host(lmp) if lmp else wheel_host()), dict(os.environ)
    program = [sys.executable, "-c", "from lammps.executable import lmp; lmp()"]
    if lmp:
        program = [str(Path(lmp).absolute()) if os.sep in str(lmp) else str(lmp)]
        folders = [str(plugin.parent), environment.get("LAMMPS_PLUGIN_PATH")]
        environment["LAMMPS_PLUGIN_PATH"] = os.pathsep.join(filter(None, folders))
    command = [*launcher, *program, "-in", f"{script.parent.name}/{script.name}"]
    done = subprocess.run(
        command,
        cwd=original.parent,
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        output = done.stdout + done.stderr
        start = max(output.find("ERROR"), len(output) - 2000, 0)
        raise InputError(f"LAMMPS failed on {original}:\n{output[start:]}")


def _frames(dump: Path, types: Sequence[str], unit: float) -> Iterator[Atoms]:
    with dump.open() as lines:
        for read in read_dump(lines, types):
            atoms = Atoms(
                read.numbers,
                read.positions,
                cell=read.cell,
                pbc=read.pbc,
                info={"step": read.info["timestep"]},
            )
            atoms.arrays["force_sigma"] = read.arrays["c_uqpot[1]"].ravel() / unit
            atoms.arrays["novelty"] = read.arrays["c_uqpot[2]"].ravel()
            yield atoms
