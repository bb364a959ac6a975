"""Trains MACE on the frames that uqpot trains on. Usage: mace_peer.py [Si|BaTiO3]..."""

import json
import subprocess
import sys
from pathlib import Path

from ase import Atoms
from ase.io import write
from foreign import copy_frames, python_of, trained_once

# About a quarter of an hour on one core. In that time a quarter of the usual 128 channels gets
# through several times as many epochs.
EPOCHS = {"Si": 24, "BaTiO3": 24}
_OPTIONS = (
    "--name=peer --train_file=train.xyz --valid_fraction=0.1 --E0s=average --r_max=5.0 "
    "--hidden_irreps=32x0e+32x1o --batch_size=1 --valid_batch_size=1 --ema --ema_decay=0.99 "
    "--amsgrad --swa --scheduler_patience=1 --eval_interval=2 --default_dtype=float32 "
    "--device=cpu --save_cpu --seed=0 --energy_key=REF_energy --forces_key=REF_forces --plot=False"
)
_TESTING = """
import json, sys, time
import numpy as np
from ase.io import read
from mace.calculators import MACECalculator

calculator = MACECalculator("peer_stagetwo.model", device="cpu", default_dtype="float32")
forces, energies, times = [], [], []
for atoms in read("test.xyz", ":"):
    forces.append(calculator.get_forces(atoms) - atoms.arrays["REF_forces"])
    error = calculator.get_potential_energy(atoms) - atoms.info["REF_energy"]
    energies.append(error / len(atoms))
large = read("timed.xyz")
for atoms in [large[::-1], large[:]] * 2:
    start = time.perf_counter()
    calculator.get_forces(atoms)
    times.append(1e6 * (time.perf_counter() - start) / len(atoms))
errors = [1e3 * float(np.sqrt(np.mean(np.square(x)))) for x in (np.concatenate(forces), energies)]
print(json.dumps([*errors, float(np.median(times[1:]))]))
"""


def trained_mace(name: str) -> tuple[Path, float]:
    lengths = f"--max_num_epochs={EPOCHS[name]}", f"--start_swa={3 * EPOCHS[name] // 4}"
    program = python_of("MACE").with_name("mace_run_train")
    return trained_once("mace", name, [program, *_OPTIONS.split(), *lengths])


def figures(name: str, timed: Atoms) -> list[float]:
    """meV/Å and meV/atom on the test frames, and the µs for each atom of a call on ``timed``."""
    folder = trained_mace(name)[0]
    copy_frames(name, "test", folder)
    write(folder / "timed.xyz", timed.copy())
    said = subprocess.check_output([python_of("MACE"), "-c", _TESTING], cwd=folder, text=True)
    return json.loads(said.splitlines()[-1])


if __name__ == "__main__":
    for name in sys.argv[1:] or EPOCHS:
        print(name, *trained_mace(name))
