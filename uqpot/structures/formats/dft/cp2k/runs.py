"""Joins what CP2K keeps apart: positions, forces, cells, and the log of each SCF."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.io.espresso import label_to_symbol
from ase.units import Bohr, Hartree

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.cp2k.cells import Cells, first_cell
from uqpot.structures.formats.dft.cp2k.inputs import Input, input_of, stated
from uqpot.structures.formats.dft.cp2k.log import FORCE_UNIT, Evaluation, Log, read_log
from uqpot.structures.formats.findings import Finding, Malformed, Remark, Step, with_labels
from uqpot.structures.formats.kinds import kind_of, open_text, readable
from uqpot.structures.formats.numerals import table

_NAME = re.compile(r"(?P<project>.*)-(?P<part>pos|frc|vel)-(?P<replica>\d+)(?P<rest>.*)")
_COMMENT = re.compile(r"\s*i = *(\d+),.* E = *(\S+)")


class _Block(NamedTuple):
    step: int
    hartrees: float
    names: list[str]
    vectors: np.ndarray


def read_cp2k_log(path: Path) -> Iterator[Finding]:
    """Only a single point's log holds its positions. Any other stands for its trajectory."""
    log = read_log(path)
    if log.evaluations and not log.is_single_point:
        trajectory = path.with_name(f"{log.project}-pos-1.xyz")
        if not trajectory.exists():
            raise Malformed(
                f"the output of a {log.run_type} run lacks its steps' positions, and "
                f"{trajectory.name} is missing"
            )
        yield from read_cp2k_xyz(trajectory)
        return
    given = input_of(log.project, path.parent)
    cell, charge = first_cell(log, given), _charge([log], given)
    for each in log.evaluations:
        if each.structure is None or not log.cell.any():
            raise Malformed("CP2K printed no coordinates or no cell. Use PRINT_LEVEL MEDIUM")
        atoms = Atoms(each.structure, cell=cell, pbc=log.pbc)
        with_labels(atoms, total_charge=charge)
        with_labels(atoms, each.forces, energy=each.hartrees * Hartree, stress=each.stress)
        lacking = steps.NO_FORCES if each.forces is None and "FORCE" in log.run_type else None
        lacking = steps.GHOSTS if log.has_ghosts else lacking
        yield Step(atoms, lacking if each.converged else steps.UNCONVERGED)
    if log.open_fault:
        yield Step(None, log.open_fault)


def read_cp2k_xyz(path: Path) -> Iterator[Finding]:
    """The whole run, from any one of its xyz files."""
    if not (name := _NAME.fullmatch(path.name)):
        raise Malformed(
            "this is CP2K's xyz, and only its name tells positions from forces. Restore the "
            "names PROJECT-pos-1.xyz, PROJECT-frc-1.xyz and PROJECT-1.cell"
        )
    project, replica, rest = name["project"], name["replica"], name["rest"]
    positions, forces = (path.with_name(f"{project}-{k}-{replica}{rest}") for k in ("pos", "frc"))
    if not positions.exists():
        raise Malformed(f"CP2K keeps this run's positions in {positions.name}, which is missing")
    cell_file = path.with_name(f"{project}-{replica}{rest.replace('.xyz', '.cell')}")
    logs = _logs(path.parent, project)
    given = input_of(project, path.parent)
    cells, charge = Cells(cell_file, given, logs), _charge(logs, given)
    length = _printed_unit(given, "TRAJECTORY", "length") or _length_unit(positions, logs)
    force = _printed_unit(given, "FORCES", "forces") or FORCE_UNIT
    # Restarts and strides upset any count, but the energy is printed with every part of a step.
    logged = {round(each.hartrees, 7): each for log in logs for each in log.evaluations}
    logged |= {energy: each for log in logs for energy, each in log.reported.items()}
    pushes = {b[:2]: b.vectors for b in _blocks(forces) if b} if forces.exists() else {}
    for block in _blocks(positions):
        if block is None:
            yield Step(None, steps.CUT_SHORT)
            continue
        near = (round(block.hartrees + shift, 7) for shift in (0, -1e-10, 1e-10))
        own = next((logged[energy] for energy in near if energy in logged), None)
        is_logged = own is not None
        if own is None:
            yield Remark("CP2K's main output of some steps is not here, so their SCF is unchecked.")
            own = Evaluation(block.hartrees, True, None)
        found = own.forces  # Unlike the xyz file, the main output states their unit.
        if block[:2] in pushes and (found is None or found.shape != block.vectors.shape):
            found = pushes[block[:2]] * force
        if found is None and not pushes:
            yield Remark(f"CP2K keeps the forces in {forces.name}, which is missing or empty.")
        if (cell := cells.at(block.step, own)) is None:
            yield Step(None, "for which no cell was printed")
            continue
        symbols = list(map(label_to_symbol, block.names))
        atoms = Atoms(symbols, block.vectors * length, cell=cell, pbc=cells.pbc)
        with_labels(atoms, total_charge=charge)
        with_labels(atoms, found, energy=own.hartrees * Hartree, stress=own.stress)
        lacking = steps.NO_FORCES if found is None and pushes else None
        lacking = steps.GHOSTS if any(log.has_ghosts for log in logs) else lacking
        yield Step(atoms, lacking if own.converged else steps.UNCONVERGED, checked=is_logged)
    if path.with_name(f"{project}-{replica}.stress").exists() and not any(
        each.stress is not None for each in logged.values()
    ):
        yield Remark("CP2K's .stress file is not used. The main output's stress would be.")


