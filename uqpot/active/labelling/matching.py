"""Sees that a result is of the structure that was asked for, and puts it in that structure's terms.

A code may sort the atoms, wrap them, turn the cell or the molecule, and put a box around it.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress, voigt_6_to_full_3x3_stress
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree

from uqpot.active.labelling.electrons import charge_of
from uqpot.errors import InputError
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.readers import read_frames

# In Å. Some files keep three decimals, and the stillest first frames move atoms by 0.01 Å.
_ROUNDING = 0.003


def result_in(path: Path, asked: Atoms, keys: LabelKeys) -> Frame:
    """The first step in a file that is of the structure ``asked``."""
    faults = []
    for frame in read_frames(path, keys):
        try:
            return as_asked(frame, asked)
        except InputError as error:
            faults.append(error)
    raise InputError(f"{path} is not taken: {faults[0]}")


def as_asked(frame: Frame, asked: Atoms) -> Frame:
    """With the order, the orientation, the cell and the settings of ``asked``."""
    found, other = frame.atoms, "it holds another structure than the one asked for"
    if frame.energy is None or frame.forces is None:
        raise InputError("it does not hold both an energy and forces.")
    if sorted(found.numbers) != sorted(asked.numbers):
        formulas = found.get_chemical_formula(), asked.get_chemical_formula()
        raise InputError("{}: {} and not {}.".format(other, *formulas))
    if "charge" in found.info and charge_of(found) != charge_of(asked):
        raise InputError(f"its total charge is {charge_of(found)}, and not {charge_of(asked)}.")
    if not (rotations := [r for r in _rotations(found, asked) if _has_lattice(found, asked, r)]):
        raise InputError(f"{other}: its cell differs.")
    for rotation in rotations:
        if paired := _paired(found, asked, rotation):
            break
    else:
        raise InputError(f"{other}: its atoms are not within {_ROUNDING} Å of those positions.")
    order, offsets = paired
    atoms, stress = asked.copy(), None
    atoms.positions += offsets  # The forces belong to the positions as the code rounded them.
    if frame.stress is not None and asked.pbc.all():  # Otherwise it is that of the code's own box.
        turned = rotation.T @ voigt_6_to_full_3x3_stress(frame.stress) @ rotation
        stress = full_3x3_to_voigt_6_stress(turned)
    forces = frame.forces[order] @ rotation
    masked = None if frame.masked is None else frame.masked[order]
    return replace(frame, atoms=atoms, forces=forces, stress=stress, masked=masked)


def _rotations(found: Atoms, asked: Atoms) -> Iterator[np.ndarray]:
    """Those that may take ``found`` to ``asked``. They may mirror it, as energies allow."""
    yield np.eye(3)
    if asked.pbc.any():
        axes = asked.pbc if asked.cell.rank < 3 else slice(None)
        yield orthogonal_procrustes(found.cell[axes], asked.cell[axes])[0]
    else:
        by_element = (a.positions[np.argsort(a.numbers, kind="stable")] for a in (found, asked))
        yield orthogonal_procrustes(*(each - each.mean(axis=0) for each in by_element))[0]


def _has_lattice(found: Atoms, asked: Atoms, rotation: np.ndarray) -> bool:
    """Whether it repeats as ``asked`` does, in whichever basis."""
    if not asked.pbc.any():
        return True
    if found.pbc.sum() < asked.pbc.sum() or found.cell.rank < asked.pbc.sum():
        return False
    cell, wanted = found.cell.complete() @ rotation, asked.cell[asked.pbc]
    steps = np.round(wanted @ np.linalg.inv(cell)) * found.pbc
    whole_cells = np.sqrt(abs(np.linalg.det(steps @ steps.T)))
    return bool(np.abs(steps @ cell - wanted).max() < _ROUNDING and whole_cells < 1.5)


def _paired(
    found: Atoms, asked: Atoms, rotation: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """For each atom of ``asked``, its index in ``found`` and how far it lies from there."""
    cell, positions = found.cell.complete() @ rotation, found.positions @ rotation
    inverse, periodic = np.linalg.inv(cell), found.pbc & found.cell.any(axis=1)

    def points(places: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Fractional, and with the element as a fourth coordinate."""
        scaled = places @ inverse
        return np.c_[np.where(periodic, scaled % 1 % 1, scaled), numbers]

    tree = KDTree(points(positions, found.numbers), boxsize=[*periodic.astype(float), 0])
    anchor = np.bincount(asked.numbers)[asked.numbers].argmin()
    for partner in positions[found.numbers == asked.numbers[anchor]]:
        moved = asked.positions + partner - asked.positions[anchor]
        order = tree.query(points(moved, asked.numbers))[1]
        offsets = positions[order] - moved
        offsets -= np.round(offsets @ inverse) * periodic @ cell
        offsets -= offsets.mean(axis=0)
        is_pairing = len(set(order)) == len(order) and all(found.numbers[order] == asked.numbers)
        if is_pairing and np.abs(offsets).max() < _ROUNDING:
            return order, offsets
    return None
