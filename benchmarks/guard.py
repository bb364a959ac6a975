"""Whether the default guard stops before a model is badly wrong, and leaves healthy runs alone."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import title
from ase import Atoms, units
from ase.io import iread, read
from common import SETS, data, system, trained_model
from dynamics import first_frame
from folders import WORK
from lammps_runs import Run, uqpot_pair
from leaving import CASES, labelled
from tables import Row, Table, table

import uqpot

# What matters: a third of a large force, this stress, and this energy for each atom.
STRESS, ENERGY = 5 * units.GPa, 0.02
# The training set, a temperature that it holds, a time step in ps, and the cell's repeats.
_RUNS = {
    "Si crystal": ("Si", 1200, 0.003, (8, 8, 8)),
    "Si liquid": ("Si", 2530, 0.003, (4, 4, 4)),
    "PbTe": ("PbTe", 900, 0.005, (4, 2, 2)),
    "water": ("water", 300, 0.001, (7, 3, 1)),
    "LGPS": ("LGPS", 900, 0.003, (5, 4, 4)),
}


def stops(atoms: Atoms) -> str | None:
    try:
        uqpot.Guard(atoms)()
    except uqpot.UncertaintyStop as stop:
        return str(stop)
    return None


def harm(atoms: Atoms, truth: Atoms, tolerance: float) -> float:
    """The largest error, over what matters."""
    errors = [
        np.linalg.norm(atoms.get_forces() - truth.get_forces(), axis=1).max() / tolerance,
        abs(atoms.get_potential_energy() - truth.get_potential_energy()) / len(atoms) / ENERGY,
    ]
    if atoms.pbc.all():
        errors.append(abs(atoms.get_stress() - truth.get_stress()).max() / STRESS)
    return float(max(errors))


def paths(name: str, n_frames: int = 24) -> Iterator[Row]:
    """Each frame of each path meets a new guard."""
    case, worst, honest = CASES[name], {}, []
    model, labeller = uqpot.train(list(case.warm_frames(n_frames))), case.labeller()
    tolerance = model.thresholds(len(case.start), "force_sigma").stop
    for path in case.paths:
        passed, stop = [], None
        for atoms in case.along(path):
            truth, atoms.calc = labelled(atoms, labeller), uqpot.Calculator(model)
            if not (stop := stop or stops(atoms)):
                passed.append(harm(atoms, truth, tolerance))
            found = model.predict(atoms, ["forces", "force_sigma", "doubt"])
            errors = np.linalg.norm(found["forces"] - truth.get_forces(), axis=1)
            honest.append((errors < 4 * found["force_sigma"]) | (found["doubt"] > 1))
        worst[path.__name__] = max(passed, default=0.0)
        print(name, path.__name__, len(passed), worst[path.__name__], stop, file=sys.stderr)
    path = max(worst, key=worst.__getitem__)
    yield [name, ", ".join(worst), worst[path], path, 100 * float(np.mean(np.concatenate(honest)))]


def _start(name: str) -> Atoms:
    source, _, _, repeats = _RUNS[name]
    if name == "Si crystal":
        return system(source, repeats[0])
    if name == "Si liquid":
        frames = iread(data() / SETS[source].format("test"), ":")
        hottest = max(frames, key=lambda atoms: (len(atoms) == 64, atoms.get_potential_energy()))
        return hottest.repeat(repeats)
    return first_frame(source).repeat(repeats)


def healthy(name: str, picoseconds: float = 100) -> Iterator[Row]:
    """In LAMMPS, under a thermostat, with a check on every tenth step."""
    (source, kelvin, step, _), atoms = _RUNS[name], _start(name)
    (kept := WORK / f"guarded-{name.replace(' ', '-')}.extxyz").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        commands = (
            f"{uqpot_pair(trained_model(source), atoms)}"
            f"fix heat all langevin {kelvin} {kelvin} 0.5 1 zero yes\n"
            f"fix guard all uqpot/guard 10 save {kept}\n"
            f"fix log all ave/time 10 1 10 f_guard[1] f_guard[2] file {folder}/checks\n"
        )
        try:
            Run(
                atoms, commands, 10 * round(picoseconds / step / 10), kelvin=kelvin, timestep=step
            )()
            ending = "No"
        except RuntimeError as stop:
            if "Fix guard stopped" not in str(stop):
                raise
            print(stop, file=sys.stderr)
            ending = "At {:.0f} ps"
        steps, doubts, saved = np.loadtxt(Path(folder, "checks"), ndmin=2).T
    counts = len(doubts), int(saved[-1]), float(doubts.max()), int(np.sum(doubts > 1))
    yield [title(name), kelvin, f"{1e3 * step:g}", *counts, ending.format(steps[-1] * step)]


def larger_cells() -> None:
    """Whether a new guard would save each of LGPS's test frames of 400 atoms."""
    model = uqpot.load(trained_model("LGPS"))
    frames = read(data() / SETS["LGPS"].format("test-large"), ":")
    doubts = np.array([each["doubt"].max() for each in model.predict_many(frames, ["doubt"])])
    save, stop = model.thresholds(len(frames[0]), "doubt")
    row = [len(frames), int(np.sum(doubts > save)), int(np.sum(doubts > stop)), float(doubts.max())]
    table("LGPS in larger cells", ["frames", "saved", "stopped", "highest doubt"], [row])


_OF_PATHS = ["Material", "Paths", "Worst harm that passed", "On", "Atoms within 4σ or doubted, %"]
PATHS = Table(_OF_PATHS, paths, ("Si", "MgO", "Ni3Pd", "ethanol", "N/Cu"))
_OF_RUNS = ["Run", "K", "Step, fs", "Checks", "Frames saved", "Highest doubt", "Checks above 1"]
HEALTHY = Table([*_OF_RUNS, "Stopped"], healthy, [*_RUNS], ("Si liquid", "water"))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["paths", "healthy", "larger"])
    parser.add_argument("names", nargs="*", help="of materials; by default, all")
    parser.add_argument("--frames", type=int, default=24, help="to train on, for paths")
    parser.add_argument("--ps", type=float, default=100, help="the length of a healthy run")
    given = parser.parse_args()
    if given.section == "paths":
        PATHS._replace(measure=partial(paths, n_frames=given.frames)).show(given.names or [*CASES])
    elif given.section == "healthy":
        HEALTHY._replace(measure=partial(healthy, picoseconds=given.ps)).show(given.names)
    else:
        larger_cells()
