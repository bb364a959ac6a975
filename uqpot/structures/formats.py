"""Chooses the parser for a structure file."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import ase.db
import ase.io
from ase import Atoms
from ase.io.formats import get_compression, open_with_compression

from uqpot.structures.lammps_dumps import read_dump
from uqpot.structures.mlearn_data import read_json, read_mlearn
from uqpot.structures.n2p2_data import is_n2p2_data, read_n2p2_data, units_named

# ASE knows these keys in one letter case only. In another it would drop the cell or the columns.
_SPELLINGS = {"lattice": "Lattice", "properties": "Properties", "pbc": "pbc"}
_STRUCTURAL_KEYS = re.compile(rf"(?<!\S)({'|'.join(_SPELLINGS)})(?=\s*=)", re.IGNORECASE)


def read_file(path: Path, units: str | None, types: Sequence[str] | None) -> Iterator[Atoms]:
    name, _ = get_compression(str(path))
    with open_with_compression(str(path), "rb") as file:
        is_dump = b"ITEM: " in file.read(16)
    if is_dump or Path(name).suffix.lower() in (".xyz", ".extxyz"):
        with io.TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8-sig") as lines:
            yield from read_dump(lines, types) if is_dump else _read_xyz(lines)
    elif Path(name).suffix.lower() == ".json" and isinstance(entries := read_json(path), list):
        yield from read_mlearn(entries)
    elif path.suffix.lower() == ".db":
        yield from _read_database(path)
    elif is_n2p2_data(path):
        yield from read_n2p2_data(path, units_named(units))
    else:
        yield from ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False)


def _read_database(path: Path) -> Iterator[Atoms]:
    """``ase.io`` drops a row's own keys and data, where groups and labels are often kept."""
    for row in ase.db.connect(path, "db", serial=True).select():
        atoms = row.toatoms()
        atoms.info.update(row.key_value_pairs, **row.data)
        yield atoms


def _read_xyz(lines: Iterator[str]) -> Iterator[Atoms]:
    """Hands ASE one frame at a time: on a whole file it stops, silently, at a blank line."""
    for first in filter(str.strip, lines):
        if not first.strip().isdecimal():
            raise ValueError(f"expected a count of atoms, and found {first.strip()!r:.60}")
        rest = [line for _, line in zip(range(int(first) + 1), lines, strict=False)]
        if len(rest) <= int(first):
            raise ValueError(f"the file ends before this frame's {int(first)} atoms do")
        if _ends_mid_number(rest):
            raise ValueError("the file's last number seems cut short. If it is whole, end the line")
        rest[0] = _STRUCTURAL_KEYS.sub(lambda key: _SPELLINGS[key[1].lower()], rest[0])
        yield ase.io.read(io.StringIO("".join([first, *rest])), format="extxyz", parallel=False)


def _ends_mid_number(lines: list[str]) -> bool:
    """Whether an unfinished last line has fewer decimals than every other line of its frame."""
    if lines[-1].endswith("\n"):
        return False
    *others, last = [len(line.rstrip().rpartition(".")[2]) for line in lines[1:]] or [0]
    return len(others) > 2 and len(set(others)) == 1 and last < others[0]
