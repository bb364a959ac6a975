"""CP2K's main output: each evaluation of the energy, with what was printed of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.data import chemical_symbols

from uqpot.structures.dft import steps
from uqpot.structures.findings import Malformed
from uqpot.structures.kinds import open_text
from uqpot.structures.numerals import numbers, table

FORCE_UNIT = units.Hartree / units.Bohr
_PRESSURES = {
    "gpa": units.GPa,
    "bar": units.bar,
    "mpa": units.GPa / 1000,
    "atm": 1.01325 * units.bar,
}
_FORCES = {"a.u.": FORCE_UNIT, "hartree/bohr": FORCE_UNIT, "ev/angstrom": 1.0}
_VERDICT = re.compile(r"SCF (?:run|loop) (converged|NOT converged|FAILED|after reaching)")
_ENERGIES = {"a.u.": 1.0, "hartree": 1.0, "ev": 1 / units.Hartree}


@dataclass
class Evaluation:
    hartrees: float
    converged: bool
    structure: Atoms | None  # the last that was printed, which a moving run has left behind
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None


@dataclass
class Log:
    project: str = ""
    run_type: str = ""
    cell: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))
    pbc: tuple[bool, ...] = (True, True, True)
    cell_moves: bool = False
    evaluations: list[Evaluation] = field(default_factory=list)
    open_fault: str | None = steps.CUT_SHORT  # of an evaluation that was begun and never finished

    @property
    def is_single_point(self) -> bool:
        return self.run_type.startswith(("ENERGY", "WAVEFUNCTION", "WFN"))


def periodicity(name: str) -> tuple[bool, ...]:
    return tuple(axis in name.upper() for axis in "XYZ")


def read_log(path: Path) -> Log:
    log, converged, structure = Log(), True, None
    with open_text(path) as file:
        lines = map(str.strip, steps.whole_lines(file))
        try:
            for line in lines:
                if line.startswith(("GLOBAL|", "CELL|", "MD|", "MD_PAR|")):
                    _take_setting(line, log)
                elif "ATOMIC COORDINATES IN ANGSTROM" in line.upper():
                    structure = _coordinates(lines)
                elif line.startswith("SCF WAVEFUNCTION OPTIMIZATION"):
                    log.open_fault = steps.CUT_SHORT
                elif verdict := _VERDICT.search(line):
                    converged = verdict[1] == "converged"  # The outer loop has the last word.
                    log.open_fault = steps.CUT_SHORT if converged else steps.UNCONVERGED
                elif line.startswith("ENERGY| Total FORCE_EVAL"):
                    energy = float(line.split()[-1]) * _unit(line, _ENERGIES)
                    log.evaluations.append(Evaluation(energy, converged, structure))
                    converged, log.open_fault = True, None
                elif log.evaluations:
                    _take_derivative(line, lines, log.evaluations[-1])
        except EOFError:
            pass  # The last evaluation lacks what was being printed.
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
    elif found := re.match(r"CELL\| Vector ([abc]) \[angstrom\]:?(.*)\|[abc]\| *=(.*)", line):
        vector = numbers(found[2])
        # Newer versions print the length to more decimals than the components.
        is_finer = len(last.partition(".")[2]) > 3
        scale = float(found[3]) / np.linalg.norm(vector) if is_finer else 1.0
        log.cell["abc".index(found[1])] = vector * scale


def _take_derivative(line: str, lines: Iterator[str], evaluation: Evaluation) -> None:
    if line.startswith(("ATOMIC FORCES in", "FORCES| Atomic forces")):
        rows = []
        while not re.match(r"SUM OF|FORCES\| +Sum|STRESS", row := steps.following(lines, 1)[0]):
            words = row.removeprefix("FORCES|").split()
            if words and words[0].isdecimal():
                rows.append(" ".join(words[1:4] if row.startswith("FORCES|") else words[3:6]))
        evaluation.forces = table(rows, len(rows), 3, "the forces") * _unit(line, _FORCES)
    elif re.match(r"STRESS\| \w+ stress tensor \[|STRESS TENSOR \[", line):
        rows = [" ".join(row.split()[-3:]) for row in steps.following(lines, 4)[1:]]
        evaluation.stress = -table(rows, 3, 3, "the stress") * _unit(line, _PRESSURES)


def _coordinates(lines: Iterator[str]) -> Atoms:
    """A row is: atom, kind, element, atomic number, x, y, z, charge and mass."""

    def is_atom(row: str) -> bool:
        return row[:1].isdecimal()

    rows = takewhile(is_atom, dropwhile(lambda row: not is_atom(row), lines))
    words = [row.split() for row in rows]
    positions = table((" ".join(row[4:7]) for row in words), len(words), 3, "the coordinates")
    return Atoms([chemical_symbols[int(row[3])] for row in words], positions)


def _unit(line: str, known: dict[str, float]) -> float:
    name = re.findall(r"[\[(]([^\])]+)[\])]", line)[-1].strip()
    if name.lower() not in known:
        raise Malformed(f"CP2K printed a result in {name}. Print it in one of {', '.join(known)}")
    return known[name.lower()]
