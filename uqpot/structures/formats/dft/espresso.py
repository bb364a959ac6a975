"""The output of Quantum ESPRESSO's pw.x."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.io.espresso import label_to_symbol, units

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.findings import Malformed, Step, with_labels

_BOHR, _RYDBERG = units["Bohr"], units["Ry"]
_NEW_STRUCTURE = ("Program PWSCF", "celldm(1)", "CELL_PARAMETERS", "ATOMIC_POSITIONS")


@dataclass
class _System:
    count: int = 0
    alat: float = math.nan
    threshold: float = math.inf
    symbols: list[str] = field(default_factory=list)
    cell: np.ndarray | None = None
    positions: np.ndarray | None = None
    valences: dict[str, float] = field(default_factory=dict)
    electrons: float | None = None
    charge: float | None = None
    fault: str | None = None


@dataclass
class _Loop:
    begun: bool = False
    failed: bool = False
    stopped: bool = False
    accuracy: float = 0.0
    energy: float | None = None
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None


def read_espresso(path: Path) -> Iterator[Step]:
    system, loop, any_step, done = _System(), _Loop(), False, False
    with steps.reading(path) as lines:  # A step is whole once it has its forces.
        for line in lines:
            again = line.startswith("Self-consistent Calc") and loop.forces is not None
            if loop.begun and (again or line.startswith(_NEW_STRUCTURE)):
                yield _step(system, loop, done or not line.startswith("Program"))
                loop, any_step = _Loop(), True
            done = line.startswith("JOB DONE") or (done and not line.startswith("Program"))
            if line.startswith("Program PWSCF"):
                system = _System()
            elif line.startswith("Band Structure Calc") and not loop.begun:
                yield Step(None, steps.not_self_consistent("a bands or nscf calculation"))
                any_step = True
            _take_setting(line, lines, system)
            _take_structure(line, lines, system)
            _take_result(line, lines, system, loop)
    if loop.begun or not any_step:
        yield _step(system, loop, done)


def _take_setting(line: str, lines: Iterator[str], system: _System) -> None:
    if line.startswith("number of electrons"):
        system.electrons = steps.first_decimal(line)
    elif re.match(r"atomic species +valence", line):
        rows = steps.rows_of(lines, r"\s*\S+ +\d+\.\d+ ")
        system.valences = {row.split()[0]: float(row.split()[1]) for row in rows}
    elif line.startswith("E field amplitude") and steps.first_decimal(line.partition(":")[2]):
        system.fault = steps.IN_A_FIELD


def _take_structure(line: str, lines: Iterator[str], system: _System) -> None:
    if line.startswith("number of atoms/cell"):
        system.count = int(line.partition("=")[2].split()[0])
    elif line.startswith("celldm(1)"):
        system.alat = steps.decimals(line)[0] * _BOHR
    elif line.startswith(("convergence threshold", "scf convergence threshold")):
        system.threshold = steps.decimals(line)[0]
    elif line.startswith("crystal axes:"):
        system.cell = system.alat * steps.vectors(steps.following(lines, 3))
    elif line.endswith(("positions (alat units)", "positions (a_0 units)")):
        rows = steps.following(lines, system.count)
        system.symbols = [label_to_symbol(row.split()[1]) for row in rows]
        system.positions = steps.vectors([row.partition("=")[2] for row in rows]) * system.alat
        valences = np.array([system.valences.get(row.split()[1], math.nan) for row in rows])
        if system.electrons is not None and np.isfinite(valences).all():
            system.charge = steps.net_charge(valences, system.electrons)
    elif line.startswith("CELL_PARAMETERS"):
        system.cell = steps.vectors(steps.following(lines, 3)) * _length(line, system)
    elif line.startswith("ATOMIC_POSITIONS"):
        given = steps.vectors(steps.following(lines, system.count))
        is_scaled = "crystal" in line and system.cell is not None
        system.positions = given @ system.cell if is_scaled else given * _length(line, system)


def _take_result(line: str, lines: Iterator[str], system: _System, loop: _Loop) -> None:
    if line.startswith(("Self-consistent Calc", "iteration #")):
        loop.begun = True
    elif line.startswith("estimated scf accuracy"):
        loop.accuracy = next(iter(steps.decimals(line)), math.inf)
    elif line.startswith("Error in routine"):
        loop.stopped = True
    elif line.startswith("convergence NOT achieved"):
        loop.begun = loop.failed = True
    elif re.match(r"!+\s*total energy", line):
        # With a hybrid functional the first is semilocal, and only the last belongs to the forces.
        loop.begun, loop.energy = True, next(iter(steps.decimals(line)), math.nan) * _RYDBERG
    elif line.startswith("Forces acting on atoms") and loop.forces is None:
        rows = steps.following((row for row in lines if "force =" in row), system.count)
        loop.forces = steps.vectors(rows) * _RYDBERG / _BOHR
    elif re.match(r"total +stress", line):
        pressures = steps.vectors(steps.following(lines, 3)).ravel()[[0, 4, 8, 5, 2, 1]]
        loop.stress = pressures * (-_RYDBERG / _BOHR**3)


def _step(system: _System, loop: _Loop, ended: bool) -> Step:
    # With scf_must_converge off, pw.x claims convergence at its last iteration. The accuracy that
    # it prints is rounded, hence the margin.
    missed = loop.failed or loop.accuracy > 1.5 * system.threshold
    if loop.energy is None or (loop.forces is None and not ended):
        lacking = steps.NO_ENERGY if ended else steps.STOPPED if loop.stopped else steps.CUT_SHORT
        return Step(None, steps.UNCONVERGED if loop.failed else lacking)
    if system.cell is None or system.positions is None or not system.symbols:
        raise Malformed("the header that gives the cell and the positions is missing")
    atoms = Atoms(system.symbols, system.positions, cell=system.cell, pbc=True)
    with_labels(atoms, loop.forces, energy=loop.energy, stress=loop.stress)
    with_labels(atoms, total_charge=system.charge)
    return Step(atoms, steps.UNCONVERGED if missed else system.fault)


def _length(card: str, system: _System) -> float:
    if "alat" in card and (given := steps.decimals(card)):
        return given[0] * _BOHR
    if "angstrom" in card.lower():
        return 1.0
    return _BOHR if "bohr" in card.lower() else system.alat
