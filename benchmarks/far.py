"""What charges and dispersion cost, and the Born charges. Usage: far.py [born|speed]..."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import lammps
import numpy as np
from accuracy import title
from ase import Atoms
from ase.io import read, write
from common import frames_of, interleaved, trained_model
from folders import WORK
from lammps_runs import Run, symbols, uqpot_pair
from tables import Row, Table, table

import uqpot
from uqpot.uq.metrics import rms


def born() -> None:
    model = uqpot.load(trained_model("BaTiO3"))
    frames = read(frames_of("BaTiO3", "test"), ":")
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


def cost(name: str) -> Iterator[Row]:
    """Beside the same networks without their long-range terms."""
    path, local = trained_model(name), WORK / "local.uqpot"
    parameters = uqpot.load(path).parameters
    core = tuple(term for term in parameters.terms if term.name == "core")
    uqpot.Model.from_parameters(replace(parameters, terms=core)).save(local)
    frame, ratios, peaks = read(frames_of(name, "test"), 0), [], []
    frame.set_cell(frame.cell.standard_form()[0], scale_atoms=True)
    for count, steps, rounds in (1000, 20, 15), (100_000, 2, 5):
        repeat = round((count / len(frame)) ** (1 / 3))
        times = interleaved({m: _stepper(m, frame, repeat, steps) for m in (local, path)}, rounds)
        ratios.append(times[path] / times[local])
    for each in local, path:
        sizes = [Run(frame, uqpot_pair(each, frame), 2, 1, k) for k in (1, repeat)]
        small, large = (run() and run.peak_bytes for run in sizes)
        peaks.append(large - small)
    yield [title(name), *ratios, peaks[1] / peaks[0]]


_OF_COST = ["Data", "A step, at 1,000 to 2,000 atoms", "At 100,000", "Memory per atom"]
_POLAR = "PbTe", "BaTiO3", "LGPS", "water"
COST = Table(_OF_COST, cost, _POLAR, _POLAR)


if __name__ == "__main__":
    sections = {"born": born, "speed": COST.show}
    for name in sys.argv[1:] or sections:
        sections[name]()
