"""Error against cost beside the peers, as a table and as docs/peers.png.

Every potential was trained on the same frames, and is tested and timed here on one core.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.lammpsrun import LAMMPS
from ase.io import read
from calorine.calculators import CPUNEP
from common import SETS, data, interleaved, system, table, trained_model
from lammps_runs import LMP, Run, uqpot_pair
from matplotlib.figure import Figure
from nep import trained_nep
from speed import ROUNDS, call_time, published_silicon

import uqpot
from uqpot.uq.metrics import rms

PICTURE = Path(__file__).parents[1] / "docs/peers.png"
_BELOW = ("uqpot", "NEP as published")  # labels that would meet their neighbours'


class Entry(NamedTuple):
    calculator: Calculator
    timing: Callable[[], float]  # µs per atom and step
    training: float | None = None  # core-seconds


def _in_ase(calculator: Calculator, atoms: Atoms, training: float | None = None) -> Entry:
    return Entry(calculator, partial(call_time, calculator, atoms), training)


def _in_lammps(commands: str, atoms: Atoms, steps: int) -> Entry:
    style, coefficients = (line.partition(" ")[2] for line in commands.splitlines())
    calculator = LAMMPS(command=str(LMP), pair_style=style, pair_coeff=[coefficients])
    return Entry(calculator, Run(atoms, commands, steps))


def _entries(name: str, atoms: Atoms) -> Iterator[tuple[str, Entry]]:
    for preset in ("default", "fast") if name == "Si" else ("default",):
        path, title = trained_model(name, preset), "uqpot" + " fast" * (preset == "fast")
        calculator = uqpot.Calculator(path, "mixed", threads=1)
        yield f"{title}, ASE", _in_ase(calculator, atoms)
        yield f"{title}, LAMMPS", Entry(calculator, Run(atoms, uqpot_pair(path, atoms), 300))
    potential, seconds = trained_nep(name)
    yield "NEP, ASE", _in_ase(CPUNEP(str(potential)), atoms, seconds)
    if name == "PbTe":
        yield "NEP as published, ASE", _in_ase(CPUNEP(str(data() / "peers/nep/PbTe.txt")), atoms)
    else:
        for title, (commands, steps) in published_silicon(atoms).items():
            yield f"{title}, LAMMPS", _in_lammps(commands, atoms, steps)


def _errors(calculator: Calculator, frames: list[Atoms]) -> list[float]:
    forces, energies = [], []
    for labelled in frames:
        (atoms := labelled.copy()).calc = calculator
        forces.append(atoms.get_forces() - labelled.get_forces())
        energies.append(
            (atoms.get_potential_energy() - labelled.get_potential_energy()) / len(atoms)
        )
    return [1e3 * rms(np.concatenate(forces)), 1e3 * rms(np.array(energies))]


def rows(name: str) -> list[list]:
    frames = read(data() / SETS[name].format("test"), ":")
    entries = dict(_entries(name, system("Si") if name == "Si" else frames[0].repeat((2, 2, 1))))
    timings = interleaved({title: each.timing for title, each in entries.items()}, ROUNDS)
    return [
        [name, *title.split(", "), *_errors(each.calculator, frames), timings[title], each.training]
        for title, each in entries.items()
    ]


def draw(found: dict[str, list[list]]) -> None:
    """A potential that ran in both engines is shown at its slower one."""
    figure = Figure((8.4, 3.2), layout="constrained")
    for axes, (name, own) in zip(figure.subplots(1, len(found)), found.items(), strict=True):
        slowest = {row[1]: row for row in sorted(own, key=lambda row: row[5])}
        for title, (_, _, _, error, _, cost, _) in slowest.items():
            colour = "#c2410c" if title.startswith("uqpot") else "#475569"
            axes.plot(cost, error, "o", color=colour)
            label = partial(axes.annotate, textcoords="offset points", ha="center", color=colour)
            label(title, (cost, error), (0, -15 if title in _BELOW else 7))
        costs, errors = np.array([(row[5], row[3]) for row in slowest.values()]).T
        axes.set(xscale="log", xlim=(costs.min() / 2.5, costs.max() * 2.5), title=name)
        axes.set(ylim=(0, 1.2 * errors.max()), xlabel="µs per atom and step, on one core")
        axes.set_ylabel("Test force error, meV/Å")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    measured = {name: rows(name) for name in ("Si", "PbTe")}
    header = ["", "potential", "engine", "meV/Å", "meV/atom", "µs per atom and step", "training, s"]
    table("Error and cost", header, (row for own in measured.values() for row in own))
    draw(measured)
    print(f"Wrote {PICTURE}", file=sys.stderr)
