"""The cell of a CP2K trajectory, which its xyz files do not hold."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase.geometry import cell_to_cellpar, cellpar_to_cell

from uqpot.structures.formats.dft.cp2k.inputs import Input, cell_of, stated
from uqpot.structures.formats.dft.cp2k.log import Evaluation, Log, periodicity, stretched
from uqpot.structures.formats.findings import Malformed
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import numbers

_ROUNDING = 2e-3  # Å; the main output gives the vectors to three decimals


class Cells:
    """From the .cell file, or else the main output. A constant one may come from the input."""

    def __init__(self, file: Path, given: Input, logs: Sequence[Log]) -> None:
        logged = [log for log in logs if log.cell.any()]
        named = stated(given, "SUBSYS/CELL/PERIODIC") or "XYZ"
        self.pbc = logged[0].pbc if logged else periodicity(named)
        self._by_step = _tabulated(file) if file.exists() else {}
        if file.exists() and not self._by_step:
            raise Malformed(f"{file.name} holds no cell in CP2K's layout of 12 columns")
        moves = (
            any(log.cell_moves for log in logs)
            or (stated(given, "ENSEMBLE") or "").startswith(("NP", "MSST"))
            or stated(given, "RUN_TYPE") == "CELL_OPT"
        )
        starts = [start for log in logs if (start := _follow(log, given)) is not None]
        self._constant = None
        if self._by_step:
            every = np.concatenate(list(self._by_step.values()))
            self._constant = every[0] if len(every) > 1 and (every == every[0]).all() else None
        elif not moves and all(abs(each - starts[0]).max() <= _ROUNDING for each in starts):
            self._constant = starts[0] if starts else cell_of(given)
        if self._constant is None and not self._by_step and not starts:
            raise Malformed(
                f"CP2K's xyz files hold no cell. Put {file.name} (from &MOTION/&PRINT/&CELL) "
                "beside this one, or a main output that prints the cell or, if the cell is "
                "constant, the run's input"
            )

    def at(self, step: int, own: Evaluation) -> np.ndarray | None:
        """A restart prints some steps again, so each call takes the next entry of that step."""
        entries = self._by_step.get(step)
        if not entries:
            return own.cell if self._constant is None else self._constant
        return entries.pop(0) if len(entries) > 1 else entries[0]


def first_cell(log: Log, given: Input) -> np.ndarray | None:
    """The input has more decimals than the log, but may have been edited since."""
    typed = cell_of(given)
    if log.cell.any():
        return typed if typed is not None and abs(typed - log.cell).max() <= _ROUNDING else log.cell
    shape = next((each.shape for each in log.evaluations if len(each.shape) == 6), None)
    if shape is None:
        return None if log.cell_moves else typed
    # Lengths and angles do not tell how a cell is turned, unless it is an upright box.
    if typed is not None and np.allclose(cell_to_cellpar(typed)[3:], shape[3:], atol=1e-3):
        return stretched(typed, shape)
    return cellpar_to_cell(shape) if np.allclose(shape[3:], 90) else None


def _follow(log: Log, given: Input) -> np.ndarray | None:
    """Gives a cell to each evaluation whose lengths were printed, and returns the first cell."""
    start = cell = first_cell(log, given)
    for each in log.evaluations:
        if cell is not None and each.shape:
            each.cell = cell = stretched(cell, [*each.shape, *cell_to_cellpar(cell)[3:]][:6])
        elif not log.cell_moves:
            each.cell = cell
    return start


def _tabulated(file: Path) -> dict[int, list[np.ndarray]]:
    found = defaultdict(list)
    with open_text(file) as text:
        for line in text:
            if not line.lstrip().startswith("#") and len(line.split()) == 12:
                row = numbers(line)  # step, time, three vectors, volume
                found[int(row[0])].append(row[2:11].reshape(3, 3))
    return found
