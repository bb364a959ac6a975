"""Trains with the defaults and scores on the test split. Usage: accuracy.py [ELEMENT...]"""

import os
import subprocess
import sys
import time

from common import WORK, data, table

import uqpot


def row(element: str) -> list[object]:
    path, start = WORK / f"{element}-laplace.uqpot", time.perf_counter()
    command = [sys.executable, "-m", "uqpot", "train", data() / f"mlearn/{element}-train.extxyz"]
    process = subprocess.Popen([*command, "-o", path], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("Training failed.")
    cost = [time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9]
    peer = uqpot.import_n2p2(data() / f"peers/n2p2/{element}-zuo", "bohr-hartree")
    ours, theirs = (
        uqpot.evaluate(m, data() / f"mlearn/{element}-test.extxyz")["all"] for m in (path, peer)
    )
    errors = [1e3 * each[name]["rmse"] for each in (ours, theirs) for name in ("energy", "forces")]
    return [element, *cost, *errors[:2], 100 * ours["forces"]["coverage"], *errors[2:]]


if __name__ == "__main__":
    header = [
        "",
        "seconds",
        "GB",
        "meV/atom",
        "meV/Å",
        "forces in 1.96σ, %",
        "n2p2, meV/atom",
        "n2p2, meV/Å",
    ]
    table(
        "MLEARN test errors",
        header,
        [row(name) for name in sys.argv[1:] or ("Si", "Mo", "Cu", "Li")],
    )
