"""Trains MACE on the frames that uqpot trains on, and tests it. Usage: mace_peer.py [Si|BaTiO3]...

MACE pins its own e3nn, so it runs in the Python that UQPOT_MACE_PYTHON names.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import accuracy
from ase import Atoms
from ase.io import read, write
from common import SETS, WORK, data, system, table, trained_model
from speed import call_time, cell_of

import uqpot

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
for atoms in [large[::-1], large[:]] * 3:
    start = time.perf_counter()
    calculator.get_forces(atoms)
    times.append(1e6 * (time.perf_counter() - start) / len(atoms))
errors = [1e3 * float(np.sqrt(np.mean(np.square(x)))) for x in (np.concatenate(forces), energies)]
print(json.dumps([*errors, float(np.median(times[1:]))]))
"""


def _python() -> Path:
    if not os.environ.get("UQPOT_MACE_PYTHON"):
        sys.exit("Set UQPOT_MACE_PYTHON to a Python that has mace-torch.")
    return Path(os.environ["UQPOT_MACE_PYTHON"])


def _copy(name: str, part: str, folder: Path) -> None:
    frames = []
    for labelled in read(data() / SETS[name].format(part), ":"):
        atoms = Atoms(labelled.numbers, labelled.positions, cell=labelled.cell, pbc=labelled.pbc)
        atoms.info["REF_energy"] = labelled.get_potential_energy()
        atoms.arrays["REF_forces"] = labelled.get_forces()
        frames.append(atoms)
    write(folder / f"{part}.xyz", frames)


def trained_mace(name: str) -> tuple[Path, float]:
    """Its folder, and the core-seconds that it took. It is trained once and kept."""
    folder = WORK / "mace" / name
    if not (timing := folder / "seconds").exists():
        folder.mkdir(parents=True, exist_ok=True)
        _copy(name, "train", folder)
        epochs = EPOCHS[name]
        lengths = [f"--max_num_epochs={epochs}", f"--start_swa={3 * epochs // 4}"]
        command = [_python().with_name("mace_run_train"), *_OPTIONS.split(), *lengths]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
        timing.write_text(str(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return folder, float(timing.read_text())


def figures(name: str, timed: Atoms) -> list[float]:
    """meV/Å and meV/atom on the test frames, and the µs for each atom of a call on ``timed``."""
    folder = trained_mace(name)[0]
    _copy(name, "test", folder)
    write(folder / "timed.xyz", timed.copy())
    said = subprocess.check_output([_python(), "-c", _TESTING], cwd=folder, text=True)
    return json.loads(said.splitlines()[-1])


def rows(name: str) -> Iterator[list[object]]:
    atoms, test = (
        system("Si") if name == "Si" else cell_of(name),
        data() / SETS[name].format("test"),
    )
    yield [name, "MACE", *figures(name, atoms), trained_mace(name)[1]]
    for preset in "default", "accurate":
        path = trained_model(name, preset)
        calculator = uqpot.Calculator(path, "mixed", threads=1)
        cost = statistics.median(call_time(calculator, atoms) for _ in range(5))
        yield [name, f"uqpot, `{preset}`", *accuracy.figures(path, test)[:2], cost, None]


if __name__ == "__main__":
    header = ["", "potential", "meV/Å", "meV/atom", "µs per atom, in ASE", "training, s"]
    table("Beside MACE", header, (row for name in sys.argv[1:] or EPOCHS for row in rows(name)))
