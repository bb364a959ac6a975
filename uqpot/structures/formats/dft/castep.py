"""CASTEP's main output, SEED.castep, to which each new run is appended."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.findings import Malformed, Step, with_fixed, with_labels

TRAJECTORIES = (".md", ".geom")
_NEW_SCF = re.compile(r"(Final|Current total) energy(, E)? *=")
# Each of these improves on the energy printed before it, and the forces are its gradient.
_BETTER = re.compile(
    r"(Final|Current) free energy|Dispersion corrected (final|current).* energy"
    r"|Total energy corrected for finite basis|x +Potential Energy:"
)
_FAILED = ("has not reached the groundstate", "electronic minimisation did not converge")
_ATOM = r"[x*] +[A-Z][\w:]* +\d+ "


@dataclass
class _Run:
    symbols: list[str] = field(default_factory=list)
    scaled: np.ndarray | None = None
    cell: np.ndarray | None = None
    is_placed: bool = False  # whether the next SCF is of the structure that was printed last
    is_single_point: bool = True
    pressed: bool = False
    charge: float | None = None
    failing: bool = False
    running: bool = False  # whether an SCF has begun since the last energy

    def atoms(self) -> Atoms:
        if self.cell is None or self.scaled is None:
            raise Malformed("the header that gives the cell and the positions is missing")
        return Atoms(self.symbols, scaled_positions=self.scaled, cell=self.cell, pbc=True)


@dataclass
class _Point:
    atoms: Atoms | None
    energy: float
    failed: bool
    entropic: float = 0.0  # −TS
    is_trial: bool = False  # of a line search, with no more than a rough energy printed
    forces: np.ndarray | None = None
    fixed: np.ndarray | None = None
    stress: np.ndarray | None = None


def read_castep(path: Path) -> Iterator[Step]:
    has_trajectory = any(path.with_suffix(suffix).exists() for suffix in TRAJECTORIES)
    for step in _steps(path):
        if not (has_trajectory and step.fault == steps.NO_POSITIONS):
            yield step


def _steps(path: Path) -> Iterator[Step]:
    run, point, ended, any_step = _Run(), None, False, False
    with steps.reading(path) as lines:  # A step is whole once it has its forces.
        for line in lines:
            if re.match(r"\|.*(Welcome to|Materials Studio).*CASTEP", line):
                yield from _close(run, point, ended)
                run, point, ended = _Run(), None, False
            elif re.match(r"(Total|Finalisation) time +=", line):
                ended = True
            elif line.startswith("Calculating total energy with cut-off"):
                # Of the cut-offs that give the finite-basis correction, the last is the run's.
                if run.is_placed:
                    yield from _finish(run, point)
                point, run.is_placed = None, True
            elif _NEW_SCF.match(line):
                yield from _finish(run, point)
                point = _Point(run.atoms() if run.is_placed else None, _energy(line), run.failing)
                point.is_trial, any_step = not run.is_single_point, True
                run.is_placed = run.failing = run.running = False
            elif any(words in line for words in _FAILED):
                if point and not run.running and _FAILED[1] in line:  # It follows the energy.
                    point.failed = True
                else:
                    run.failing = True
            else:
                _take_structure(line, lines, run)
                if point:
                    _take_result(line, lines, run, point)
    yield from _close(run, point, ended)
    if not any_step and not run.running and not run.failing:
        yield Step(None, steps.not_self_consistent("no SCF was run") if ended else steps.CUT_SHORT)


def _take_structure(line: str, lines: Iterator[str], run: _Run) -> None:
    if line.endswith("<-- SCF"):
        run.running = True
    elif line.startswith("type of calculation"):
        run.is_single_point = not re.search("geometry|transition", line)
    elif line.startswith("net charge of system"):
        run.charge = float(line.partition(":")[2].split()[0])
    elif line.startswith("External pressure/stress"):
        run.pressed = any(any(steps.decimals(row)) for row in steps.following(lines, 3))
    elif line.startswith("Real Lattice("):
        unit = steps.bracketed_unit("length", line.partition("Reciprocal")[0])
        run.cell, run.is_placed = steps.vectors(steps.following(lines, 3)) * unit, True
    elif "Fractional coordinates of atoms" in line and "Mixture" in line:
        raise Malformed("it has sites that are mixtures of elements, which a model cannot take")
    elif "Fractional coordinates of atoms" in line:
        rows = steps.rows_of(lines, _ATOM)
        run.symbols = [row.split()[1].partition(":")[0] for row in rows]
        run.scaled, run.is_placed = steps.vectors(rows), True


def _take_result(line: str, lines: Iterator[str], run: _Run, point: _Point) -> None:
    if _BETTER.match(line):
        energy = _energy(line)
        if line.startswith(("Final free", "Current free")):
            point.entropic = energy - point.energy
        is_internal = line.startswith("Dispersion") and "free" not in line
        point.energy = energy + point.entropic * is_internal
    elif re.match(r"\w+ ?: finished iteration +\d+ with enthalpy", line):
        point.is_trial = False
        # Without pressure it is the energy with its finite-basis correction, to nine digits.
        if not run.pressed and not np.isclose(_energy(line), point.energy, rtol=1e-8, atol=0):
            point.energy = _energy(line)
    elif found := re.fullmatch(r"\*+ (?:\w+ )*?(Forces|Stress Tensor) \*+", line):
        # The final configuration is printed again before its forces.
        if point.atoms is None or (run.is_placed and point.atoms != run.atoms()):
            return
        heading = steps.rows_of(lines, r"\* +Cartesian components", 1)[0]
        is_free = "Constrained" not in line
        if found[1] != "Forces":
            rows = steps.rows_of(lines, r"\* +[xyz] +[-\d*N]", 3)
            if is_free:  # The cell's constraints zero or average the components.
                point.stress = steps.vectors(rows) * steps.bracketed_unit("stress", heading)
            return
        rows = steps.rows_of(lines, _ATOM, len(point.atoms))
        fixed = np.array([_constrained(row) for row in rows])
        if point.forces is None or (is_free and not fixed.any()):  # Both kinds may be printed.
            point.forces = steps.vectors(rows) * steps.bracketed_unit("forces", heading)
        point.fixed = fixed if fixed.any() else point.fixed


def _constrained(row: str) -> list[bool]:
    marks = re.findall(r"\.\d+ *(\(cons'd\))?", row)
    return [bool(mark) for mark in (marks + [""] * 3)[:3]]


def _energy(line: str) -> float:
    value, unit = re.split("[=:]", line)[-1].split()[:2]
    return steps.first_decimal(value) * steps.printed_unit("energy", unit)


def _close(run: _Run, point: _Point | None, ended: bool) -> Iterator[Step]:
    is_whole = point and (ended or point.failed or point.forces is not None or run.running)
    if is_whole:
        yield from _finish(run, point)
    if run.failing:
        yield Step(None, steps.UNCONVERGED)
    elif not ended and (run.running or (point and not is_whole)):
        yield Step(None, steps.CUT_SHORT)


def _finish(run: _Run, point: _Point | None) -> Iterator[Step]:
    if point is None or (point.is_trial and point.forces is None and not point.failed):
        return
    if (atoms := point.atoms) is None:
        yield Step(None, steps.UNCONVERGED if point.failed else steps.NO_POSITIONS)
        return
    if point.fixed is not None:
        with_fixed(atoms, point.fixed)
    with_labels(
        atoms, point.forces, energy=point.energy, stress=point.stress, total_charge=run.charge
    )
    yield Step(atoms, steps.UNCONVERGED if point.failed else None)
