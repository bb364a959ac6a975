"""LAMMPS's data files, which hold a structure and no labels."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.structures.formats.crystals.masses import (
    HYDROGENS,
    element_weighing,
    is_isotope,
    keep_masses,
)
from uqpot.structures.formats.findings import Malformed
from uqpot.structures.formats.kinds import text_of

# For each atom style, the columns of the type and of x. Three image flags may follow z.
_COLUMNS = {"atomic": (1, 2), "charge": (1, 3), "full": (2, 4)}
_COLUMNS |= dict.fromkeys(("molecular", "bond", "angle"), (2, 3))
_BY_WIDTH = {5: "atomic", 8: "atomic", 7: "full", 10: "full"}


def read_lammps_data(path: Path, types: Sequence[str] | None) -> Iterator[Atoms]:
    """An atom type's element is the one that the file names, or else the one that has its mass.
    Without either, ``types`` must say."""
    # ASE skips a line of the box whose keywords are not one plain space apart.
    text = re.sub(r"[^\S\n]+", " ", text_of(path))
    labels = {int(row[0]): row[1] for row in _section(text, "Atom Type Labels")}
    kinds = {label: kind for kind, label in labels.items()}
    masses, names = {}, dict(labels)
    for row in _section(text, "Masses"):
        kind = kinds.get(row[0]) or int(row[0])
        masses[kind] = float(row[1])
        if len(row) == 4 and not _element(names.get(kind, "")):
            names[kind] = row[3]
    given = _numbered(text, kinds)
    elements = {
        kind: _element_of(kind, names.get(kind, ""), masses.get(kind), types or ())
        for kind in set(given.numbers.tolist())
    }
    atoms = Atoms([elements[k] for k in given.numbers], given.positions, cell=given.cell, pbc=True)
    keep_masses(atoms, np.array([masses.get(kind, np.nan) for kind in given.numbers]))
    yield atoms


def _numbered(text: str, kinds: dict[str, int]) -> Atoms:
    """With atom types for atomic numbers. Every release of ASE reads the style ``full`` alike."""
    start = re.search(r"\n ?Atoms\b *#? *(\w*)", text)
    rows = [row[: [*row, "#"].index("#")] for row in _section(text, "Atoms")]
    count = int(re.search(r"(?m)^ ?(\d+) atoms", text)[1])  # type: ignore[index]
    if start is None or not 0 < len(rows) == count:
        raise Malformed(f"it should hold {count} atoms, and lists {len(rows)}")
    style = start[1] if start[1] in _COLUMNS else _BY_WIDTH.get(len(rows[0]))
    if style is None:
        raise Malformed(
            "its columns do not tell its atom style. Name one that is read, as in "
            f"'Atoms # charge': {', '.join(_COLUMNS)}"
        )
    kind, x = _COLUMNS[style]
    if any(len(row) not in (x + 3, x + 6) for row in rows):
        raise Malformed(f"an atom's line does not have the columns of the style {style}")
    rows.sort(key=lambda row: int(row[0]))
    types = [kinds.get(row[kind]) or int(row[kind]) for row in rows]
    lines = (f"{k} 0 {types[k - 1]} 0 {' '.join(row[x:])}\n" for k, row in enumerate(rows, 1))
    header = re.split(r"\n ?[A-Z]", text, maxsplit=1)[0]
    plain = io.StringIO(f"{header}\nAtoms # full\n\n{''.join(lines)}")
    numbers = {each: each for each in types}
    return ase.io.read(plain, format="lammps-data", Z_of_type=numbers, parallel=False)


def _section(text: str, title: str) -> list[list[str]]:
    """Its rows as words, of which # is one."""
    found = re.search(rf"\n ?{title}\b.*\n\s*((?:.*\S.*\n?)+)", text)
    lines = found[1].splitlines() if found else []
    rows = [line.replace("#", " # ").split() for line in lines]
    return [row for row in rows if row[0] != "#"]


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
