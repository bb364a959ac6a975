"""What the benchmarks share: the data folder, trained models, interleaved timing, and tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.io import read
from peak import with_peak

import uqpot

WORK = Path(__file__).parents[1] / "build" / "bench"
SETS = {name: f"mlearn/{name}-{{}}.extxyz" for name in ("Si", "Mo", "Cu", "Li")}
SETS |= {"C": "carbon/gap17-{}.extxyz.gz", "NbMoTaW": "nbmotaw/{}.extxyz.gz"}
SETS |= {
    name: f"compounds/{name}/{{}}.extxyz.gz" for name in ("PbTe", "water", "acac", "LGPS", "BaTiO3")
}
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


class Cost(NamedTuple):
    seconds: float
    core_seconds: float
    gigabytes: float  # at the peak


def model_path(name: str, preset: str = "default") -> Path:
    return WORK / f"{name}-{preset}.uqpot"


def trained_model(name: str, preset: str = "default") -> Path:
    """A preset's model of one of the SETS, trained once and kept."""
    if not (path := model_path(name, preset)).exists():
        uqpot.train(data() / SETS[name].format("train"), preset=preset).save(path)
    return path


def silicon_model(preset: str = "default") -> Path:
    return trained_model("Si", preset)


def measured(*words: object) -> Cost:
    """Of a uqpot command."""
    with tempfile.TemporaryDirectory() as folder:
        start, before, report = time.perf_counter(), os.times(), Path(folder, "peak")
        if subprocess.call(
            with_peak(report, sys.executable, "-m", "uqpot", *words), stdout=sys.stderr
        ):
            sys.exit(f"uqpot {words[0]} failed.")
        core_seconds = sum(os.times()[2:4]) - sum(before[2:4])
        return Cost(time.perf_counter() - start, core_seconds, int(report.read_text()) / 1e9)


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
