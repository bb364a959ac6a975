"""Which properties a structure has, and what users must know of those that it gets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator

from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.properties.crystal import Crystal
from uqpot.properties.geometry.constraints import held_atoms
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.structures.formats.crystals.occupancy import refuse_lost_sites, sublattices

_UNSTABLE = 5e-4  # eV/atom; well above what a relaxation leaves
_FAR = 0.3  # change of volume, or of a sheet's area; functionals differ by a tenth
_NEED_SUPERCELLS = ("vacancies", "interstitials", "antisites", "surfaces", "phonons")
_NO_CRYSTAL = {0: "a molecule or cluster", 1: "a wire or tube"}


class Remark(NamedTuple):
    text: str
    tag: str = ""  # for the note of every result


def checked(structure: Atoms, model: Model) -> tuple[Atoms, list[Remark]]:
    """The structure to compute with, or an error that says why it has no properties."""
    if not (np.isfinite(structure.positions).all() and np.isfinite(structure.cell).all()):
        raise InputError("The structure's positions or cell are not finite.")
    periodic = structure.cell.array[structure.pbc]
    if not len(structure) or len(periodic) < 2 or np.linalg.matrix_rank(periodic) < len(periodic):
        raise InputError(
            "Properties need a crystal or a sheet: atoms in a cell that is periodic in three "
            "directions, or in two."
        )
    refuse_lost_sites(structure)
    parts = sublattices(structure)
    for part in parts:
        for symbol in (each for each in part.shares if each not in model.elements):
            raise InputError(
                f"A site with partial occupancies ({part}) holds {symbol}, an element that the "
                f"model does not know. It knows {', '.join(model.elements)}."
            )
    model.descriptor.element_indices(structure.numbers)
    if kind := _NO_CRYSTAL.get(dimensions(structure, model.cutoff)):
        raise InputError(
            f"Properties need a crystal or a sheet, and this is {kind} with vacuum around it. "
            "Write its quantities as functions for uqpot.propagate. If it should be a crystal, "
            "check that its lengths are in Å."
        )
    held = held_atoms(structure)
    if held and parts:
        raise InputError(
            "This structure has both fixed atoms and partial occupancies. Remove the constraints, "
            "or give an ordered cell."
        )
    if held != 1:
        return structure, []
    structure = structure.copy()
    structure.set_constraint()
    text = "One atom is fixed. In a periodic cell that only sets the origin, and changes no result."
    return structure, [Remark(text)]


def remarks_on(
    crystal: Crystal, given: Atoms, calculator: Calculator, cutoff: float
) -> Iterator[Remark]:
    start, end = Crystal.of(given, cutoff), crystal.relaxed(calculator)
    if dimensions(end, cutoff) != 3 - start.is_sheet:
        raise InputError(
            "The model does not hold this structure together: as it relaxes, vacuum opens between "
            "its parts. Train on frames like it. For a layered crystal, give one layer with vacuum."
        )
    if abs(change := _size(crystal) / _size(start) - 1) > _FAR:
        yield Remark(
            f"The model changes the {'area' if crystal.is_sheet else 'volume'} by {change:+.0%} as "
            "it relaxes, so the results may be those of another structure than the one given."
        )
    if crystal.average is not None:
        yield Remark(
            f"The structure has partial occupancies. A random supercell stands for it: "
            f"{end.symbols.formula:metal}. σ leaves out the scatter between such cells, and any "
            "short-range order.",
            "random supercell",
        )
    if held := held_atoms(given):
        yield Remark(
            f"{held} of {len(given)} atoms are fixed, wholly or in some directions. There they "
            "follow the cell, and do not relax.",
            "with fixed atoms",
        )
    if (fall := crystal.instability(calculator)) > _UNSTABLE:
        yield Remark(
            "By this model the structure is a saddle point, which only its symmetry holds: once "
            f"disturbed, it falls by {1e3 * fall:.3g} meV/atom. The results are for the symmetric "
            "form.",
            "unstable structure",
        )


def left_out(crystal: Crystal) -> Iterator[tuple[tuple[str, ...], str]]:
    """Groups of properties that are not defined for it, with the cause."""
    if crystal.is_sheet:
        cause = "The structure is a sheet or slab, and these would depend on its vacuum."
        yield ("eos", "interstitials", "surfaces"), f"{cause} `elastic` gives its moduli in N/m."
    if crystal.average is not None:
        cause = "With partial occupancies, these differ from one arrangement of atoms to the next."
        yield _NEED_SUPERCELLS, f"{cause} Give an ordered cell."
    if held_atoms(crystal.atoms):
        cause = "The file fixes atoms, whose images in a supercell would all be fixed too."
        yield _NEED_SUPERCELLS, f"{cause} Remove the constraints to compute these."


def _size(crystal: Crystal) -> float:
    """Volume per atom, or a sheet's area."""
    height = crystal.atoms.cell[2, 2] if crystal.is_sheet else 1
    return crystal.atoms.get_volume() / height / len(crystal.atoms)
