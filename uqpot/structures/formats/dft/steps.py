"""What the readers of DFT output share: why a step is left out, and reading lines and tables."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
from ase import Atoms

from uqpot.structures.formats.findings import Malformed, Remark
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.units.unit_names import factor

UNCONVERGED = "whose SCF did not converge"
NO_VERDICT = "that the output does not call converged"
CUT_SHORT = "that are unfinished, since the file is cut short"  # only without its closing line
STOPPED = "in which the program reports an error"
NO_FORCES = "for which no forces were printed"
NO_ENERGY = "for which no total energy was printed"
NO_POSITIONS = "for which no positions were printed"
OVERFLOW = "whose numbers are NaN, or were too large to print"
GHOSTS = "that have ghost atoms, whose basis functions a model cannot see"
IN_A_FIELD = "in an applied field or among point charges, which a model cannot see"
PREDICTED = Remark(
    "Steps that VASP's machine-learned force field predicted are left out, as they are not DFT."
)
_CLOSING = re.compile(
    "JOB DONE|Normal termination|TERMINATED NORMALLY|Have a nice day|Total time|General timing"
    "|FINAL_ETOT_IS.*eV"
)
_DECIMAL = re.compile(r"[-+]?\d*\.\d+(?:[EeDd][+-]?\d+)?")


def not_self_consistent(setting: str) -> str:
    return f"that are not self-consistent ({setting})"


def whole_lines(file: TextIO) -> Iterator[str]:
    """A killed job's last line may end within a number. One that is not ended counts if it is a
    program's closing line, or if it has as many words as the line before and its last two numbers
    have as many decimals."""
    before = ""
    for line in file:
        if not line.endswith("\n") and not _CLOSING.search(line):
            places = [len(each) for each in re.findall(r"\.(\S+)", line)]
            is_short = len(line.split()) < len(before.split())
            if is_short or len(places) < 2 or places[-1] != places[-2]:
                return
        yield line
        before = line


@contextmanager
def reading(path: Path) -> Iterator[Iterator[str]]:
    """An output's whole lines, stripped. If the file ends within a table, the block ends there."""
    with open_text(path) as file, suppress(EOFError):
        yield map(str.strip, whole_lines(file))


def following(lines: Iterator[str], count: int) -> list[str]:
    """The next lines that are not blank. Raises EOFError if the file ends first."""
    found = list(islice(filter(str.strip, lines), count))
    if len(found) < count:
        raise EOFError
    return found


def rows_of(lines: Iterator[str], pattern: str, count: int | None = None) -> list[str]:
    """The next run of lines that match, after any headings and blank lines. Without a ``count``
    the line after them is used up too. Raises EOFError if the file ends first."""
    found, is_row = [], re.compile(pattern).match
    for line in lines:
        if is_row(line):
            found.append(line)
        elif found and count is None:
            return found
        elif found and line.strip():
            raise Malformed(
                f"a table has {len(found)} rows, not {count}, before {line.strip()!r:.60}"
            )
        if len(found) == count:
            return found
    raise EOFError


def decimals(line: str) -> list[float]:
    """The numbers that have a decimal point, even where they fill their columns."""
    return [float(each.upper().replace("D", "E")) for each in _DECIMAL.findall(line)]


def first_decimal(line: str) -> float:
    return next(iter(decimals(line)), math.nan)


def vectors(rows: Iterable[str]) -> np.ndarray:
    """The first three decimal numbers of each row. NaN stands for any that overflowed."""
    return np.reshape([(decimals(row) + [math.nan] * 3)[:3] for row in rows], (-1, 3))


def printed_unit(quantity: str, name: str) -> float:
    if (size := factor(quantity, name)) is None:
        raise Malformed(f"it gives the {quantity} in {name!r:.30}, a unit that uqpot does not know")
    return size


def bracketed_unit(quantity: str, line: str) -> float:
    """Of a heading such as "Forces [eV/Ang]:"."""
    return printed_unit(quantity, ["", *re.findall(r"[\[(]([^\])]+)[\])]", line)][-1])


def net_charge(valences: np.ndarray, electrons: float) -> float:
    """From each atom's valence, which codes print to two decimals: pseudo-hydrogen has more."""
    charge = float(np.sum(valences) - electrons)
    rounding = 0.005 * np.count_nonzero(valences % 1)
    return float(round(charge)) if abs(charge - round(charge)) <= rounding else round(charge, 4)


def overflow(atoms: Atoms | None) -> str | None:
    if atoms is None:
        return None
    values = [atoms.cell.array, *atoms.arrays.values(), *atoms.info.values()]
    return None if all(np.isfinite(each).all() for each in values) else OVERFLOW
