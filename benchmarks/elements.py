"""What many elements cost: training's CPU time by stage, the file's size, and the time to start.

The frames are small rattled cells of one to four of 89 elements, labelled by a Morse potential.
"""

import argparse
import itertools
import os
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import covalent_radii
from folders import WORK
from lammps_runs import Run, uqpot_pair

import uqpot
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.train import plan, trainer

NUMBERS = np.array([*range(1, 84), *range(89, 95)])  # those of the Materials Project
RADII = 0.6 + 0.5 * covalent_radii  # Å
CUTOFF, DEPTH, STIFFNESS = 5.0, 0.3, 1.5  # Å, eV and 1/Å
IMAGES = np.array([*itertools.product(range(-2, 3), repeat=3)])
STAGES = {
    "read": (plan, "read"),
    "screen": (plan, "screen"),
    "plan": (plan, "make_plan"),
    "optimiser's steps": (TrainingRun, "optimise"),
    "posterior and export": (trainer.Trainer, "fit"),
    "the same, with all frames": (trainer.Trainer, "finish"),
    "terms": (trainer, "with_terms"),
    "audit": (trainer, "audit"),
    "measure": (trainer, "measure"),
    "calibrate": (trainer, "calibrate_measured"),
    "freeze": (trainer, "freeze"),
    "the rest": (uqpot, "train"),
}


def frame(index: int, rng: np.random.Generator) -> Atoms:
    """The elements take turns to be the first, so that few frames hold them all."""
    chosen = [NUMBERS[index % len(NUMBERS)], *rng.choice(NUMBERS, rng.integers(4))]
    numbers = rng.permutation(np.resize(chosen, 8))
    spacing = 2 * RADII[numbers].mean() * rng.uniform(0.95, 1.05)
    atoms = bulk("X", "fcc", 2**0.5 * spacing).repeat(2)
    atoms.numbers = numbers
    atoms.rattle(0.08, rng=rng)
    return labelled(atoms)


def labelled(atoms: Atoms) -> Atoms:
    vectors = atoms.positions[:, None] - atoms.positions[:, None, None] + IMAGES @ atoms.cell
    lengths = np.linalg.norm(vectors, axis=-1)
    lengths = np.where((lengths > 0) & (lengths < CUTOFF), lengths, CUTOFF)
    radii = RADII[atoms.numbers]
    decay = np.exp(-STIFFNESS * (lengths - (radii + radii[:, None])[..., None]))
    morse, slope = DEPTH * decay * (decay - 2), 2 * DEPTH * STIFFNESS * decay * (1 - decay)
    taper = 1 - (lengths / CUTOFF) ** 4
    pulls = slope * taper**2 - 8 * morse * taper * lengths**3 / CUTOFF**4
    forces = np.einsum("ijk,ijkx->ix", pulls / lengths, vectors)
    atoms.calc = SinglePointCalculator(atoms, energy=np.sum(morse * taper**2) / 2, forces=forces)
    return atoms


def timed_stages() -> Counter[str]:
    """From here on, each stage's CPU time is added up, less that of the stages inside it."""
    seconds: Counter[str] = Counter()

    def timed(stage: str, function: Callable) -> Callable:
        def call(*arguments: Any, **options: Any) -> Any:
            before = time.process_time() - seconds.total()
            result = function(*arguments, **options)
            seconds[stage] += time.process_time() - seconds.total() - before
            return result

        return call

    for stage, (owner, name) in STAGES.items():
        setattr(owner, name, timed(stage, getattr(owner, name)))
    return seconds


def lammps_seconds(atoms: Atoms, commands: str) -> float:
    """The CPU time of a whole LAMMPS process that takes one step."""
    run = Run(atoms, commands, steps=1)
    run()  # The first may build the plugin.
    before = os.times()
    run()
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=3400)
    parser.add_argument("--epochs", type=int, default=3)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    frames, path = [frame(k, rng) for k in range(arguments.frames)], WORK / "elements.uqpot"
    seconds = timed_stages()
    with warnings.catch_warnings(action="ignore", category=uqpot.UqpotWarning):
        uqpot.train(frames, epochs=arguments.epochs).save(path)  # So short a fit is a poor one.
    for stage in STAGES:
        print(f"{stage:28}{seconds[stage]:7.1f} s")
    outside = seconds.total() - seconds["optimiser's steps"]
    binary, start = bulk("NaCl", "rocksalt", 5.6, cubic=True), time.process_time()
    binary.calc = uqpot.Calculator(path)
    binary.get_forces()
    print(f"Outside the fit: {outside:.1f} s. File: {path.stat().st_size / 1e6:.1f} MB.")
    print(f"From the file to the first forces on a binary: {time.process_time() - start:.2f} s.")
    pairs = uqpot_pair(path, binary), "pair_style zero 5\npair_coeff * *\n"
    whole, bare = (lammps_seconds(binary, commands) for commands in pairs)
    print(f"LAMMPS, to its first step on it: {whole:.2f} s, and {bare:.2f} s with no potential.")


if __name__ == "__main__":
    main()
