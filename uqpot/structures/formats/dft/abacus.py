"""ABACUS's running_scf.log, running_relax.log, running_cell-relax.log and running_md.log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.units import Bohr

from uqpot.structures.formats.dft import abacus_files, steps
from uqpot.structures.formats.findings import Malformed, Step, with_labels
from uqpot.structures.formats.numerals import table

_NUMBER = r"\s+[-+]?(\d|\.\d|nan|inf)\S*"
_ATOM = rf"[A-Za-z]\S*({_NUMBER}){{3}}"
_NEW_STEP = re.compile(r"(?:STEP OF [A-Z ]+|RELAX (?:STEP|CELL|IONS)) *: *(\d+)")
_COORDINATES = re.compile(r"(DIRECT|CARTESIAN) COORDINATES")
_VERDICT = re.compile(r"convergence (?:is|has (not) been) achieved|SCF IS (NOT )?CONVERGED", re.I)


@dataclass
class _Run:
    bohrs: str = ""  # the lattice constant, as printed
    constant: float = 0.0  # in Å
    lattice: np.ndarray | None = None
    names: list[str] = field(default_factory=list)
    places: np.ndarray | None = None  # None once a step has used them
    size: int = 0
    is_direct: bool = False
    counts: list[int] = field(default_factory=list)
    valences: list[float] = field(default_factory=list)
    is_neutral: bool = False
    is_dynamics: bool = False
    fault: str | None = None
    ended: bool = False
    has_stopped: bool = False

    def take_atoms(self) -> Atoms | None:
        if self.lattice is None or not self.constant or not self.names:
            raise Malformed("the header that gives the cell and the positions is missing")
        places, self.places, cell = self.places, None, self.lattice * self.constant
        if places is None:
            return None
        positions = places @ cell if self.is_direct else places * self.constant
        return Atoms(abacus_files.symbols_of(self.names), positions, cell=cell, pbc=True)


@dataclass
class _Point:
    number: int | None = None
    begun: bool = False
    is_last: bool = False
    fault: str | None = steps.NO_VERDICT
    energy: float | None = None
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None


def read_abacus(path: Path) -> Iterator[Step]:
    run, settings, dump = _Run(), abacus_files.settings_beside(path), None
    for index, (point, atoms) in enumerate(_points(path, run)):
        if fault := run.fault or _fault_of(settings, run):
            yield Step(None, fault)
            return
        if point.energy is None or (point.forces is None and point.is_last and not run.ended):
            is_cut = not run.ended and point.fault != steps.UNCONVERGED
            cause = steps.STOPPED if run.has_stopped else steps.CUT_SHORT
            yield Step(None, cause if is_cut else point.fault or steps.NO_VERDICT)
            continue
        if run.is_dynamics:
            number = index if point.number is None else point.number
            dump = dump or abacus_files.Dump(path.with_name("MD_dump"), number)
            if (dumped := dump.at(number, point.forces)) is not None:
                atoms = dumped
            elif index and dump.skips(number):
                continue
        elif atoms is None:
            atoms = abacus_files.after_step(path, index, run.names)
        if atoms is None:
            yield Step(None, steps.NO_POSITIONS)
            continue
        with_labels(atoms, point.forces, energy=point.energy, stress=point.stress)
        yield Step(with_labels(atoms, total_charge=_charge(settings, run)), point.fault)


def read_md_dump(path: Path) -> Iterator[Step]:
    if not (log := path.with_name("running_md.log")).exists():
        raise Malformed(f"ABACUS keeps this run's energies in {log.name}, which is missing")
    return read_abacus(log)


def _points(path: Path, run: _Run) -> Iterator[tuple[_Point, Atoms | None]]:
    """Each step with the structure that was printed for it."""
    point = _Point()
    with steps.reading(path) as lines:  # A step is whole once it has its forces.
        for line in lines:
            new, moved = _NEW_STEP.match(line), _COORDINATES.match(line)
            again = point.forces is not None and _VERDICT.search(line)
            if point.begun and (new or moved or again):
                yield point, run.take_atoms()
                point = _Point()
            if new:
                point.number, run.is_dynamics = int(new[1]), "DYNAMICS" in line
            _take_setting(line, lines, run)
            _take_result(line, lines, run, point)
    if point.begun or not run.ended or run.fault:
        point.is_last = True
        yield point, None if point.energy is None else run.take_atoms()


def _take_setting(line: str, lines: Iterator[str], run: _Run) -> None:
    name, _, value = (part.strip() for part in line.lower().partition("="))
    if name == "lattice constant (bohr)":
        run.bohrs, run.constant = value, float(value) * Bohr
    elif name == "lattice constant (angstrom)":
        # Both are rounded to six digits, so the shorter is the one that the input gave.
        if not run.bohrs or len(value.rstrip("0")) < len(run.bohrs.rstrip("0")):
            run.constant = float(value)
    elif name.startswith("lattice vectors: (cartesian"):
        run.lattice = table(steps.following(lines, 3), 3, 3, "the lattice vectors")
    elif _COORDINATES.match(line):
        rows = steps.rows_of(lines, _ATOM, run.size or len(run.names) or None)
        run.names = [re.sub("^tau[cd]_", "", row.split()[0]) for row in rows]
        run.places, run.is_direct = _vectors(rows, "the positions"), line.startswith("DIRECT")
    elif re.fullmatch("number of atoms? for this type", name):
        run.counts.append(int(value))
    elif name == "total atom number":
        run.size = int(value)
    elif name == "valence electrons":
        run.valences.append(float(value))
    elif name.startswith("autoset") and "number of electrons" in name:
        run.is_neutral = True
    elif name == "notice":  # It heads the message with which ABACUS gives up.
        run.has_stopped = True
    elif re.fullmatch(r"#?non-?self-consistent.*", name):
        run.fault = steps.not_self_consistent("an nscf calculation")
    elif found := re.match(r"(?:the esolver type.*|#energy solver#) :? ?(dp|lj|nep)", name):
        run.fault = f"that a force field computed (esolver_type {found[1]})"


def _take_result(line: str, lines: Iterator[str], run: _Run, point: _Point) -> None:
    if verdict := _VERDICT.search(line):
        point.begun, point.fault = True, steps.UNCONVERGED if any(verdict.groups()) else None
    elif line.startswith(("final etot is", "#TOTAL ENERGY#")):  # It includes −TS.
        point.begun, point.energy = True, float(line.split()[-2])
    elif line.startswith("!FINAL_ETOT_IS"):
        run.ended = True
        if point.begun and point.energy is None:
            point.energy = float(line.split()[-2])
    elif re.match(r"Finish +Time", line):
        run.ended = True
    elif re.match(r"#? ?TOTAL-FORCE", line):
        rows = steps.rows_of(lines, _ATOM, len(run.names))
        point.forces = _vectors(rows, "the forces") * steps.bracketed_unit("forces", line)
    elif re.match(r"#? ?TOTAL-STRESS", line):  # Compression is positive.
        rows = steps.rows_of((f" {row}" for row in lines), f"({_NUMBER}){{3}}", 3)
        point.stress = -table(rows, 3, 3, "the stress") * steps.bracketed_unit("stress", line)


def _vectors(rows: list[str], what: str) -> np.ndarray:
    return table((" ".join(row.split()[1:4]) for row in rows), len(rows), 3, what)


def _fault_of(settings: dict[str, str], run: _Run) -> str | None:
    if any("empty" in name for name in run.names):
        return steps.GHOSTS
    is_on = settings.get("efield_flag", "0").lower() in ("1", "true", "t")
    return steps.IN_A_FIELD if is_on and float(settings.get("efield_amp", 0)) else None


def _charge(settings: dict[str, str], run: _Run) -> float | None:
    added, electrons = (float(settings.get(name, 0)) for name in ("nelec_delta", "nelec"))
    if run.is_neutral or (settings and not electrons):
        return 0.0 - added
    if not electrons or not run.counts or len(run.counts) != len(run.valences):
        return None
    return steps.net_charge(np.repeat(run.valences, run.counts), electrons + added)
