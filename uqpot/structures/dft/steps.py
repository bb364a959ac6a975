"""What the readers of DFT output share: why a step is left out, and telling a repeated one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from ase import Atoms

from uqpot.structures.findings import Remark

UNCONVERGED = "whose SCF did not converge"
CUT_SHORT = "that are unfinished, since the file is cut short"
NO_FORCES = "for which no forces were printed"
OVERFLOW = "whose numbers are NaN, or were too large to print"
PREDICTED = Remark(
    "Steps that VASP's machine-learned force field predicted are left out, as they are not DFT."
)
# OUTCAR rounds positions to 1e-5 Å, and a restart converges the same structure anew.
_SAME_LENGTH, _SAME_ENERGY = 2e-5, 1e-3


def whole_lines(file: TextIO) -> Iterator[str]:
    """A killed job's last line may end within a number. One that is not ended counts if it has
    as many words as the line before, and its last two numbers have as many decimals."""
    before = ""
    for line in file:
        if not line.endswith("\n"):
            decimals = [len(each) for each in re.findall(r"\.(\S+)", line)]
            is_short = len(line.split()) < len(before.split())
            if is_short or len(decimals) < 2 or decimals[-1] != decimals[-2]:
                return
        yield line
        before = line


def following(lines: Iterator[str], count: int) -> list[str]:
    """The next lines that are not blank. Raises EOFError if the file ends first."""
    found = list(islice(filter(str.strip, lines), count))
    if len(found) < count:
        raise EOFError
    return found


def overflow(atoms: Atoms) -> str | None:
    values = [atoms.cell.array, *atoms.arrays.values(), *atoms.info.values()]
    return None if all(np.isfinite(each).all() for each in values) else OVERFLOW


class _Seen(NamedTuple):
    numbers: np.ndarray
    cell: np.ndarray
    positions: np.ndarray


class Repeats:
    """A folder may hold a step in several files, and a restart computes its first step again."""

    def __init__(self) -> None:
        self._seen: dict[tuple[Path, int], list[_Seen]] = defaultdict(list)

    def is_new(self, atoms: Atoms, folder: Path) -> bool:
        energy = atoms.info.get("free_energy", atoms.info["energy"])
        if overflow(atoms):
            return True
        step = _Seen(atoms.numbers, atoms.cell.complete().array, atoms.positions)
        band = round(energy / _SAME_ENERGY)
        near = (old for k in (band - 1, band, band + 1) for old in self._seen.get((folder, k), ()))
        if any(_same(step, old) for old in near):
            return False
        self._seen[folder, band].append(step)
        return True


def _same(new: _Seen, old: _Seen) -> bool:
    if not np.array_equal(new.numbers, old.numbers):
        return False
    moves = new.positions - old.positions
    moves -= np.round(moves @ np.linalg.pinv(new.cell)) @ new.cell
    return bool(max(np.abs(moves).max(), np.abs(new.cell - old.cell).max()) < _SAME_LENGTH)
