"""A silicon model on a GPU: speed against size, and training. Usage: gpu.py [MODEL]"""

import shutil
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from common import WORK, interleaved, system, table

import uqpot


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _rates(model: uqpot.Model, atoms: Atoms, tensors: str, rounds: int) -> list[float]:
    calculator = uqpot.Calculator(model, "mixed", device="cuda")
    expected = model.predict(atoms, ["forces"])["forces"]
    np.testing.assert_allclose(calculator.get_forces(atoms), expected, atol=2e-3)
    positions = torch.tensor(atoms.positions, device=tensors)

    def on_device(names: list[str]) -> float:
        return timed(lambda: calculator.evaluate(atoms, positions, names))

    def kernels(names: list[str]) -> float:
        on_device(names)
        return calculator._predictor.runner.gpu.seconds

    def ase_call() -> float:
        atoms.positions[0, 0] += 1e-6
        return timed(lambda: calculator.get_forces(atoms))

    cases = {
        "kernels": partial(kernels, ["forces"]),
        "with σ": partial(kernels, ["forces", "force_sigma"]),
        "arrays": partial(on_device, ["forces"]),
        "ASE": ase_call,
    }
    return [len(atoms) / seconds / 1e6 for seconds in interleaved(cases, rounds).values()]


def _lammps_rate(model: uqpot.Model, atoms: Atoms) -> float | None:
    if not (find_spec("lammps") and shutil.which("g++")):
        return None
    from lammps_runs import Run, uqpot_pair

    model.save(path := WORK / "gpu.uqpot")
    return 1 / Run(atoms, uqpot_pair(path, atoms, "device cuda"), 100)()


def speeds(
    repeats: Sequence[int], tensors: str, model: uqpot.Model | None = None, rounds: int = 9
) -> None:
    model, rows = model or uqpot.pretrained("Si"), []
    for atoms in (system("Si", repeat) for repeat in repeats):
        rates = _rates(model, atoms, tensors, rounds)
        rows.append([f"{len(atoms):,}", *rates, _lammps_rate(model, atoms)])
    header = ["atoms", "kernels", "kernels with σ", "device arrays", "ASE call", "LAMMPS rank"]
    table("Million atom-steps per second, in mixed precision", header, rows)


def training(model: uqpot.Model) -> None:
    """On 200 frames that the model labels, since a bare node has no data."""
    frames = [system("Si", 2) for _ in range(200)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.06, seed)
        out = model.predict(atoms, ["forces"])
        atoms.calc = SinglePointCalculator(atoms, energy=out["energy"], forces=out["forces"])
    train = partial(uqpot.train, frames, method="laplace", epochs=20, progress=False)
    torch.set_num_threads(1)
    train(device="cuda", epochs=1)  # CUDA's libraries load on first use.
    cpu, gpu = (timed(partial(train, device=device)) for device in ("cpu", "cuda"))
    table("Training, 20 epochs", ["one core, s", "GPU, s", "ratio"], [[cpu, gpu, cpu / gpu]])


if __name__ == "__main__":
    chosen = uqpot.load(sys.argv[1]) if sys.argv[1:] else uqpot.pretrained("Si")
    print(torch.cuda.get_device_name())
    speeds([5, 11, 23, 50], "cuda", chosen)
    training(chosen)
