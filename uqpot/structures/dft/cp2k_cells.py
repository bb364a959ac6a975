"""The cell of a CP2K trajectory, which its xyz files do not hold."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase.geometry import cellpar_to_cell
from ase.units import Bohr

from uqpot.structures.dft.cp2k_log import Log, periodicity
from uqpot.structures.findings import Malformed
from uqpot.structures.kinds import open_text
from uqpot.structures.numerals import numbers

_LENGTHS = {"": 1.0, "angstrom": 1.0, "bohr": Bohr, "nm": 10.0, "deg": 1.0}


class Cells:
    """From the .cell file. A cell that stays as it is may come from the input or the log."""

    def __init__(self, file: Path, project: str, logs: Sequence[Log]) -> None:
        given = _inputs(file.parent, project)
        logged = [log for log in logs if log.cell.any()]
        stated = re.search(r"^\s*PERIODIC\s+(\w+)", _cell_section(given), re.MULTILINE)
        self.pbc = logged[0].pbc if logged else periodicity(stated[1] if stated else "XYZ")
        self._by_step = _tabulated(file) if file.exists() else {}
        if file.exists() and not self._by_step:
            raise Malformed(f"{file.name} holds no cell in CP2K's layout of 12 columns")
        if self._by_step:
            every = np.concatenate(list(self._by_step.values()))
            self._constant = every[0] if len(every) > 1 and (every == every[0]).all() else None
            return
        moves = any(log.cell_moves for log in logs) or re.search(
            r"^\s*(ENSEMBLE\s+(NP|MSST)|RUN_TYPE\s+CELL_OPT)", given, re.MULTILINE
        )
        self._constant = _of_input(_cell_section(given))
        if logged and (self._constant is None or abs(self._constant - logged[0].cell).max() > 2e-3):
            self._constant = logged[
                0
            ].cell  # The input has more decimals, but may have been edited.
        if (
            moves
            or self._constant is None
            or any(abs(self._constant - log.cell).max() > 2e-3 for log in logged)
        ):
            raise Malformed(
                f"CP2K's xyz files hold no cell. Put {file.name} (from &MOTION/&PRINT/&CELL) "
                "beside this one or, if the cell is constant, the run's input or main output"
            )

    def at(self, step: int) -> np.ndarray | None:
        """A restart prints some steps again, so each call takes the next entry of that step."""
        entries = self._by_step.get(step)
        if not entries:
            return self._constant
        return entries.pop(0) if len(entries) > 1 else entries[0]


def _tabulated(file: Path) -> dict[int, list[np.ndarray]]:
    found = defaultdict(list)
    with open_text(file) as text:
        for line in text:
            if not line.lstrip().startswith("#") and len(line.split()) == 12:
                row = numbers(line)  # step, time, three vectors, volume
                found[int(row[0])].append(row[2:11].reshape(3, 3))
    return found


def _inputs(folder: Path, project: str) -> str:
    """The project's input, in capitals and without comments."""
    for path in sorted(folder.glob("*.in*")) + sorted(folder.glob("*.restart")):
        if path.suffix in (".in", ".inp", ".restart"):
            with open_text(path) as file:
                text = re.sub("[#!].*", "", file.read()).upper()
            if re.search(rf"PROJECT(_NAME)?\s+\"?{re.escape(project.upper())}\"?\s", text):
                return text
    return ""


def _cell_section(text: str) -> str:
    found = re.search(r"&SUBSYS.*?&CELL\s(.*?)&", text, re.DOTALL)
    return found[1] if found else ""


def _of_input(section: str) -> np.ndarray | None:
    """None where it takes CP2K's own preprocessor or another file to tell."""
    if re.search(r"[$@]|CELL_FILE", section):
        return None
    given = {}
    pattern = r"^\s*(A|B|C|ABC|ALPHA_BETA_GAMMA|ANGLES|MULTIPLE_UNIT_CELL)\s+(?:\[(\w+)\])?(.*)"
    for name, unit, values in re.findall(pattern, section, re.MULTILINE):
        if unit.lower() not in _LENGTHS or not re.fullmatch(r"[\d\s.ED+-]+", values):
            return None
        given[name] = numbers(values) * _LENGTHS[unit.lower()]
    if given.keys() >= set("ABC"):
        cell = np.array([given[name] for name in "ABC"])
    elif "ABC" in given:
        angles = given.get("ALPHA_BETA_GAMMA", given.get("ANGLES", [90] * 3))
        cell = cellpar_to_cell([*given["ABC"], *angles])
    else:
        return None
    return cell * given.get("MULTIPLE_UNIT_CELL", np.ones(3))[:, None]
