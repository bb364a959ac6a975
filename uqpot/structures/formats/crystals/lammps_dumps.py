"""LAMMPS's text dumps, one frame at a time."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

import ase.io
from ase import Atoms

from uqpot.errors import InputError
from uqpot.structures.formats.crystals.masses import element_weighing, keep_masses
from uqpot.structures.formats.findings import Malformed

_MASS = "f_uqpot_mass"


def read_dump(lines: Iterable[str], types: Sequence[str] | None) -> Iterator[Atoms]:
    """``types`` holds the element of each atom type, for a dump with no ``element`` column."""
    frame: list[str] = []
    for line in filter(str.strip, lines):
        if line.startswith("ITEM: TIMESTEP"):
            if frame:
                yield _parse(frame, types)
            frame = [line]
        elif frame:
            frame.append(line)
    if frame:
        yield _parse(frame, types)


def _parse(lines: list[str], types: Sequence[str] | None) -> Atoms:
    heads = [k for k, line in enumerate(lines[:12]) if line.startswith("ITEM: ATOMS")]
    if not heads or len(lines) <= heads[0] + int(lines[3]):
        raise Malformed("the file ends before this frame does")
    if not lines[-1].endswith("\n"):
        raise Malformed("the file ends within a line. If that line is whole, end it")
    columns, rows = lines[heads[0]].split()[2:], lines[heads[0] + 1 :][: int(lines[3])]
    order = None if "element" in columns else _elements(columns, rows, types)
    # Under its own name, ASE would drop the masses, and take an isotope for another element.
    header = re.sub(r"\bmass\b", _MASS, lines[heads[0]])
    text = io.StringIO("".join([*lines[: heads[0]], header, *rows]))
    atoms = ase.io.read(text, format="lammps-dump-text", specorder=order, parallel=False)
    atoms.calc = None  # A dump's forces are a potential's, and ASE makes up an energy for them.
    if atoms.has(_MASS):
        keep_masses(atoms, atoms.arrays.pop(_MASS).ravel())
    atoms.info["timestep"] = int(lines[1])
    return atoms


def _elements(columns: list[str], rows: list[str], types: Sequence[str] | None) -> list[str]:
    """Of each atom type, from 1 on."""
    if "type" not in columns or (types is None and "mass" not in columns):
        raise InputError(
            "This LAMMPS dump does not name its elements. Dump the element column, or give "
            "the element of each atom type with --types."
        )
    column = columns.index("type")
    examples = {int(words[column]): words for words in map(str.split, rows)}
    highest = max(examples, default=0)
    if types is not None and highest > len(types):
        raise InputError(f"The dump has atom type {highest}, and --types names {len(types)}.")
    found = list(types or ["X"] * highest)
    for kind, words in examples.items() if "mass" in columns else ():
        mass = float(words[columns.index("mass")])
        found[kind - 1] = element_weighing(mass, types[kind - 1] if types else None, types or ())
    return found
