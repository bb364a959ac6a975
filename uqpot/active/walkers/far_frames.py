"""Cells that show what lies beyond the cutoff: long ones for charges, and parted layers for
dispersion. In a small cell a local network stands in for both, and nothing fixes their size."""

import numpy as np
from ase import Atoms
from ase.geometry import minkowski_reduce

from uqpot.active.labelling.electrons import charge_of
from uqpot.active.shape import bonded_axes
from uqpot.properties.geometry.cells import symmetry_of
from uqpot.structures.checks.pieces import loose_pieces
from uqpot.structures.labels import settings_of

_LONG, _THIN = 24.0, 5.5  # Å: over four cutoffs, and about one
# Å added to each gap. The first few fix the stiffness across the layers, and the last the binding.
PARTINGS = (8.0, -0.3, 0.35, 1.6, -0.12, 0.15, 0.8, 3.0)


def elongated(unit: Atoms, turn: int, max_atoms: int) -> Atoms | None:
    """A long, thin supercell of a crystal or a liquid, along each of its axes in ``turn``."""
    is_plain = not (charge_of(unit) or unit.info.get("multiplicity", 1) > 1 or unit.constraints)
    if not (is_plain and bonded_axes(unit).all()):
        return None
    reduced = _primitive(unit)
    reduced.cell = minkowski_reduce(reduced.cell)[0]
    reduced.wrap()
    thin = np.ceil(_THIN / reduced.cell.lengths())
    along = np.maximum(np.round(_LONG * reduced.cell.reciprocal().lengths()), thin)
    choices = np.where(np.eye(3), along, thin).astype(int)
    sizes = choices.prod(axis=1) * len(reduced)
    cheap = choices[(sizes <= 1.5 * sizes.min()) & (sizes <= max_atoms)]
    return reduced.repeat(cheap[turn % len(cheap)]) if len(cheap) else None


def _primitive(atoms: Atoms) -> Atoms:
    """Or a copy, if that would lose what the atoms state."""
    if settings_of(atoms) or atoms.has("masses"):
        return atoms.copy()
    found = symmetry_of(atoms)
    kept = np.unique(found.mapping_to_primitive, return_index=True)[1]
    primitive = atoms[kept]
    primitive.cell = found.primitive_lattice
    return primitive


def parted(atoms: Atoms, extra: float) -> Atoms | None:
    """A layered crystal with its layers kept whole, and ``extra`` Å more between each two."""
    pieces = loose_pieces(atoms) if atoms.pbc.all() and not atoms.constraints else None
    if pieces is None or (pieces.dimensions != 2).any():
        return None
    across, owners = pieces.across[0], pieces.owners
    # The stack repeats after the greatest common divisor of the vectors' heights.
    heights = np.linalg.norm(atoms.cell.array @ across, axis=1)
    tried = heights.max() / np.arange(1, 1 + heights.max() // (pieces.gap / 2))
    period = tried[abs((heights / tried[:, None] + 0.5) % 1 - 0.5).max(axis=1).round(2).argmin()]
    strain = across * extra * len(pieces.across) / period
    sums = [np.bincount(owners, axis) for axis in pieces.positions.T]
    middles = np.column_stack(sums) / np.bincount(owners)[:, None]
    found = atoms.copy()
    found.cell = atoms.cell.array @ (np.eye(3) + strain)
    found.positions = pieces.positions + middles[owners] @ strain
    found.wrap()
    return found
