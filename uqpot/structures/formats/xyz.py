"""Plain and extended XYZ. ASE gets one frame at a time: on a whole file it stops, silently, at a
blank line."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import ase.io
from ase import Atoms

from uqpot.structures.formats.findings import Finding, Malformed, Remark
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import table, with_e_exponents
from uqpot.structures.formats.xyz_comment import parse_comment
from uqpot.structures.withheld import withhold

_VECTOR = re.compile(r"\s*(VEC[123]|Tv)\s", re.IGNORECASE)
_LIKE_A_CELL = re.compile(
    r"(?<![a-z])(cell|box|lattice|abc)|supercell|(^|\s)([-+]?[\d.]+(e[-+]?\d+)?(\s+|$)){9}"
    r"|^\s*([\d.]+(\s+|$)){3}$|\ba ?=.*\bb ?=.*\bc ?=",
    re.IGNORECASE,
)
_NO_CELL = 'Give Lattice="ax ay az bx ...", or pbc="F F F" if it is a cluster.'


def read_xyz(path: Path) -> Iterator[Finding]:
    apart = [file for end in (".cell", ".box") if (file := path.with_suffix(end)).exists()]
    for comment, rows, vectors in _frames(path):
        atoms = _structure(comment, rows, vectors)
        if not atoms.cell.any() and len(atoms) > 1:
            if atoms.pbc.any():
                raise Malformed('pbc says that it is periodic, but it has no Lattice="..."')
            hints = [f"The cell in {file.name}" for file in apart]
            if _LIKE_A_CELL.search(comment):
                hints.append("What looks like a cell on the comment line")
            if hints and "pbc" not in comment.lower():
                yield Remark(f"{hints[0]} is not understood, so the atoms are read as a cluster.")
                withhold(atoms, f"{hints[0]} is not understood. {_NO_CELL}")
        yield atoms


def _frames(path: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each frame's comment, its atoms' lines, and any lines of cell vectors after them."""
    with open_text(path, "strict") as file:
        filled = filter(str.strip, file)
        first = next(filled, None)
        while first is not None:
            if not first.strip().isdecimal():
                raise Malformed(f"expected a count of atoms, and found {first.strip()!r:.60}")
            lines = list(islice(file, int(first) + 1))
            if len(lines) <= int(first):
                raise Malformed(f"the file ends before this frame's {int(first)} atoms do")
            if _ends_mid_number(lines):
                raise Malformed(
                    "the last line is not ended, and its last number has fewer decimals than those "
                    "above it, as in a file that is cut short. If it is whole, end the line"
                )
            vectors: list[str] = []
            while _VECTOR.match(lines[-1]) and len(lines) > 1:  # Some writers count them as atoms.
                vectors.insert(0, lines.pop())
            while (first := next(filled, None)) and _VECTOR.match(first):
                vectors.append(first)
            yield lines[0], lines[1:], vectors


def _structure(comment: str, rows: list[str], vectors: list[str]) -> Atoms:
    info = parse_comment(comment)
    if "Properties" in info:
        width = sum(map(int, info["Properties"].split(":")[2::3]))
        for row in (row for row in rows if len(row.partition(" #")[0].split()) != width):
            raise Malformed(
                f"Properties names {width} columns, and this line has others: {row.strip()!r:.80}"
            )
    text = io.StringIO(f"{len(rows)}\nparsed\n{with_e_exponents(''.join(rows))}")
    try:
        atoms = ase.io.read(text, format="extxyz", parallel=False, properties_parser=lambda _: info)
    except KeyError as error:  # from ASE's table of symbols
        raise Malformed(f"{error!s:.60} is an unknown element") from None
    if vectors:
        given = table((line.split(None, 1)[1] for line in vectors), len(vectors), 3, "the cell")
        atoms.cell[: len(given)], atoms.pbc[: len(given)] = given, True
        if atoms.calc is not None:
            atoms.calc.atoms = atoms.copy()  # Its results are for this cell.
    return atoms


def _ends_mid_number(lines: list[str]) -> bool:
    """Whether an unfinished last line has fewer decimals than every other line of its frame."""
    if lines[-1].endswith("\n"):
        return False
    *others, last = [len(line.rstrip().rpartition(".")[2]) for line in lines[1:]] or [0]
    return len(others) > 2 and len(set(others)) == 1 and last < others[0]
