"""What the benchmarks share: the data folder, trained models and interleaved timing."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.io import read, write
from filelock import FileLock
from folders import PEERS, WORK
from peak import with_peak

from uqpot.files import replacing

ROUNDS = int(os.environ.get("UQPOT_BENCH_ROUNDS", "5"))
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


def frames_of(name: str, part: str) -> Path:
    """GAP-20 has no published split, so every fifth of its frames is a test frame."""
    if name != "GAP-20":
        return data() / SETS[name].format(part)
    if not (path := PEERS / f"gap20-{part}.extxyz").exists():
        frames = enumerate(read(data() / "carbon/gap20-relabelled.extxyz.gz", ":"))
        with replacing(path) as whole:
            write(whole, [atoms for k, atoms in frames if (k % 5 == 4) == (part == "test")])
    return path


def trained(name: str, preset: str = "default") -> tuple[Path, Cost]:
    """A preset's model of a public set, from `uqpot train`. It is trained once and kept."""
    path = WORK / f"{name}-{preset}.uqpot"
    with FileLock(path.with_suffix(".lock")):
        if not (cost := path.with_suffix(".json")).exists():
            words = frames_of(name, "train"), "--preset", preset, "-o", path
            cost.write_text(json.dumps(measured("train", *words)))
    return path, Cost(*json.loads(cost.read_text()))


def trained_model(name: str, preset: str = "default") -> Path:
    return trained(name, preset)[0]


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
