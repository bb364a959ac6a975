"""CASTEP's .md and .geom files, which hold each step in atomic units."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms, units

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.castep import read_castep
from uqpot.structures.formats.findings import Finding, Malformed, Remark, Step, with_labels
from uqpot.structures.formats.kinds import open_text

_Block = dict[str, list[str]]  # the rows under each tag, such as R in "<-- R"
_ELECTRON_MASS = units._me / units._amu


def read_castep_trajectory(path: Path) -> Iterator[Finding]:
    """The charge and the SCF's convergence come from the main output beside it."""
    output = path.with_suffix(".castep")
    logged = list(read_castep(output)) if output.exists() else []
    known = [step.atoms for step in logged if step.atoms is not None]
    charge = known[-1].info.get("total_charge") if known else None
    failed = [step.atoms for step in logged if step.fault and step.atoms is not None]
    if not output.exists():
        yield Remark("CASTEP's main output is not beside it, so the SCF is unchecked.")
    elif any(step.fault == steps.UNCONVERGED and step.atoms is None for step in logged):
        yield Remark(f"{output.name} reports an SCF that did not converge, without its positions.")
    for block in _blocks(path):
        if not block["R"] or len(block["F"]) < len(block["R"]):
            yield Step(None, steps.CUT_SHORT)
            continue
        atoms = with_labels(_structure(block), total_charge=charge)
        if block["S"] and (stress := _stress(block, atoms)) is None:
            yield Remark(
                "Its stress is left out: it includes the atoms' motion, and their velocities and "
                "standard masses do not give its kinetic energy."
            )
        elif block["S"]:
            with_labels(atoms, stress=stress)
        missed = any(_same(atoms, each) for each in failed)
        yield Step(atoms, steps.UNCONVERGED if missed else None, checked=False)


def _blocks(path: Path) -> Iterator[_Block]:
    block: _Block = defaultdict(list)
    with open_text(path) as file:
        for line in file:  # A row without its tag is not whole.
            row, _, tag = (part.strip() for part in line.partition("<--"))
            if tag == "E" and block:
                yield block
                block = defaultdict(list)
            if tag == "E" or (tag and block):
                block[tag].append(row)
    yield block


def _structure(block: _Block) -> Atoms:
    if len(block["h"]) != 3 or len(block["F"]) != len(block["R"]):
        raise Malformed("this step lacks three rows of h, or one row of R and F for each atom")
    symbols = [row.split()[0].partition(":")[0] for row in block["R"]]
    positions, cell = (steps.vectors(block[tag]) * units.Bohr for tag in "Rh")
    return with_labels(
        Atoms(symbols, positions, cell=cell, pbc=True),
        steps.vectors(block["F"]) * units.Hartree / units.Bohr,
        energy=steps.first_decimal(block["E"][0]) * units.Hartree,
    )


def _stress(block: _Block, atoms: Atoms) -> np.ndarray | None:
    """In dynamics, CASTEP adds the kinetic term −Σ m v⊗v / V, which is taken off again."""
    stress = steps.vectors(block["S"]) * units.Hartree / units.Bohr**3
    if not block["V"]:
        return stress
    velocities = steps.vectors(block["V"])
    twice_kinetic = velocities.T * atoms.get_masses() / _ELECTRON_MASS @ velocities
    stated = steps.decimals(block["E"][0])[2:]
    # Tables of standard masses differ by less than this, and an isotope by more.
    if not stated or not np.isclose(np.trace(twice_kinetic) / 2, stated[0], rtol=2e-3, atol=1e-9):
        return None
    return stress + twice_kinetic * units.Hartree / atoms.get_volume()


def _same(atoms: Atoms, other: Atoms) -> bool:
    """The main output rounds fractional coordinates to six decimals."""
    if len(atoms) != len(other) or np.abs(atoms.cell.array - other.cell.array).max() > 1e-5:
        return False
    moves = atoms.get_scaled_positions() - other.get_scaled_positions()
    return bool(np.abs(moves - moves.round()).max() < 2e-6)
