"""What the readers of DFT output share: why a step is left out, and reading whole lines."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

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
