"""Chooses the parser for a structure file."""

import io
from collections.abc import Iterator
from pathlib import Path

import ase.io
from ase import Atoms
from ase.io.formats import get_compression, open_with_compression


def read_file(path: Path) -> Iterator[Atoms]:
    name, _ = get_compression(str(path))
    if Path(name).suffix.lower() in (".xyz", ".extxyz"):
        with io.TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8-sig") as lines:
            yield from _read_xyz(lines)
    else:
        yield from ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False)


def _read_xyz(lines: Iterator[str]) -> Iterator[Atoms]:
    """Hands ASE one frame at a time: on a whole file it stops, silently, at a blank line."""
    for first in filter(str.strip, lines):
        if not first.strip().isdecimal():
            raise ValueError(f"expected a count of atoms, and found {first.strip()!r:.60}")
        rest = [line for _, line in zip(range(int(first) + 1), lines, strict=False)]
        if len(rest) <= int(first):
            raise ValueError(f"the file ends before this frame's {int(first)} atoms do")
        yield ase.io.read(io.StringIO("".join([first, *rest])), format="extxyz", parallel=False)
