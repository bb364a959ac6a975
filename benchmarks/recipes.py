"""Compact n2p2 potentials beside hdnnp, and the cost of a Monte Carlo trial. Times are those of
the processor, not the clock. Usage: recipes.py [compact] [sgcmc]"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.data import atomic_numbers
from ase.io import read, write
from common import data, interleaved
from lammps_runs import LMP, symbols, uqpot_pair
from tables import table

import uqpot
from uqpot.engines.hosts import inspect_host
from uqpot.engines.plugin import build_plugin

ROUNDS = int(os.environ.get("UQPOT_BENCH_ROUNDS", "3"))
ANGLES = [(-90, 90), (90, 270), (0, 180), (0, 120), (60, 180), (45, 165)]


def seconds(folder: Path, atoms: Atoms, commands: str) -> float:
    write(folder / "atoms.data", atoms, format="lammps-data", specorder=symbols(atoms), masses=True)
    (folder / "in").write_text(f"units metal\nread_data atoms.data\n{commands}")
    before = sum(os.times()[2:4])
    subprocess.run([LMP, "-in", "in", "-screen", "none"], cwd=folder, check=True)
    return sum(os.times()[2:4]) - before


def per_step(folder: Path, atoms: Atoms, commands: str, steps: int) -> float:
    """Less the start and the set-up."""
    long, short = (seconds(folder, atoms, f"{commands}run {count}\n") for count in (steps, 0))
    return (long - short) / steps


def write_compact(folder: Path, elements: list[str], kind: int, cutoff: float) -> None:
    """Random weights, on as many functions as n2p2's compact examples have: for each element 11
    radial ones, and for each pair 9 radial windows times 6 angular."""
    nested = [(-reach, reach) for reach in cutoff * np.linspace(1 / 3, 1, 6)]
    shells = [(start * cutoff, (start + 2 / 3) * cutoff) for start in (0, 1 / 6, 1 / 3)]
    narrow = [(start * cutoff, (start + 0.4) * cutoff) for start in np.linspace(0, 0.6, 5)]
    own = [f"20 {one} {a:.4f} {b:.4f} p2" for one, (a, b) in product(elements, nested + narrow)]
    own += [
        f"{kind} {one} {other} {a:.4f} {b:.4f} {left} {right} p2"
        for (one, other), (a, b), (left, right) in product(
            combinations_with_replacement(elements, 2), nested + shells, ANGLES
        )
    ]
    lines = [
        f"number_of_elements {len(elements)}\nelements {' '.join(elements)}\ncutoff_type 6",
        "global_hidden_layers_short 2\nglobal_nodes_short 25 25\nglobal_activation_short p p l",
        *(f"symfunction_short {centre} {each}" for centre in elements for each in own),
    ]
    (folder / "input.nn").write_text("\n".join(lines) + "\n")
    rows = product(range(1, len(elements) + 1), range(1, len(own) + 1))
    (folder / "scaling.data").write_text("".join(f"{a} {b} 0 1e9 0 1\n" for a, b in rows))
    rng = np.random.default_rng(0)
    for element in elements:
        weights = [rng.normal(0, 0.003, 25 * len(own)), rng.normal(0, 0.2, 25 + 26 * 25 + 26)]
        np.savetxt(folder / f"weights.{atomic_numbers[element]:03d}.data", np.concatenate(weights))


def compact(folder: Path) -> None:
    water = read(data() / "peers/n2p2/H2O/expected.extxyz", 0)
    dump = "write_dump all custom out.dump fx fy fz modify sort id format float %.16g\n"
    move, rows = "velocity all create 300 1\nfix md all nve\ntimestep 0.0001\n", []
    for kind, cutoff in ((22, 7.5), (22, 6.0), (21, 6.0)):
        write_compact(folder, symbols(water), kind, cutoff)
        model = uqpot.import_n2p2(folder, "angstrom-ev")
        model.save(path := folder / "compact.uqpot")
        hdnnp = (
            f"pair_style hdnnp {cutoff + 1e-4} dir . showew no showewsum 0 maxew 1000000000\n"
            f"pair_coeff * * {' '.join(symbols(water))}\n"
        )
        seconds(folder, water, f'{hdnnp}run 0\n{dump}print "$(pe:%.16g)" file out.txt\n')
        out = model.predict(water)
        energy = abs(np.loadtxt(folder / "out.txt") - out["energy"]) / len(water)
        force = np.abs(np.loadtxt(folder / "out.dump", skiprows=9) - out["forces"]).max()
        double = uqpot_pair(path, water, "precision double")
        cases = {
            "hdnnp": partial(per_step, folder, water, hdnnp + move, 3),
            "auto": partial(per_step, folder, water, uqpot_pair(path, water) + move, 60),
            "double": partial(per_step, folder, water, double + move, 30),
        }
        peer, *own = (1e6 * each / len(water) for each in interleaved(cases, ROUNDS).values())
        timings = [cell for each in own for cell in (each, peer / each)]
        rows.append([kind, cutoff, energy, force, peer, *timings])
    header = ["type", "cutoff, Å", "eV/atom off", "eV/Å off", "hdnnp", "auto", "ratio", "double"]
    table(
        f"Compact functions on {len(water)} atoms of water, µs per atom and step",
        [*header, "ratio"],
        rows,
    )


def sgcmc(folder: Path) -> None:
    uqpot.pretrained("Si").save(path := folder / "si.uqpot")
    pair = f"pair_style uqpot precision mixed\npair_coeff * * {path} Si Si\n"
    cases, trials = {}, 4000

    def per_trial(atoms: Atoms) -> float:
        """Two types stand for one element, which costs what two elements do."""
        swaps = f"{pair}fix mc all sgcmc 1 {{}} 1000 0 atomic/energy yes\nrun {{}}\n"
        steps = max(round(trials / (0.2 * len(atoms))), 1)
        full, idle = (seconds(folder, atoms, swaps.format(part, steps)) for part in (0.2, 0))
        return 1e6 * (full - idle) / (steps * (len(atoms) // 40 * 8))

    for cells in (5, 8, 13):
        atoms = bulk("Si", a=5.47, cubic=True).repeat(cells)
        atoms.numbers[::2] = 15
        cases[str(len(atoms))] = partial(per_trial, atoms)
    table("fix sgcmc", ["atoms", "µs per trial"], interleaved(cases, ROUNDS).items())


if __name__ == "__main__":
    plugin = build_plugin(inspect_host(LMP))
    os.environ.update(LAMMPS_PLUGIN_PATH=str(plugin.parent), OMP_NUM_THREADS="1")
    for section in (compact, sgcmc):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            with tempfile.TemporaryDirectory() as name:
                section(Path(name))
