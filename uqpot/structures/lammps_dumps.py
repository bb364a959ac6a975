"""LAMMPS's text dumps, one frame at a time."""

import io
from collections.abc import Iterable, Iterator, Sequence

import ase.io
from ase import Atoms

from uqpot.errors import InputError
from uqpot.structures.findings import Malformed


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
    if "element" not in columns:
        if types is None or "type" not in columns:
            raise InputError(
                "This LAMMPS dump does not name its elements. Dump the element column, or give "
                "the element of each atom type with --types."
            )
        column = columns.index("type")
        if (highest := max((int(row.split()[column]) for row in rows), default=0)) > len(types):
            raise InputError(f"The dump has atom type {highest}, and --types names {len(types)}.")
    text = io.StringIO("".join(lines))
    order = None if "element" in columns else list(types or ())
    atoms = ase.io.read(text, format="lammps-dump-text", specorder=order, parallel=False)
    atoms.info["timestep"] = int(lines[1])
    return atoms
