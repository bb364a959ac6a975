"""Error against cost beside the peers, as a table and a picture.

Every potential was trained on the same frames, and is tested and timed here on one core.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ace
import mace_peer
import nep
import numpy as np
from accuracy import title
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.lammpsrun import LAMMPS
from ase.io import read
from classical import POTENTIALS
from common import ROUNDS, data, frames_of, interleaved, system, trained
from lammps_runs import Run, peer_lmp, symbols, uqpot_pair
from matplotlib.figure import Figure
from speed import call_time, cell_of, hdnnp_pair
from tables import Row, Table

import uqpot
from uqpot.uq.metrics import rms

_PRESETS = {
    "Si": ("default", "fast", "accurate"),
    "BaTiO3": ("default", "accurate"),
    "PbTe": ("default",),
}
_ENGINES = "LAMMPS", "ASE"
_LABELS = {"MACE": "MACE,\nshort fit", "ACE": "ACE,\nlinear", "NEP as published": "as published"}
# In points, for labels that would meet their neighbours'.
_OFFSETS = {"uqpot": (0, -15), "uqpot accurate": (31, -3), "ACE": (0, -27)}
_OFFSETS |= {"NEP as published": (0, -15)}


class Entry(NamedTuple):
    calculator: Calculator
    timings: dict[str, Callable[[], float]]  # µs per atom and step, by engine
    training: float | None = None  # core-seconds
    zero: float = 0.0  # eV/atom that the calculator lacks


def _in_ase(calculator: Calculator, atoms: Atoms, training: float | None = None) -> Entry:
    return Entry(calculator, {"ASE": partial(call_time, calculator, atoms)}, training)


def _in_lammps(commands: str, atoms: Atoms, steps: int) -> Entry:
    style, coefficients = (line.partition(" ")[2] for line in commands.splitlines())
    given = {"pair_style": style, "pair_coeff": [coefficients], "specorder": symbols(atoms)}
    run = Run(atoms, commands, steps, lmp=peer_lmp())
    return Entry(LAMMPS(command=str(run.lmp), **given), {"LAMMPS": run})


def _published(name: str, atoms: Atoms) -> Iterator[tuple[str, Entry]]:
    if name == "PbTe":
        yield "NEP as published", _in_ase(nep.calculator(data() / "peers/nep/PbTe.txt"), atoms)
    if name == "Si":
        snap, mtp = POTENTIALS / "Si_Zuo_JPCA2020", data() / "peers/mtp/Si.mtp"
        for peer, commands in {
            "MTP": f"pair_style mlip load_from={mtp}\npair_coeff * *\n",
            "n2p2": hdnnp_pair("Si", atoms),
            "SNAP": f"pair_style snap\npair_coeff * * {snap}.snapcoeff {snap}.snapparam Si\n",
        }.items():
            yield peer, _in_lammps(commands, atoms, 4)


def _entries(name: str, atoms: Atoms) -> Iterator[tuple[str, Entry]]:
    for preset in _PRESETS[name]:
        path, cost = trained(name, preset)
        entry = _in_ase(uqpot.Calculator(path, "mixed", threads=1), atoms, cost.core_seconds)
        entry.timings["LAMMPS"] = Run(atoms, uqpot_pair(path, atoms), 200)
        yield "uqpot" if preset == "default" else f"uqpot `{preset}`", entry
    if name in nep.RECIPES:
        path, seconds = nep.trained_nep(name)
        yield "NEP", _in_ase(nep.calculator(path), atoms, seconds)
    if name in ace.RECIPES:
        path, zero, seconds = ace.trained_ace(name)
        commands = f"pair_style pace\npair_coeff * * {path} {' '.join(symbols(atoms))}\n"
        yield "ACE", _in_lammps(commands, atoms, 4)._replace(training=seconds, zero=zero)
    yield from _published(name, atoms)


def _errors(entry: Entry, frames: list[Atoms]) -> list[float]:
    forces, energies = [], []
    for labelled in frames:
        (atoms := labelled.copy()).calc = entry.calculator
        forces.append(atoms.get_forces() - labelled.get_forces())
        error = atoms.get_potential_energy() - labelled.get_potential_energy()
        energies.append(error / len(atoms) + entry.zero)
    return [1e3 * rms(np.concatenate(forces)), 1e3 * rms(np.array(energies))]


def rows(name: str) -> Iterator[Row]:
    frames, atoms = (
        read(frames_of(name, "test"), ":"),
        system(name) if name == "Si" else cell_of(name),
    )
    entries = dict(_entries(name, atoms))
    cases = {f"{k} {e}": run for k, each in entries.items() for e, run in each.timings.items()}
    timings = interleaved(cases, ROUNDS)
    for peer, each in entries.items():
        costs = (timings.get(f"{peer} {engine}") for engine in _ENGINES)
        yield [title(name), peer, *_errors(each, frames), *costs, each.training]
    if name in mace_peer.EPOCHS:
        *errors, cost = mace_peer.figures(name, atoms)
        yield [title(name), "MACE", *errors, None, cost, mace_peer.trained_mace(name)[1]]


def draw(found: dict[str, list[Row]], picture: Path) -> None:
    """A potential that ran in both engines is shown at its slower one."""
    figure = Figure((9.6, 3.1), layout="constrained")
    panels = figure.subplots(1, len(found), width_ratios=[4, 3.4, 2.2])
    for axes, (name, own) in zip(panels, found.items(), strict=True):
        points = {row[1].replace("`", ""): (max(filter(None, row[4:6])), row[2]) for row in own}
        for peer, point in points.items():
            colour = "#c2410c" if peer.startswith("uqpot") else "#475569"
            axes.plot(*point, "o", color=colour)
            label = partial(axes.annotate, textcoords="offset points", ha="center", color=colour)
            label(_LABELS.get(peer, peer.removeprefix("uqpot ")), point, _OFFSETS.get(peer, (0, 7)))
        costs, errors = np.transpose([*points.values()])
        axes.set(xscale="log", xlim=(costs.min() / 3, costs.max() * 4), title=f"{title(name)} †")
        axes.set_ylim(0, 1.3 * errors.max())
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("µs per atom and step, on one core", size="medium")
    panels[0].set_ylabel("Test force error, meV/Å")
    figure.savefig(picture, dpi=110)


_HEADER = ["Data", "Potential", "meV/Å", "meV/atom", "µs per atom: LAMMPS", "ASE"]
PEERS = Table([*_HEADER, "Training, core-seconds"], rows, [*_PRESETS], _PRESETS)

if __name__ == "__main__":
    PEERS.show(sys.argv[1:])
