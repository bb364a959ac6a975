"""CP2K's main output: each evaluation of the energy, with what was printed of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.data import chemical_symbols
from ase.geometry import cell_to_cellpar, cellpar_to_cell

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.numerals import numbers, table

FORCE_UNIT = units.Hartree / units.Bohr
_VERDICT = re.compile(r"SCF (?:run|loop) (converged|NOT converged|FAILED|after reaching)")
_REPORT = re.compile(r"Total Energy +=|OPT\| Total energy \[hartree\]")
_SHAPE = re.compile(r"(?:MD(?:_INI)?\| Cell|(?:INITIAL )?CELL) (lengths |LNTHS|angles |ANGLS)\[")


@dataclass
class Evaluation:
    hartrees: float
    converged: bool
    structure: Atoms | None  # the last that was printed, which a moving run has left behind
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None
    cell: np.ndarray | None = None
    shape: list[float] = field(default_factory=list)  # in dynamics: lengths, then any angles


@dataclass
class Log:
    project: str = ""
    run_type: str = ""
    cell: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))
    pbc: tuple[bool, ...] = (True, True, True)
    cell_moves: bool = False
    charge: float | None = None
    has_ghosts: bool = False
    evaluations: list[Evaluation] = field(default_factory=list)
    reported: dict[float, Evaluation] = field(default_factory=dict)
    open_fault: str | None = steps.CUT_SHORT  # of an evaluation that was begun and never finished

    @property
    def is_single_point(self) -> bool:
        return self.run_type.startswith(("ENERGY", "WAVEFUNCTION", "WFN"))


def periodicity(name: str) -> tuple[bool, ...]:
    return tuple(axis in name.upper() for axis in "XYZ")


def stretched(cell: np.ndarray, shape: Sequence[float]) -> np.ndarray:
    """To these lengths and angles by a symmetric strain, which is how CP2K's barostat moves it."""
    strained = np.linalg.solve(cell, cellpar_to_cell(shape))
    squares, axes = np.linalg.eigh(strained @ strained.T)
    return cell @ (axes * np.sqrt(squares)) @ axes.T


def read_log(path: Path) -> Log:
    log, converged, structure, cell = Log(), True, None, None
    with steps.reading(path) as lines:  # A cut leaves the last evaluation incomplete.
        for line in lines:
            if line.startswith("CELL| Vector a"):
                cell = _cell(line, lines, log)
                log.cell = log.cell if log.evaluations else cell
            elif (shape := _SHAPE.match(line)) and log.evaluations:
                own, values = log.evaluations[-1], numbers(re.split("[]=]", line)[-1])
                log.cell_moves |= "INI" not in shape[0]
                if shape[1].lower().startswith("ang"):
                    own.shape = [*own.shape[:3], *values]
                else:
                    own.shape = [*values * steps.bracketed_unit("length", line), *own.shape[3:]]
            elif line.startswith(("GLOBAL|", "CELL|", "MD|", "MD_PAR|", "DFT| Charge")):
                _take_setting(line, log)
            elif "[ABORT]" in line and log.open_fault == steps.CUT_SHORT:
                log.open_fault = steps.STOPPED
            elif "are GHOST atoms" in line:
                log.has_ghosts = True
            elif "ATOMIC COORDINATES IN ANGSTROM" in line.upper():
                structure = _coordinates(lines)
            elif line.startswith("SCF WAVEFUNCTION OPTIMIZATION"):
                log.open_fault = steps.CUT_SHORT
            elif verdict := _VERDICT.search(line):
                converged = verdict[1] == "converged"  # The outer loop has the last word.
                log.open_fault = steps.CUT_SHORT if converged else steps.UNCONVERGED
            elif line.startswith("ENERGY| Total FORCE_EVAL"):
                energy = float(line.split()[-1]) * steps.bracketed_unit("energy", line)
                own = Evaluation(energy / units.Hartree, converged, structure, cell=cell)
                log.evaluations.append(own)
                converged, log.open_fault, cell = True, None, None
            elif _REPORT.match(line) and log.evaluations:
                # A line search reports its lowest energy, and writes out its last structure.
                log.reported[round(float(line.split()[-1]), 7)] = log.evaluations[-1]
            elif log.evaluations:
                _take_derivative(line, lines, log.evaluations[-1])
    return log


def _take_setting(line: str, log: Log) -> None:
    last = line.split()[-1]
    if line.startswith("GLOBAL| Project name"):
        log.project = last
    elif line.startswith("GLOBAL| Run type"):
        log.run_type = last
        log.cell_moves |= last == "CELL_OPT"
    elif "ensemble type" in line.lower():
        log.cell_moves |= last.upper().startswith(("NP", "MSST"))
    elif line.startswith("CELL| Periodicity"):
        log.pbc = periodicity(last)
    elif line.startswith("DFT| Charge") and line.split()[-2] == "Charge":
        log.charge = float(last)


def _cell(first: str, lines: Iterator[str], log: Log) -> np.ndarray:
    """The vectors have three decimals. Newer versions give the lengths and angles to six."""
    rows = [first, *steps.following(lines, 2)]
    cell = steps.vectors(rows)
    if len(first.rpartition(".")[2]) <= 3:
        return cell
    shape = [*(float(row.rpartition("=")[2]) for row in rows), *cell_to_cellpar(cell)[3:]]
    for k in range(3, 6):
        if not (line := next(lines, "")).startswith("CELL| Angle"):
            _take_setting(line or "-", log)
            break
        shape[k] = float(line.split()[-1])
    is_standard = not np.triu(cell, 1).any() and (np.diag(cell) > 0).all()
    return cellpar_to_cell(shape) if is_standard else stretched(cell, shape)


def _take_derivative(line: str, lines: Iterator[str], evaluation: Evaluation) -> None:
    if line.startswith(("ATOMIC FORCES in", "FORCES| Atomic forces")):
        rows = []
        while not re.match(r"SUM OF|FORCES\| +Sum|STRESS", row := steps.following(lines, 1)[0]):
            words = row.removeprefix("FORCES|").split()
            if words and words[0].isdecimal():
                rows.append(" ".join(words[1:4] if row.startswith("FORCES|") else words[3:6]))
        evaluation.forces = table(rows, len(rows), 3, "the forces") * steps.bracketed_unit(
            "forces", line
        )
    elif re.match(r"STRESS\| \w+ stress tensor \[|STRESS TENSOR \[", line):
        rows = [" ".join(row.split()[-3:]) for row in steps.following(lines, 4)[1:]]
        evaluation.stress = -table(rows, 3, 3, "the stress") * steps.bracketed_unit("stress", line)


def _coordinates(lines: Iterator[str]) -> Atoms:
    """A row is: atom, kind, element, atomic number, x, y, z, charge and mass."""

    def is_atom(row: str) -> bool:
        return row[:1].isdecimal()

    rows = takewhile(is_atom, dropwhile(lambda row: not is_atom(row), lines))
    words = [row.split() for row in rows]
    positions = table((" ".join(row[4:7]) for row in words), len(words), 3, "the coordinates")
    return Atoms([chemical_symbols[int(row[3])] for row in words], positions)
