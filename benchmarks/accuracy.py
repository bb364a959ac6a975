"""Trains with `uqpot train`, and scores on the published test split."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from ase.calculators.lammpslib import LAMMPSlib
from ase.io import read
from common import WORK, data, measured, table

import uqpot
from uqpot.engines.lammps import quoted
from uqpot.uq.metrics import rms

ELEMENTS = ("Si", "Mo", "Cu", "Li")
FILES = {name: f"mlearn/{name}-{{}}.extxyz" for name in ELEMENTS}
FILES |= {"C": "carbon/gap17-{}.extxyz.gz", "NbMoTaW": "nbmotaw/{}.extxyz.gz"}
HEADER = ["", "preset", "seconds", "GB", "meV/atom", "meV/Å", "RMS σ", "forces in 1.96σ, %"]


def figures(found: dict) -> list[float | None]:
    energy, forces = found["energy"], found["forces"]
    errors = [1e3 * energy["rmse"], 1e3 * forces["rmse"]]
    sigma = [1e3 * forces["rms_sigma"], 100 * forces["coverage"]] if "coverage" in forces else []
    return errors + (sigma or [None, None])


def snap_rows(stem: str, test: Path) -> list[list[object]]:
    """The force errors of the published NbMoTaW SNAP, by group. Its energies have another zero."""
    types = {"Ta": 1, "Nb": 2, "Mo": 3, "W": 4}
    files = " ".join(quoted(f"{stem}.snap{kind}") for kind in ("coeff", "param"))
    lines = ["pair_style snap", f"pair_coeff * * {files} {' '.join(types)}"]
    snap, errors = LAMMPSlib(lmpcmds=lines, atom_types=types), defaultdict(list)
    for atoms in read(test, ":"):
        errors[atoms.info["config_type"]].append(snap.get_forces(atoms) - atoms.get_forces())
    return [
        [group, "SNAP", None, None, None, 1e3 * rms(np.concatenate(own)), None, None]
        for group, own in sorted(errors.items())
    ]


def rows(name: str, preset: str, config: str | None, snap: str | None) -> list[list[object]]:
    train, test = (data() / FILES[name].format(part) for part in ("train", "test"))
    path = WORK / f"{name}-{preset}.uqpot"
    cost = measured(
        "train", train, "--preset", preset, "-o", path, *(["--config", config] if config else [])
    )
    summary = uqpot.evaluate(path, test)
    found = [[name, preset, *cost, *figures(summary["all"])]]
    if name in ELEMENTS and preset == "default":
        peer = uqpot.import_n2p2(data() / f"peers/n2p2/{name}-zuo", "bohr-hartree")
        found.append([name, "n2p2", None, None, *figures(uqpot.evaluate(peer, test)["all"])])
    if name == "NbMoTaW":
        found += [[k, preset, None, None, *figures(v)] for k, v in summary["groups"].items()]
        found += snap_rows(snap, test) if snap else []
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=ELEMENTS, help=", ".join(FILES))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--config", help="a YAML file of further options")
    parser.add_argument("--snap", help="the NbMoTaW SNAP's .snapcoeff file, less that ending")
    given = parser.parse_args()
    table(
        "Test errors",
        HEADER,
        (row for name in given.sets for row in rows(name, given.preset, given.config, given.snap)),
    )
