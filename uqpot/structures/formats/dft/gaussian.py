"""Gaussian's log: single points, optimisations, scans and dynamics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms, units

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.orientation import InputAxes
from uqpot.structures.formats.findings import Malformed, Step, with_labels

# Each of these improves on the energy printed before it, so the last belongs to the forces.
_CORRELATED = re.compile(
    r"(?:E2 ?=.*EUMP2|E2\(.*\) ?=.* E\(.*\)|E\(2\)=.*E\(MP2\)|E3=.*EUMP3|E4\(\w+\)=.*UMP4\(\w+\)"
    r"|DEMP5 =.*MP5|DE\((?:Corr|CI)\)=.*E\((?:CORR|CI)\)|Wavefunction amplitudes.*E\(Corr\)"
    r"|CCSD\(T\)|QCISD\(T\)|BD\(T\)) ?= *(-?\d*\.\d+(?:D[+-]\d+)?)(?:\s|$)"
)
_OWN_AXES = ("Input orientation", "Z-Matrix orientation")
_FIELDS = ("The following finite field", "An electric field of", "Point Charges:")
_ROW = r"\s*-?\d+\s.*(\d\.\d|\*{5})"
_TRANSLATION, _GHOST = -2, 1000  # an atomic number, and an atomic type
_MIXED = "that join several calculations, as ONIOM, counterpoise and numerical forces do"
_UNORIENTED = (
    "whose forces are in the input orientation, which is not printed and cannot be recovered "
    "(add Geom=PrintInputOrient)"
)


class _Centres(NamedTuple):
    numbers: np.ndarray
    positions: np.ndarray
    translations: np.ndarray
    has_ghosts: bool


@dataclass
class _Job:
    charge: float | None = None
    fault: str | None = None
    has_energies: bool = False
    echo: list[list[float]] | None = None  # while the input's positions are being repeated
    axes: InputAxes = field(default_factory=InputAxes)


@dataclass
class _Point:
    own: _Centres | None = None  # in the input orientation
    standard: _Centres | None = None
    cycles: int = 0  # of SCF, that converged
    failing: bool = False  # Gaussian says so before it says "SCF Done".
    fault: str | None = None
    energy: float | None = None
    excited: float | None = None
    forces: np.ndarray | None = None


def read_gaussian(path: Path) -> Iterator[Step]:
    job, point, ended = _Job(), _Point(), False
    with steps.reading(path) as lines:  # A step is whole once it has its forces.
        for line in lines:
            is_own, is_standard = line.startswith(_OWN_AXES), line.startswith("Standard orient")
            if is_own or is_standard:
                if is_own or point.standard or point.energy is not None:
                    yield from _finish(job, point)
                    point = _Point()
                ended = False
                setattr(point, "own" if is_own else "standard", _centres(lines))
            elif line.startswith(("Normal termination", "Error termination")):
                if line.startswith("Error") and point.forces is None and not ended:
                    yield Step(None, point.fault or steps.STOPPED)
                else:
                    yield from _finish(job, point)
                job, point, ended = _Job(axes=job.axes), _Point(), True
            elif point.forces is None:
                _take(line, lines, job, point)
    if point.forces is not None:
        yield from _finish(job, point)
    elif not ended:
        yield Step(None, point.fault or steps.CUT_SHORT)


def _take(line: str, lines: Iterator[str], job: _Job, point: _Point) -> None:
    if point.own is None and point.standard is None:
        _take_echo(line, job)
    if stated := re.match(r"Charge *= *(-?\d+) +Multiplicity", line):
        job.charge = float(stated[1])
    elif line.startswith(_FIELDS):
        job.fault = steps.IN_A_FIELD
    elif line.startswith(("ONIOM:", "Counterpoise")):
        job.fault = _MIXED
    elif "Convergence criterion not met" in line or line.startswith("Convergence failure"):
        point.failing, point.fault = "criterion" in line, steps.UNCONVERGED
    elif line.startswith("SCF Done:"):  # With SCF=XQC, a second SCF may mend the first.
        point.energy = steps.first_decimal(line.partition("=")[2])
        point.fault = steps.UNCONVERGED if point.failing else None
        point.cycles, point.failing = point.cycles + (not point.failing), False
    elif found := _CORRELATED.match(line):
        point.energy = steps.first_decimal(found[1])
    elif line.startswith("After PCM corrections, the energy is"):
        point.energy = steps.first_decimal(line)
    elif line.startswith("Total Energy, E("):
        point.excited = steps.first_decimal(line.partition("=")[2])
    elif re.match(r"Center +Atomic +Forces \(Hartrees/Bohr\)", line):
        rows = [row for row in steps.rows_of(lines, _ROW) if _integers(row)[-1] > 0]
        point.forces = steps.vectors(rows)


def _take_echo(line: str, job: _Job) -> None:
    """A row of the input's positions, if they are Cartesian. Only their orientation is used."""
    name, *words = re.sub(r"\(.*\)", "", line).replace(",", " ").split() or [""]
    if line.startswith("Symbolic Z-matrix"):
        job.axes.positions = None
    elif line.startswith(("Charge", "Redundant", "No Z-")):
        job.echo = []
    elif job.echo is None:
        return
    elif len(words) in (3, 4) and all(re.fullmatch(r"-?\d*\.\d*", word) for word in words[-3:]):
        if not re.fullmatch(r"(X|BQ|TV)\d*", name.upper()):
            job.echo.append([float(word) for word in words[-3:]])
            job.axes.positions = np.array(job.echo)
    else:
        job.echo = None


