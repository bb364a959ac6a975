"""A silicon model on a GPU: speed against size, and training."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from common import interleaved, system
from folders import WORK
from lammps_runs import LMP, Run, uqpot_pair
from tables import table

import uqpot


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _rates(model: uqpot.Model, atoms: Atoms, rounds: int) -> list[float]:
    calculator = uqpot.Calculator(model, "mixed", device="cuda")
    expected = model.predict(atoms, ["forces"])["forces"]
    np.testing.assert_allclose(calculator.get_forces(atoms), expected, atol=2e-3)
    positions = torch.tensor(atoms.positions, device="cuda")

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
    if not LMP.exists():
        return None
    model.save(path := WORK / "gpu.uqpot")
    return 1 / Run(atoms, uqpot_pair(path, atoms, "device cuda"), 100)()


def speeds(model: uqpot.Model, repeats: Sequence[int], rounds: int) -> None:
    """Each row is printed as it is measured, so that a failure at one size loses no other."""
    rows = (
        [f"{len(atoms):,}", *_rates(model, atoms, rounds), _lammps_rate(model, atoms)]
        for atoms in (system("Si", repeat) for repeat in repeats)
    )
    header = ["atoms", "kernels", "kernels with σ", "device arrays", "ASE call", "LAMMPS rank"]
    table("Million atom-steps per second, in mixed precision", header, rows)


def training(model: uqpot.Model, repeat: int, n_frames: int, epochs: int) -> None:
    """On frames that the model labels, since a bare node has no data."""
    frames = [system("Si", repeat) for _ in range(n_frames)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.06, seed)
        out = model.predict(atoms, ["forces"])
        atoms.calc = SinglePointCalculator(atoms, energy=out["energy"], forces=out["forces"])
    held_out = 1 + n_frames // 10
    options = {"valid": frames[:held_out], "method": "laplace", "progress": False}
    train = partial(uqpot.train, frames[held_out:], epochs=epochs, **options)
    torch.set_num_threads(1)
    train(device="cuda", epochs=1)  # CUDA's libraries load on first use.
    cpu, gpu = (timed(partial(train, device=device)) for device in ("cpu", "cuda"))
    table(f"Training, {epochs} epochs", ["one core, s", "GPU, s", "ratio"], [[cpu, gpu, cpu / gpu]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="in place of the shipped one")
    parser.add_argument("--tiny", action="store_true", help="only to see that it runs")
    given = parser.parse_args()
    chosen = uqpot.load(given.model) if given.model else uqpot.pretrained("Si")
    print(torch.cuda.get_device_name())
    speeds(chosen, *(([2], 1) if given.tiny else ([5, 11, 23, 50], 9)))
    training(chosen, *((1, 6, 1) if given.tiny else (2, 200, 20)))
