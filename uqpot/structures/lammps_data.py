"""LAMMPS's data files, which hold a structure and no labels."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import ase.io
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.structures.findings import Malformed
from uqpot.structures.kinds import open_text


def read_lammps_data(path: Path, types: Sequence[str] | None) -> Iterator[Atoms]:
    """The masses say what the elements are. Without them, ``types`` must."""
    with open_text(path) as file:
        text, numbers = file.read(), None
    if not re.search(r"^\s*Masses\b", text, re.M):
        if not types:
            raise Malformed("it has no Masses. Give the element of each atom type with --types")
        numbers = {kind: atomic_numbers[symbol] for kind, symbol in enumerate(types, 1)}
    atoms = ase.io.read(io.StringIO(text), format="lammps-data", Z_of_type=numbers, parallel=False)
    yield Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