def _integers(row: str) -> list[int]:
    return [int(word) for word in takewhile(re.compile(r"-?\d+").fullmatch, row.split())]


def _centres(lines: Iterator[str]) -> _Centres:
    """A row is: centre, atomic number, type, x, y, z. Dummy atoms are -1, and probes 0."""
    rows = steps.rows_of(lines, _ROW)
    heads, positions = [_integers(row) for row in rows], steps.vectors(rows)
    numbers = np.array([min(head) if min(head) < 0 else head[1] for head in heads])
    has_ghosts = any(head[2:] == [_GHOST] and head[1] > 0 for head in heads)
    real = numbers > 0
    return _Centres(numbers[real], positions[real], positions[numbers == _TRANSLATION], has_ghosts)


def _finish(job: _Job, point: _Point) -> Iterator[Step]:
    centres, forces = point.own or point.standard, point.forces
    if point.own:
        job.axes.positions = point.own.positions
    if point.energy is None:  # The last structure of a run is printed twice.
        if point.fault or (forces is not None and not job.has_energies):
            yield Step(None, point.fault or "whose energy is on no line that uqpot knows")
        return
    job.has_energies = True
    if centres is None:
        yield Step(None, steps.NO_POSITIONS)
        return
    fault = point.fault or job.fault or (steps.GHOSTS if centres.has_ghosts else None)
    positions, energy = centres.positions, point.energy
    if forces is not None and not fault:
        if len(forces) != len(positions):
            raise Malformed(f"it has forces on {len(forces)} of {len(positions)} atoms")
        fault = _MIXED if point.cycles > 1 else None
        energy = energy if point.excited is None else point.excited
        if point.own is None:
            if (turned := job.axes.turn(positions, forces)) is None:
                fault = _UNORIENTED
            else:
                positions = turned
    atoms = Atoms(centres.numbers, positions)
    periodic = len(centres.translations)
    atoms.cell[:periodic], atoms.pbc[:periodic] = centres.translations, True
    if forces is not None and not fault:
        with_labels(atoms, forces * units.Hartree / units.Bohr)
    yield Step(with_labels(atoms, energy=energy * units.Hartree, total_charge=job.charge), fault)
