"""Trains a peer whose packages clash with uqpot's, in a Python of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ase import Atoms
from ase.io import read, write
from common import frames_of
from folders import PEERS


def python_of(peer: str) -> Path:
    if not (path := os.environ.get(variable := f"UQPOT_{peer}_PYTHON")):
        sys.exit(f"Set {variable} to a Python that has {peer}: see docs/benchmarks.md.")
    return Path(path)


def copy_frames(name: str, part: str, folder: Path) -> None:
    frames = []
    for labelled in read(frames_of(name, part), ":"):
        atoms = Atoms(labelled.numbers, labelled.positions, cell=labelled.cell, pbc=labelled.pbc)
        atoms.info["REF_energy"] = labelled.get_potential_energy()
        atoms.arrays["REF_forces"] = labelled.get_forces()
        frames.append(atoms)
    write(folder / f"{part}.xyz", frames)


def trained_once(peer: str, name: str, command: Sequence[object]) -> tuple[Path, float]:
    """The folder in which ``command`` ran on train.xyz, and the core-seconds that it took."""
    folder = PEERS / peer / name
    if not (timing := folder / "seconds").exists():
        folder.mkdir(parents=True, exist_ok=True)
        copy_frames(name, "train", folder)
        before = sum(os.times()[2:4])
        subprocess.run([*map(str, command)], cwd=folder, stdout=sys.stderr, check=True)
        timing.write_text(str(sum(os.times()[2:4]) - before))
    return folder, float(timing.read_text())
