"""The host's share of a GPU step. It needs no GPU: the device's copies and kernels are left out."""

import os
import subprocess
import time
from pathlib import Path

import torch
from common import interleaved, system
from folders import WORK
from lammps_runs import Run, uqpot_pair
from tables import table

import uqpot
from uqpot.engines import device_arrays

ROOT = Path(__file__).parents[1]
REBUILDS = "neigh_modify every 20 delay 0 check no\n"


def row(repeat: int, model: uqpot.Model, path: Path) -> list[object]:
    atoms = system("Si", repeat)
    calculator, positions = (
        uqpot.Calculator(model, "mixed", device="cuda"),
        torch.tensor(atoms.positions),
    )

    def per_atom(call: object) -> float:
        start = time.perf_counter()
        for _ in range(10):
            atoms.positions[0, 0] += 1e-6
            call()
        return 1e8 * (time.perf_counter() - start) / len(atoms)

    # With no forces the atoms fly on, and LAMMPS rebuilds as often as a hot solid makes it.
    run = Run(atoms, uqpot_pair(path, atoms, "device cuda") + REBUILDS, 100)

    def in_pair_style() -> float:
        run()
        return 1e3 * (run.shares["Pair"] + run.shares["Neigh"])

    cases = {
        "pair": in_pair_style,
        "step": lambda: 1e3 * sum(run.shares.values()),
        "arrays": lambda: per_atom(lambda: calculator.evaluate(atoms, positions)),
        "engine": lambda: per_atom(lambda: calculator._predictor.predict(atoms, ["forces"])),
        "ASE": lambda: per_atom(lambda: calculator.get_forces(atoms)),
    }
    return [f"{len(atoms):,}", *interleaved(cases, 5).values()]


if __name__ == "__main__":
    subprocess.run(["make", "-s", "-C", ROOT / "tests/support/emulator", "host_share"], check=True)
    os.environ["UQPOT_CUDA_LIBRARY"] = str(ROOT / "build/emulator/host_share.so")
    device_arrays.checked_positions = lambda tensor, *_: tensor  # The host's stand in for a GPU's.
    (silicon := uqpot.pretrained("Si")).save(saved := WORK / "gpu.uqpot")
    header = ["atoms", "LAMMPS: pair style and lists", "whole step"]
    header += ["device arrays", "NumPy arrays", "whole ASE call"]
    table("ns per atom and step on the host", header, (row(n, silicon, saved) for n in (23, 50)))
