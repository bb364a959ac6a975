"""How the cost of training grows with the data, and that of training and running with the elements.

Usage: scale.py [data|elements]...
"""

import sys
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols
from ase.io import read, write
from ase.neighborlist import neighbor_list
from common import SETS, data, interleaved, measured
from folders import WORK
from lammps_runs import Run, uqpot_pair
from tables import table

HEADER = ["core-seconds", "GB"]


def trained(name: str, frames: list[Atoms]) -> tuple[Path, list[float]]:
    source, model = WORK / f"{name}.traj", WORK / f"{name}.uqpot"
    write(source, frames)
    cost = measured("train", source, "-o", model)
    return model, [cost.core_seconds, cost.gigabytes]


def with_data() -> None:
    """Displaced copies keep their labels, which is sound for a timing and for nothing else."""
    frames, rng = read(data() / SETS["Si"].format("train"), ":"), np.random.default_rng(0)
    rows = []
    for copies in (1, 10):
        moved = []
        for atoms in frames * copies:
            moved.append(atoms.copy())
            moved[-1].positions += rng.normal(0, 0.003, (len(atoms), 3))
            moved[-1].calc = SinglePointCalculator(moved[-1], **atoms.calc.results)
        rows.append([f"{sum(map(len, moved)):,}", *trained(f"copies-{copies}", moved)[1]])
    table("Silicon, and ten displaced copies of it", ["atoms", *HEADER], rows)


def morse_alloy(n_elements: int, repeat: int, rng: np.random.Generator) -> Atoms:
    """A random fcc alloy, labelled by a Morse potential whose bonds vary with the elements."""
    atoms = bulk("Cu", a=3.7, cubic=True).repeat(repeat)
    kinds = rng.permutation(len(atoms)) % n_elements
    atoms.symbols = np.array(chemical_symbols[22:31] + chemical_symbols[41:48])[kinds]
    atoms.rattle(rng.uniform(0.03, 0.12), rng=rng)
    i, j, r, vectors = neighbor_list("ijdD", atoms, 4.2)
    decay = np.exp(-1.4 * (r - 2.55 - 0.1 * (kinds[i] + kinds[j]) / n_elements))
    well, taper = 0.15 * decay * (decay - 2), (1 - (r / 4.2) ** 6) ** 2
    slopes = -0.42 * decay * (decay - 1) * taper - 12 * well * taper**0.5 * r**5 / 4.2**6
    forces = np.column_stack([np.bincount(i, 2 * slopes * axis / r) for axis in vectors.T])
    atoms.calc = SinglePointCalculator(atoms, energy=well @ taper, forces=forces)
    return atoms


def with_elements() -> None:
    rng, costs, runs = np.random.default_rng(0), {}, {}
    for count in (2, 16):
        frames = [morse_alloy(count, 2, rng) for _ in range(300)]
        model, costs[count] = trained(f"elements-{count}", frames)
        atoms = morse_alloy(count, 10, rng)
        runs[str(count)] = Run(
            atoms, uqpot_pair(model, atoms), 100, environment={"UQPOT_SIMD": "avx2"}
        )
    steps = interleaved(runs, 5)
    rows = [[count, *cost, steps[str(count)]] for count, cost in costs.items()]
    table("Random alloys", ["elements", *HEADER, "LAMMPS with AVX2, µs per atom and step"], rows)


if __name__ == "__main__":
    sections = {"data": with_data, "elements": with_elements}
    for name in sys.argv[1:] or sections:
        sections[name]()
