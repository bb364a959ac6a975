"""LAMMPS's data files, which hold a structure and no labels."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.structures.findings import Malformed
from uqpot.structures.kinds import open_text
from uqpot.structures.masses import HYDROGENS, element_weighing, is_isotope, keep_masses


def read_lammps_data(path: Path, types: Sequence[str] | None) -> Iterator[Atoms]:
    """An atom type's element is the one that the file names, or else the one that has its mass.
    Without either, ``types`` must say."""
    with open_text(path) as file:
        # ASE skips a line of the box whose keywords are not one plain space apart.
        text = re.sub(r"[^\S\n]+", " ", file.read())
    labels = {int(row[0]): row[1] for row in _section(text, "Atom Type Labels")[0]}
    kinds = {label: kind for kind, label in labels.items()}
    rows, without_masses = _section(text, "Masses")
    masses, names = {}, dict(labels)
    for row in rows:
        kind = kinds.get(row[0]) or int(row[0])
        masses[kind] = float(row[1])
        if len(row) == 4 and not _element(names.get(kind, "")):
            names[kind] = row[3]
    count = int(re.search(r"(\d+)\s+atom types", text)[1])  # type: ignore[index]
    numbered = {kind: kind for kind in range(1, count + 1)}
    given = ase.io.read(
        io.StringIO(without_masses), format="lammps-data", Z_of_type=numbered, parallel=False
    )
    assert isinstance(given, Atoms)
    elements = {
        kind: _element_of(kind, names.get(kind, ""), masses.get(kind), types or ())
        for kind in set(given.numbers.tolist())
    }
    atoms = Atoms([elements[k] for k in given.numbers], given.positions, cell=given.cell, pbc=True)
    keep_masses(atoms, np.array([masses.get(kind, np.nan) for kind in given.numbers]))
    yield atoms


def _section(text: str, title: str) -> tuple[list[list[str]], str]:
    """Its rows as words, of which # is one, and the text without it."""
    found = re.search(rf"(?m)^[ \t]*{title}\b.*\n\s*\n((?:.*\S.*\n?)+)", text)
    if found is None:
        return [], text
    rows = [line.replace("#", " # ").split() for line in found[1].splitlines()]
    return [row for row in rows if row[0] != "#"], text[: found.start()] + text[found.end() :]


def _element(name: str) -> str | None:
    return "H" if name in HYDROGENS else name if atomic_numbers.get(name) else None


def _element_of(kind: int, name: str, mass: float | None, types: Sequence[str]) -> str:
    expected, named = types[kind - 1] if kind <= len(types) else None, _element(name)
    if mass is not None and named is None:
        return element_weighing(mass, expected, types)
    # A force field's name for a type, such as Ca or Ho, may only look like an element.
    if mass and named and named[0] in "HCNO" and not is_isotope(mass, named):
        return named[0] if mass > 1 and is_isotope(mass, named[0]) else named
    if element := named or expected:
        return element
    if types:
        raise Malformed(f"it has atom type {kind}, and --types names {len(types)}")
    raise Malformed("it has no Masses. Give the element of each atom type with --types")
