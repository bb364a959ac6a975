"""Time per pass and peak memory on NbMoTaW, and on ten displaced copies of it."""

import time

import numpy as np
import yaml
from ase.io import read, write
from common import WORK, data, measured, table

BUDGET_GB = 3


def row(copies: int) -> list[object]:
    """The copies keep their labels, which is sound for a timing and for nothing else."""
    path, frames = WORK / f"scale-{copies}.traj", read(data() / "nbmotaw/train.extxyz.gz", ":")
    rng, moved = np.random.default_rng(0), []
    for atoms in frames * copies:
        moved.append(atoms.copy())
        moved[-1].positions += rng.normal(0, 0.003, (len(atoms), 3))
        moved[-1].calc = type(atoms.calc)(moved[-1], **atoms.calc.results)
    write(path, moved)
    options = {"optimiser": "adam", "epochs": 2, "hidden": [32, 32], "memory_gb": BUDGET_GB}
    (WORK / "scale.yaml").write_text(yaml.safe_dump(options))
    ends = []

    def note(line: str) -> None:
        if ", Adam " in line:
            ends.append(time.perf_counter())

    words = "train", path, "--config", WORK / "scale.yaml", "-o", WORK / "scale.uqpot"
    seconds, peak = measured(*words, on_line=note)
    return [f"{sum(map(len, moved)):,}", ends[1] - ends[0], seconds, peak]


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    header = ["atoms", "second pass, s", "whole command, s", "GB"]
    table(f"Adam under a budget of {BUDGET_GB} GB", header, map(row, (1, 10)))
