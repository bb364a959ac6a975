"""Frames to label before there is any model: strained, displaced and, in alloys, swapped."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.shape import NONMETALS
from uqpot.active.walkers.starts import Start
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.labels import Frame

_FAMILIES = "Si Ge Sn", "P As Sb", "S Se Te", "Cl Br I", "Li Na K Rb Cs", "Mg Ca Sr Ba", "Al Ga In"
_STRAIN, _SHEAR = 0.03, 0.02
_STILLEST, _WILDEST = 0.004, 0.055  # of the distance to an atom's nearest neighbour
_ALIKE = 1.25  # the ratio of covalent radii within which a compound's atoms change places


def first_frames(starts: Sequence[Start], count: int, swaps: bool | None, seed: int) -> list[Atoms]:
    """The stillest frames fix the lattice and the elastic constants, and the rest the forces."""
    rng, frames = np.random.default_rng(seed), []
    sizes = np.linspace(_STILLEST**0.5, _WILDEST**0.5, count) ** 2
    for index, size in enumerate(sizes):
        turn, which = divmod(index, len(starts))
        atoms = arranged(starts[which], turn, swaps, rng)
        fixed = fixed_in(atoms)
        # Steps of the golden ratio spread the volumes evenly over still and wild frames alike.
        strain = np.eye(3) * _STRAIN * (2 * ((0.5 + 0.618034 * index) % 1) - 1)
        shear = rng.uniform(-_SHEAR, _SHEAR, (3, 3))
        if atoms.pbc.any() and not fixed.any():
            atoms.set_cell(atoms.cell @ (np.eye(3) + strain + (shear + shear.T) / 2), True)
        bonds = neighbour_distances(Frame(atoms, "A structure", None, None, None), [1], 4.0)
        atoms.positions += size * bonds * ~fixed * rng.normal(size=(len(atoms), 3)).clip(-2.5, 2.5)
        atoms.info["selection_reason"] = "one of the first frames"
        frames.append(atoms)
    return frames


def arranged(start: Start, turn: int, swaps: bool | None, rng: np.random.Generator) -> Atoms:
    """The start for its ``turn``: swapped in every second one, unless its sites are stated."""
    atoms = start.drawn(rng)
    return swapped(atoms, swaps, rng) if turn % 2 and (swaps or not start.draw) else atoms


def swapped(atoms: Atoms, swaps: bool | None, rng: np.random.Generator) -> Atoms:
    """In a metal any atoms change places. In a compound only those of like elements do."""
    if swaps is False or not atoms.pbc.any():
        return atoms
    atoms, groups = atoms.copy(), [np.arange(len(atoms))]
    if not swaps and np.isin(atoms.numbers, NONMETALS).any():
        groups = [np.flatnonzero(np.isin(list(atoms.symbols), f.split())) for f in _FAMILIES]
        radii = [covalent_radii[atoms.numbers[group]] for group in groups]
        pairs = zip(groups, radii, strict=True)
        groups = [group for group, r in pairs if len(r) and r.max() < _ALIKE * r.min()]
    free = fixed_in(atoms).sum(axis=1) == 0
    for group in (each[free[each]] for each in groups):
        if len(set(atoms.numbers[group])) > 1:  # An atom takes its moment and its charge along.
            atoms.positions[group] = atoms.positions[rng.permutation(group)]
    return atoms
