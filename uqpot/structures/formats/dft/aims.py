"""The main output of FHI-aims."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.io.espresso import label_to_symbol

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.findings import (
    Finding,
    Malformed,
    Remark,
    Step,
    with_fixed,
    with_labels,
)

_FAILED = re.compile(r"(scf|self-consistency) cycle (did not|not|not yet) converge", re.IGNORECASE)
_PLACED = re.compile(r"(atom|lattice_vector|velocity|empty) +[-\d.*]")


@dataclass
class _Run:
    names: list[str] = field(default_factory=list)  # of each atom's species
    elements: dict[str, str] = field(default_factory=dict)
    species: str = ""  # the one whose settings are being listed
    positions: np.ndarray | None = None  # None once the atoms have moved to places not yet printed
    cell: np.ndarray | None = None
    charge: float = 0.0
    fixed: dict[int, list[bool]] = field(default_factory=dict)
    fault: str | None = None
    has_moved: bool = False


@dataclass
class _Loop:
    begun: bool = False
    fault: str | None = steps.NO_VERDICT
    free_energy: float | None = None
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None


def read_aims(path: Path) -> Iterator[Finding]:
    """A structure's last SCF is its step. Earlier ones restart the mixer, or strain the cell."""
    run, loop, ended = _Run(), _Loop(), False
    with steps.reading(path) as lines:  # A step is whole once it has its forces and its positions.
        for line in lines:
            if line.startswith(("Invoking FHI-aims", "Have a nice day")):
                ended = line.startswith("Have")
                yield from _finish(run, loop, ended)
                run, loop = _Run(), _Loop()
            elif line.startswith("Updated atomic structure"):
                yield from _finish(run, loop, True)
                loop = _Loop()
                _take_structure(lines, run)
                run.has_moved = False
            elif line.startswith("Atomic structure") and "preceding time step" in line:
                _take_structure(lines, run)
                yield from _finish(run, loop, True)
                run.has_moved, loop = True, _Loop()
            elif line.startswith("Advancing structure using"):
                run.has_moved = True
            else:
                _take_setting(line, lines, run)
                _take_result(line, lines, run, loop)
    if not ended:
        yield from _finish(run, loop, False) if loop.begun else [Step(None, steps.CUT_SHORT)]


def _take_setting(line: str, lines: Iterator[str], run: _Run) -> None:
    if line.startswith("| Unit cell:"):
        run.cell = steps.vectors(steps.following(lines, 3))
    elif line.startswith("| Atomic structure:"):
        rows = steps.rows_of(lines, r"\| *\d+: Species")
        names, places = zip(*(row.split("Species")[1].split(None, 1) for row in rows), strict=True)
        run.names, run.positions = list(names), steps.vectors(places)
    elif line.startswith("Reading configuration options for species"):
        run.species = line.partition("species")[2].split()[0]
    elif line.startswith("| Found nuclear charge"):
        run.elements[run.species] = chemical_symbols[round(steps.first_decimal(line))]
    elif line.startswith("Charged system requested"):
        run.charge = steps.first_decimal(line)
    elif found := re.match(r"Found relaxation constraint for atom +(\d+): *(\w+)", line):
        flags = run.fixed.setdefault(int(found[1]) - 1, [False] * 3)
        flags[:] = [
            old or found[2] in ("All", axis) for old, axis in zip(flags, "xyz", strict=True)
        ]
    elif re.match(r"empty +[-\d.]", line):  # geometry.in is echoed.
        run.fault = steps.GHOSTS
    elif re.match(r"(homogeneous_field|multipole) +(?=[-\d.]).*[1-9]", line):
        run.fault = steps.IN_A_FIELD


def _take_result(line: str, lines: Iterator[str], run: _Run, loop: _Loop) -> None:
    if line.startswith("Begin self-consistency loop"):
        # A numerical stress is printed before the last SCF of its structure.
        loop.begun, loop.fault, loop.free_energy, loop.forces = True, steps.NO_VERDICT, None, None
        if run.has_moved:
            run.positions = None
    elif line.startswith("Self-consistency cycle converged"):
        loop.fault = None
    elif _FAILED.search(line):
        loop.fault = steps.UNCONVERGED
    elif line.startswith("Energy and forces in a compact form"):
        energy = next((row for row in lines if "Electronic free energy" in row), None)
        if energy is None:
            raise EOFError
        loop.begun, loop.free_energy = True, steps.first_decimal(energy)
    elif line.startswith("Total atomic forces"):
        loop.forces = steps.vectors(steps.rows_of(lines, r"\| *\d+ ", len(run.names)))
    elif re.search("Analytical stress tensor - Symmetrized|Numerical stress tensor", line):
        loop.stress = steps.vectors(steps.rows_of(lines, r"\| +[xyz] +[-\d*N]", 3))


def _take_structure(lines: Iterator[str], run: _Run) -> None:
    cell, places = [], []
    for line in chain(filter(_PLACED.match, lines), [""]):
        if not line:
            raise EOFError
        if line.startswith("lattice_vector"):
            cell.append(line)
        elif not line.startswith("velocity"):
            places.append(line)
        if len(places) == len(run.names):
            break
    run.positions = steps.vectors(places)
    run.cell = steps.vectors(cell) if cell else run.cell


def _finish(run: _Run, loop: _Loop, ended: bool) -> Iterator[Finding]:
    if not loop.begun:
        return
    if not run.names:
        raise Malformed("the header that gives the input geometry is missing")
    unfinished = not ended and (loop.forces is None or run.positions is None)
    if loop.free_energy is None or run.positions is None or unfinished:
        lacking = steps.NO_POSITIONS if run.positions is None else loop.fault or steps.NO_ENERGY
        failed = loop.fault == steps.UNCONVERGED and loop.free_energy is None
        yield Step(None, lacking if ended or failed else steps.CUT_SHORT)
        return
    symbols = [run.elements.get(name) or label_to_symbol(name) for name in run.names]
    atoms = Atoms(symbols, run.positions, cell=run.cell, pbc=run.cell is not None)
    if run.fixed:
        with_fixed(atoms, np.array([run.fixed.get(k, [False] * 3) for k in range(len(atoms))]))
    with_labels(
        atoms, loop.forces, energy=loop.free_energy, stress=loop.stress, total_charge=run.charge
    )
    if loop.fault == steps.NO_VERDICT:
        yield Remark("It does not say whether some SCFs converged, so they are unchecked.")
        yield Step(atoms, run.fault, checked=False)
    else:
        yield Step(atoms, loop.fault or run.fault)
