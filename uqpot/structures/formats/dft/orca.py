"""ORCA's main output, and the .engrad file that holds its last gradient."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms, units

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.findings import Malformed, Step, with_labels
from uqpot.structures.formats.kinds import open_text
from uqpot.structures.formats.numerals import numbers

_FORCE_OF_GRADIENT = -units.Hartree / units.Bohr
_DUMMIES = ("DA", "X", "XX", "-")
_FAILED = re.compile(
    r"SCF NOT CONVERGED|SCF not fully converged|wavefunction IS NOT (YET|FULLY) CONVERGED"
    r"|SCF has not converged",
    re.IGNORECASE,
)
_FIELDS = re.compile(r"Reading point charge file|\|\s*\d+>[^#]*\befield\s", re.IGNORECASE)
_PART_ONLY = "whose printed MP2 gradient may lack the dispersion (keep the .engrad file beside it)"


@dataclass
class _Job:
    charge: float | None = None
    fault: str | None = None


@dataclass
class _Point:
    names: list[str] = field(default_factory=list)
    positions: np.ndarray | None = None
    fault: str | None = None
    has_ghosts: bool = False
    has_dispersion: bool = False
    energy: float | None = None
    excitation: float = 0.0
    gradient: np.ndarray | None = None
    is_mp2: bool = False


def read_orca(path: Path) -> Iterator[Step]:
    beside = path.with_suffix(".engrad")
    last = next(read_engrad(beside)).atoms if beside.exists() else None
    for job, point in _points(path):
        # The .engrad file has the whole gradient, even where the output prints a part or none.
        is_last = (
            last and point.energy and abs(last.info["energy"] / units.Hartree - point.energy) < 1e-9
        )
        if last and is_last and (point.gradient is None or point.is_mp2):
            point.gradient, point.is_mp2 = last.arrays["forces"] / _FORCE_OF_GRADIENT, False
        yield from _finish(job, point)


def _points(path: Path) -> Iterator[tuple[_Job, _Point]]:
    job, point, ended = _Job(), _Point(), False
    with steps.reading(path) as lines:  # A step is whole once it has its energy and its gradient.
        for line in lines:
            if line.startswith("CARTESIAN COORDINATES (ANGSTROEM)"):
                yield job, point
                point, ended = _Point(), False
                rows = steps.rows_of(lines, r"\S+ +-?\d*\.\d")
                point = _Point([row.split()[0] for row in rows], steps.vectors(rows))
            elif "ORCA TERMINATED NORMALLY" in line:
                yield job, point
                job, point, ended = _Job(), _Point(), True
            elif line.startswith("ORCA finished by error") and point.gradient is None:
                yield job, _Point(fault=point.fault or steps.STOPPED)
                job, point, ended = _Job(), _Point(), True
            else:
                _take(line, lines, job, point)
    if point.energy is not None and point.gradient is not None:
        yield job, point
    elif not ended:
        yield job, _Point(fault=point.fault or steps.CUT_SHORT)


def _take(line: str, lines: Iterator[str], job: _Job, point: _Point) -> None:
    if line.startswith("FINAL SINGLE POINT ENERGY"):
        # Those of layers have a name in brackets, and those of numerical derivatives come later.
        if not re.match(r"FINAL SINGLE POINT ENERGY +[-\d*N]", line):
            job.fault = "that join several calculations, as QM/MM does"
        if point.energy is None:
            point.energy = steps.first_decimal(line)
            point.fault = steps.UNCONVERGED if _FAILED.search(line) else point.fault
    elif re.match(r"Total Charge +Charge +\.+", line):
        job.charge = float(line.split()[-1])
    elif _FIELDS.match(line):
        job.fault = steps.IN_A_FIELD
    elif line.startswith("CARTESIAN COORDINATES (A.U.)"):
        rows = [row.split() for row in steps.rows_of(lines, r"\d+ +\S+ +-?\d+\.\d")]
        # A ghost has an element's name and no nuclear charge.
        point.has_ghosts = any(r[1] not in _DUMMIES and not steps.decimals(r[2])[0] for r in rows)
    elif line.startswith("DE(CIS)"):
        point.excitation = steps.first_decimal(line)
    elif line.startswith(("Dispersion correction", "gCP correction")):
        point.has_dispersion = True
    elif line.startswith(("CARTESIAN GRADIENT", "The final MP2 gradient", "The cartesian numer")):
        if point.gradient is None or point.is_mp2:
            point.gradient = steps.vectors(steps.rows_of(lines, r"\d+ *[^\s:]*:? *: "))
            point.is_mp2 = "MP2" in line
    elif point.energy is None and "SCF CONVERGED AFTER" in line:
        point.fault = None
    elif point.energy is None and _FAILED.search(line):
        point.fault = steps.UNCONVERGED


def _finish(job: _Job, point: _Point) -> Iterator[Step]:
    if point.energy is None or point.positions is None:
        if point.fault or point.energy is not None:
            yield Step(None, point.fault or steps.NO_POSITIONS)
        return
    if "Q" in point.names:
        yield Step(None, steps.IN_A_FIELD)
        return
    if point.has_ghosts or any(name.endswith(":") for name in point.names):
        yield Step(None, steps.GHOSTS)
        return
    real, forces = ~np.isin(point.names, _DUMMIES), None
    if point.gradient is not None:
        if len(point.gradient) not in (len(real), real.sum()):
            raise Malformed(f"it has a gradient for {len(point.gradient)} of {len(real)} atoms")
        forces = point.gradient[real] if len(point.gradient) == len(real) else point.gradient
        forces = forces * _FORCE_OF_GRADIENT
    symbols = [name.rstrip(">").capitalize() for name in np.array(point.names)[real]]
    atoms = Atoms(symbols, point.positions[real])
    # The last energy of a TD-DFT spectrum is its first excited state's, as any gradient would be.
    energy = point.energy - (point.excitation if forces is None else 0.0)
    with_labels(atoms, forces, energy=energy * units.Hartree, total_charge=job.charge)
    lacking = _PART_ONLY if point.is_mp2 and point.has_dispersion else None
    if lacking and not (point.fault or job.fault):
        yield Step(None, lacking)  # With no structure, it cannot hide the .engrad file's step.
    else:
        yield Step(atoms, point.fault or job.fault)


def read_engrad(path: Path) -> Iterator[Step]:
    """Its numbers are: the count of atoms, the energy, the gradient, and each atom's Z, x, y, z."""
    with open_text(path) as file:
        text = "".join(
            line for line in steps.whole_lines(file) if not line.lstrip().startswith("#")
        )
    values = numbers(text)
    count = int(values[0]) if values.size else 1
    if values.size < 2 + 7 * count:
        yield Step(None, steps.CUT_SHORT)
        return
    if values.size > 2 + 7 * count:
        raise Malformed(f"it has {values.size} numbers, where {count} atoms need {2 + 7 * count}")
    gradient, rows = values[2 : 2 + 3 * count].reshape(-1, 3), values[-4 * count :].reshape(-1, 4)
    real = rows[:, 0] > 0
    if gradient[~real].any():
        yield Step(None, steps.GHOSTS)
        return
    atoms = Atoms(rows[real, 0].astype(int), rows[real, 1:] * units.Bohr)
    with_labels(atoms, gradient[real] * _FORCE_OF_GRADIENT, energy=values[1] * units.Hartree)
    yield Step(atoms, checked=False)