def _charge(logs: list[Log], given: Input) -> float | None:
    """The main output states it only from PRINT_LEVEL MEDIUM on."""
    for log in (log for log in logs if log.charge is not None):
        return log.charge
    typed = stated(given, "DFT/CHARGE") or "0"
    is_whole = given and not any("@INCLUDE" in key for key in given)
    return float(typed) if is_whole and re.fullmatch(r"[-+]?\d+", typed) else None


def _printed_unit(given: Input, section: str, quantity: str) -> float | None:
    name = stated(given, f"MOTION/PRINT/{section}/UNIT")
    return None if name is None else steps.printed_unit(quantity, name.strip("\"'"))


def _length_unit(positions: Path, logs: list[Log]) -> float:
    """Without the input, the first structure of the main output, in Å, still tells Bohr."""
    first = next(_blocks(positions), None)
    for each in (each for log in logs for each in log.evaluations[:2]):
        if first and each.structure and abs(each.hartrees - first.hartrees) < 1e-9:
            # An optimisation's first frame is a step on, which changes its size far less.
            ratio = each.structure.positions.std(0).sum() / (first.vectors.std(0).sum() or np.nan)
            return Bohr if abs(ratio / Bohr - 1) < 0.2 else 1.0
    return 1.0


def _logs(folder: Path, project: str) -> list[Log]:
    files = (path for path in sorted(folder.iterdir()) if readable(path))
    logs = (read_log(path) for path in files if kind_of(path) == "cp2k_log")
    return [log for log in logs if log.project in (project, "") and not log.is_single_point]


def _blocks(path: Path) -> Iterator[_Block | None]:
    """None for one that the file ends within."""
    with open_text(path) as file:
        for first in filter(str.strip, file):
            lines = list(islice(file, int(first) + 1))
            if len(lines) <= int(first) or _is_cut(lines):
                yield None
                return
            if not (comment := _COMMENT.match(lines[0])):
                raise Malformed(f"a frame of {path.name} lacks CP2K's line of 'i = ..., E = ...'")
            names, rows = zip(*(line.split(None, 1) for line in lines[1:]), strict=True)
            vectors = table(rows, len(rows), 3, f"step {comment[1]} of {path.name}")
            yield _Block(int(comment[1]), float(comment[2]), list(names), vectors)


def _is_cut(lines: list[str]) -> bool:
    """CP2K's columns have fixed widths."""
    return not lines[-1].endswith("\n") and len(lines[-1]) < len(lines[1].rstrip())
