"""VASP's OUTCAR."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms

from uqpot.structures.dft import steps
from uqpot.structures.dft.vasp import Limits, stress_from_kilobar
from uqpot.structures.findings import Finding, Malformed, Remark, Step, with_labels
from uqpot.structures.kinds import open_text
from uqpot.structures.numerals import numbers

_WANTED = re.compile(
    r"[ -]*(vasp\.\d|POTCAR:|ions per type|NELM +=|EDIFF +=|Iteration +\d|total energy-change"
    r"|aborting loop|in kB|direct lattice|POSITION +TOTAL-F|ML FORCE on|FREE ENERGIE|ML FREE)"
)
_ELEMENT = re.compile(r"(?<!\S)[A-Z][a-z]?(?![A-Za-z])")  # in "PAW_PBE Li_sv 10Sep2004"


@dataclass
class _Run:
    potentials: list[str] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)
    cell: list[list[float]] = field(default_factory=list)


@dataclass
class _Loop:
    """What has been printed since an SCF loop began."""

    iterations: int = 0
    change: float = math.inf
    aborted: bool = False
    pressures: list[float] | None = None
    rows: list[list[float]] | None = None  # positions and forces


def read_outcar(path: Path) -> Iterator[Finding]:
    run, loop, finished, predicted = _Run(), _Loop(), 0, False
    with open_text(path) as file:
        lines = steps.whole_lines(file)
        try:
            for line in lines:
                if not (wanted := _WANTED.match(line)):
                    continue
                word = wanted[1]
                if word.startswith("vasp"):  # Segments may have been joined into one file.
                    if loop.iterations:
                        yield Step(None, steps.CUT_SHORT)
                    run, loop, predicted = _Run(), _Loop(), False
                elif word == "ML FORCE on" or "(ML)" in line:
                    predicted = True
                elif word == "ML FREE":
                    predicted = False
                    yield steps.PREDICTED
                elif word == "FREE ENERGIE":
                    yield from _finish(run, loop, steps.following(lines, 3))
                    loop, finished = _Loop(), finished + 1
                elif not (predicted and word.startswith(("in kB", "POSITION"))):
                    predicted = predicted and not word.startswith("Iteration")
                    _take(word, line, lines, run, loop)
        except EOFError:
            pass  # The loop that it interrupts is still open.
    if loop.iterations or not finished:
        yield Step(None, steps.CUT_SHORT)


def _take(word: str, line: str, lines: Iterator[str], run: _Run, loop: _Loop) -> None:
    value = line.partition("=")[2]
    if word == "POTCAR:":
        run.potentials += _ELEMENT.findall(line.partition(":")[2])[:1]
    elif word == "ions per type":  # Each potential is listed twice, the first time in order.
        # A count of four digits fills its column, and runs into the one before.
        counts = [int(count) for count in re.findall(r"\d{1,4}(?=(?:\d{4})*\b)", value)]
        if len(run.potentials) < len(counts):
            raise Malformed("its POTCAR lines do not name every element")
        run.symbols = np.repeat(run.potentials[: len(counts)], counts).tolist()
    elif word.startswith("NELM"):
        if "NELMIN" in line:  # The response functions have a NELM of their own.
            run.limits = run.limits._replace(nelm=int(value.partition(";")[0]))
    elif word.startswith("EDIFF"):
        if "ELM" in line:
            run.limits = run.limits._replace(ediff=float(value.split()[0]))
    elif word.startswith("Iteration"):
        count = line.partition("(")[2].partition(")")[0].strip()
        loop.iterations = int(count) if count.isdecimal() else loop.iterations + 1
        loop.change, loop.aborted, loop.pressures, loop.rows = math.inf, False, None, None
    elif word == "total energy-change":
        changes = numbers(re.sub("[()]", " ", line.partition(":")[2].replace("*", "")))
        loop.change = max(np.abs(changes), default=math.inf)
    elif word == "aborting loop":
        loop.aborted = "hard stop" in line or ("not reached" in line and run.limits.ediff > 0)
    elif word == "in kB":
        loop.pressures = _fixed(line, 5)
    elif word == "direct lattice":
        run.cell = [_fixed(row, 9)[:3] for row in steps.following(lines, 3)]
    elif word.startswith("POSITION"):
        loop.rows = [_fixed(row, 9) for row in steps.following(lines, len(run.symbols) + 1)[1:]]


def _finish(run: _Run, loop: _Loop, energies: list[str]) -> Iterator[Finding]:
    """These last energies include dispersion corrections, which those of the loop do not."""
    if not run.symbols or not run.cell:
        raise Malformed("the header that gives the elements and the cell is missing")
    missed = loop.aborted or run.limits.missed(loop.iterations, loop.change)
    free, at_zero = _fixed(energies[1], 9), _fixed(energies[2], 9)
    if loop.rows is None:
        yield Step(None, steps.UNCONVERGED if missed else steps.NO_FORCES)
        return
    if any(len(row) != 6 for row in loop.rows) or not (free and at_zero):
        yield Step(None, steps.UNCONVERGED if missed else steps.OVERFLOW)
        return
    rows, stress = np.array(loop.rows), None
    if loop.pressures is not None and len(loop.pressures) == 6:
        stress = stress_from_kilobar(np.array(loop.pressures))
    elif loop.pressures is not None:
        yield Remark("A stress that was too large for VASP to print is left out.")
    atoms = Atoms(run.symbols, rows[:, :3], cell=run.cell, pbc=True)
    with_labels(atoms, rows[:, 3:], free_energy=free[0], energy=at_zero[-1], stress=stress)
    yield Step(atoms, steps.UNCONVERGED if missed else None)


def _fixed(line: str, decimals: int) -> list[float]:
    """Numbers that fill their columns run together."""
    return [float(each) for each in re.findall(rf"-?\d+\.\d{{1,{decimals}}}", line)]
