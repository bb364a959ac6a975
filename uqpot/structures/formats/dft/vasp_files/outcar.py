"""VASP's OUTCAR."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.vasp_files import vasp
from uqpot.structures.formats.findings import Finding, Malformed, Remark, Step, with_labels

_WANTED = re.compile(
    r"[ -]*(vasp\.\d|Iteration +\d|total energy-change|aborting loop|in kB|direct lattice"
    r"|POSITION +TOTAL-F|ML FORCE on|FREE ENERGIE|ML FREE|General timing)"
)
_TAG = re.compile(
    r"(?: *|.*(?:is set to|are selected) )"
    r"(ICHARG|I?ALGO|IBRION|LEPSILON|LCALCEPS|LCHIMAG|ICORELEVEL|LDAUTYPE|NELECT|EFIELD)"
    r" *= *([^\s;]+)| *(EFIELD_PEAD) *=([-+\d. ]+)"
)


@dataclass
class _Run:
    potentials: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    valences: list[float] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    limits: vasp.Limits = field(default_factory=vasp.Limits)
    cell: list[list[float]] = field(default_factory=list)
    along_lines: bool | None = None
    begun: bool = False  # whether the header is over
    ended: bool = False
    ground: Atoms | None = None  # the first step
    finished: int = 0

    @property
    def fault(self) -> str | None:
        return vasp.fault_of(self.tags) or (vasp.ALONG_LINES if self.along_lines else None)


@dataclass
class _Loop:
    """What has been printed since an SCF loop began."""

    iterations: int = 0
    change: float = math.inf
    aborted: bool = False
    pressures: list[float] | None = None
    rows: list[list[float]] | None = None  # positions and forces
    energies: list[str] | None = None


def read_outcar(path: Path) -> Iterator[Finding]:
    run, loop, predicted = _Run(), _Loop(), False
    with steps.reading(path) as lines:  # A cut leaves the last loop open.
        for line in lines:
            if not (wanted := _WANTED.match(line)):
                if not run.begun:
                    _take_setting(line, run)
                continue
            word = wanted[1]
            if word.startswith("vasp"):  # Segments may have been joined into one file.
                if run.begun:
                    yield from _close(run, loop)
                run, loop, predicted = _Run(), _Loop(), False
            elif word == "ML FORCE on" or "(ML)" in line:
                predicted = True
            elif word == "ML FREE":
                predicted = False
                yield steps.PREDICTED
            elif not (predicted and word.startswith(("in kB", "POSITION"))):
                if word.startswith("Iteration") and loop.energies:
                    yield from _finish(run, loop)
                    loop = _Loop()
                predicted = predicted and not word.startswith("Iteration")
                _take(word, line, lines, run, loop)
                # Up to VASP 5.2 the energies come before the forces, and later after them.
                if loop.energies and loop.rows is not None:
                    yield from _finish(run, loop)
                    loop = _Loop()
    yield from _close(run, loop)


def _take_setting(line: str, run: _Run) -> None:
    name, _, value = line.strip().partition("=")
    if tag := _TAG.match(line):
        run.tags[tag[1] or tag[3]] = (tag[2] or tag[4]).upper()
    elif name.startswith("POTCAR:"):  # Each potential is listed twice, the first time in order.
        run.potentials += filter(None, [vasp.element_of(name.partition(":")[2])])
    elif name.startswith("ions per type"):
        # A count of four digits fills its column, and runs into the one before.
        run.counts = [int(count) for count in re.findall(r"\d{1,4}(?=(?:\d{4})*\b)", value)]
    elif name.strip() == "ZVAL":
        run.valences = _fixed(value, 2)
    elif name.strip() == "NELM" and "NELMIN" in line:  # The response functions have their own.
        run.tags["NELM"] = value.partition(";")[0].strip()
        run.limits = run.limits._replace(nelm=int(run.tags["NELM"]))
    elif name.strip() == "EDIFF" and "ELM" in line:
        run.limits = run.limits._replace(ediff=float(value.split()[0]))
    elif run.along_lines is None and "KPOINTS_OPT" in name:  # These come after the SCF's own.
        run.along_lines = False
    elif run.along_lines is None and name.lower().startswith("interpolating k-points between"):
        run.along_lines = True


def _take(word: str, line: str, lines: Iterator[str], run: _Run, loop: _Loop) -> None:
    if word.startswith("Iteration"):
        count = line.partition("(")[2].partition(")")[0].strip()
        loop.iterations = int(count) if count.isdecimal() else loop.iterations + 1
        loop.change, loop.aborted, loop.pressures, loop.rows = math.inf, False, None, None
        run.begun = True
    elif word == "total energy-change":
        changes = steps.decimals(line.partition(":")[2])
        loop.change = max(np.abs(changes), default=math.inf)
    elif word == "aborting loop":
        loop.aborted = "hard stop" in line or ("not reached" in line and run.limits.ediff > 0)
    elif word == "in kB":
        loop.pressures = _fixed(line, 5)
    elif word == "direct lattice":
        run.cell = [_fixed(row, 9)[:3] for row in steps.following(lines, 3)]
    elif word.startswith("POSITION"):
        loop.rows = [_fixed(row, 9) for row in steps.following(lines, sum(run.counts) + 1)[1:]]
    elif word == "FREE ENERGIE":
        loop.energies, run.begun = steps.following(lines, 3), True
    elif word == "General timing":
        run.ended = True


def _close(run: _Run, loop: _Loop) -> Iterator[Finding]:
    if loop.energies and run.ended:
        yield from _finish(run, loop)
    elif run.fault and not run.finished:
        yield Step(None, run.fault)
    elif not run.finished:
        yield Step(None, steps.NO_FORCES if run.ended else steps.CUT_SHORT)
    elif loop.iterations and not run.ended and not vasp.is_response(run.tags):
        yield Step(None, steps.CUT_SHORT)


def _finish(run: _Run, loop: _Loop) -> Iterator[Finding]:
    run.finished += 1
    if run.fault:
        yield Step(None, run.fault)
        return
    missed = loop.aborted or run.limits.missed(loop.iterations, loop.change)
    atoms = _structure(run, loop)
    if run.finished > 1 and vasp.is_response(run.tags) and atoms in (None, run.ground):
        return
    if atoms is None:
        lacking = steps.NO_FORCES if loop.rows is None else steps.OVERFLOW
        yield Step(None, steps.UNCONVERGED if missed else lacking)
        return
    if run.ground is None:
        run.ground = atoms.copy()
    if loop.pressures is not None and len(loop.pressures) == 6:
        with_labels(atoms, stress=vasp.stress_from_kilobar(np.array(loop.pressures)))
    elif loop.pressures is not None:
        yield Remark("A stress that was too large for VASP to print is left out.")
    yield Step(atoms, steps.UNCONVERGED if missed else None)


def _structure(run: _Run, loop: _Loop) -> Atoms | None:
    """The last energies include dispersion corrections, which those of the loop do not."""
    if not run.counts or not run.cell:
        raise Malformed("the header that gives the elements and the cell is missing")
    if len(run.potentials) < len(run.counts):
        raise Malformed("its POTCAR lines do not name every element")
    free, at_zero = (_fixed(line, 9) for line in (loop.energies or [""] * 3)[1:])
    if loop.rows is None or any(len(row) != 6 for row in loop.rows) or not (free and at_zero):
        return None
    rows, charge = np.array(loop.rows), None
    if len(run.valences) == len(run.counts) and "NELECT" in run.tags:
        charge = steps.net_charge(np.repeat(run.valences, run.counts), float(run.tags["NELECT"]))
    symbols = np.repeat(run.potentials[: len(run.counts)], run.counts).tolist()
    atoms = Atoms(symbols, rows[:, :3], cell=run.cell, pbc=True)
    return with_labels(
        atoms, rows[:, 3:], free_energy=free[0], energy=at_zero[-1], total_charge=charge
    )


def _fixed(line: str, decimals: int) -> list[float]:
    """Numbers that fill their columns run together."""
    return [float(each) for each in re.findall(rf"-?\d+\.\d{{1,{decimals}}}", line)]
