"""Choosing frames from a pool. Usage: active.py [Si|Mo|NbMoTaW|stream]..."""

import sys
import warnings

import numpy as np
from ase import Atoms
from ase.io import read
from common import SETS, data, measured, silicon_model
from folders import WORK
from tables import table

import uqpot

# The frames to start from and in each batch, those after choosing, and the random ones to beat.
SIZES = {"Si": (10, 40, 80), "Mo": (10, 40, 80), "NbMoTaW": (50, 200, 400)}


def fitted(frames: list[Atoms], seed: int) -> uqpot.Model:
    """One fit, without cross-validation: only its forces are scored, and its σ only ranks."""
    return uqpot.train(frames, valid=frames[:10], method="laplace", seed=seed, progress=False)


def pool(name: str) -> None:
    frames, test = (read(data() / SETS[name].format(part), ":") for part in ("train", "test"))
    (first, chosen, drawn), errors = SIZES[name], []
    for seed in range(5):
        shuffled = [frames[k] for k in np.random.default_rng(seed).permutation(len(frames))]
        for index, atoms in enumerate(shuffled):
            atoms.info["place"] = index
        places, start = list(range(first)), fitted(shuffled[:first], seed)
        model = start
        while len(places) < chosen:  # in batches, as a campaign does
            rest = [atoms for atoms in shuffled if atoms.info["place"] not in places]
            places += (each.info["place"] for each in uqpot.select(model, rest, first, seed=seed))
            model = fitted([shuffled[index] for index in places], seed)
        models = start, model, fitted(shuffled[:drawn], seed)
        errors.append([1e3 * uqpot.evaluate(m, test)["all"]["forces"]["rmse"] for m in models])
        print(name, errors[-1], file=sys.stderr, flush=True)
    cells = [f"{np.mean(each):.1f} ± {np.std(each):.1f}" for each in np.transpose(errors)]
    header = ["", f"{first} random", f"{chosen} chosen", f"{drawn} random"]
    table("Test force RMSE in meV/Å, over five seeds", header, [[name, *cells]])


def stream() -> None:
    path, model = WORK / "pool.extxyz", silicon_model()
    if not path.exists():
        frames = [f for f in read(data() / "mlearn/Si-train.extxyz", ":") if len(f) == 64]
        rng, atoms = np.random.default_rng(0), frames[0].copy()
        header = ["64", "", ""]
        with path.open("w") as file:
            for index in range(100_000):
                atoms = frames[index % len(frames)]
                cell = " ".join(map(str, atoms.cell.array.ravel()))
                header[1] = f'Lattice="{cell}" Properties=species:S:1:pos:R:3'
                positions = atoms.positions + rng.normal(0, 0.03, (64, 3))
                file.write(
                    "\n".join(header) + "Si %.8f %.8f %.8f\n" * 64 % tuple(positions.ravel())
                )
    seconds, _, peak = measured("select", model, path, "-n", 50, "-o", WORK / "picks.extxyz")
    print(f"50 of 100,000 frames: {seconds:.0f} s, {peak:.2f} GB.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", uqpot.UqpotWarning)
    for name in sys.argv[1:] or [*SIZES, "stream"]:
        stream() if name == "stream" else pool(name)
