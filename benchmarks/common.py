"""What the benchmarks share: the data folder, trained models, interleaved timing, and tables."""

import os
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.io import read

import uqpot

WORK = Path(__file__).parents[1] / "build" / "bench"
CRYSTALS = {
    "Si": ("diamond", 5.47, 5),
    "Mo": ("bcc", 3.17, 8),
    "Li": ("bcc", 3.43, 8),
    "Cu": ("fcc", 3.62, 7),
}


def data() -> Path:
    if not os.environ.get("UQPOT_DATA"):
        sys.exit("Set UQPOT_DATA to the folder of reference data: see docs/benchmarks.md.")
    return Path(os.environ["UQPOT_DATA"]).resolve()


def silicon_model(method: str = "laplace") -> Path:
    """The default model of MLEARN silicon, trained once and kept in the work folder."""
    path = WORK / f"Si-{method}.uqpot"
    if not path.exists():
        uqpot.train(data() / "mlearn/Si-train.extxyz", method=method).save(path)
    return path


def system(name: str, repeat: int | None = None) -> Atoms:
    """1,000 to 1,600 thermally displaced atoms, unless ``repeat`` sets the size."""
    if name == "H2O":
        return read(data() / "peers/n2p2/H2O/expected.extxyz", 0).repeat(2)
    lattice, constant, usual = CRYSTALS[name]
    atoms = bulk(name, lattice, a=constant, cubic=True).repeat(repeat or usual)
    atoms.positions += np.random.default_rng(0).normal(0, 0.08, (len(atoms), 3))
    return atoms


def interleaved(cases: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each case's timing. Taking turns lets a drifting machine slow all alike."""
    timings = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in timings) for name in cases}


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Prints Markdown, ready for the docs."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
        return "–" if value is None else str(value)

    names = list(header)
    print(f"\n{title}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
