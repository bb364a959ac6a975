"""Frames to label before there is any model: strained, displaced and, in alloys, swapped."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.walkers.adsorbates import Adsorbed, alone
from uqpot.active.walkers.far_frames import PARTINGS, parted
from uqpot.active.walkers.starts import Start
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.checks.pieces import NONMETALS
from uqpot.structures.labels import Frame

_FAMILIES = "Si Ge Sn", "P As Sb", "S Se Te", "Cl Br I", "Li Na K Rb Cs", "Mg Ca Sr Ba", "Al Ga In"
_STRAIN, _SHEAR = 0.03, 0.02
_STILLEST, _WILDEST = 0.004, 0.055  # of the distance to an atom's nearest neighbour
_LONG_TURN = 3  # One frame in so many has a long cell, where charges need those.
_PARTED_SHAKE = 0.008  # of a bond: little, so that the gap's small energies stand out
_ALIKE = 1.25  # the ratio of covalent radii within which a compound's atoms change places


def first_frames(
    starts: Sequence[Start], count: int, swaps: bool | None, seed: int, max_atoms: int = 500
) -> list[Atoms]:
    """The stillest frames fix the lattice and the elastic constants, and the rest the forces."""
    rng, frames = np.random.default_rng(seed), []
    sizes = np.linspace(_STILLEST**0.5, _WILDEST**0.5, count) ** 2
    for index, size in enumerate(sizes):
        turn, which = divmod(index, len(starts))
        start = starts[which]
        if turn % _LONG_TURN == _LONG_TURN - 1:
            start = start.long(turn // _LONG_TURN, max_atoms)
        atoms = arranged(start, turn, swaps, rng)
        # Steps of the golden ratio spread the volumes evenly over still and wild frames alike.
        strain = np.eye(3) * _STRAIN * (2 * ((0.5 + 0.618034 * index) % 1) - 1)
        shear = rng.uniform(-_SHEAR, _SHEAR, (3, 3))
        if atoms.pbc.any() and not fixed_in(atoms).any():
            atoms.set_cell(atoms.cell @ (np.eye(3) + strain + (shear + shear.T) / 2), True)
        frames.append(shaken(atoms, size, "one of the first frames", rng))
    return frames


def parted_frames(starts: Sequence[Start], most: int, seed: int) -> list[Atoms]:
    """Of the first layered crystal, if there is one, from pressed together to pulled apart."""
    rng = np.random.default_rng(seed)
    for start in starts:
        if parted(start.atoms, 0.0):
            frames = filter(None, (parted(start.atoms, extra) for extra in PARTINGS[:most]))
            return [shaken(each, _PARTED_SHAKE, "layers moved apart", rng) for each in frames]
    return []


def adsorbate_frames(
    adsorbates: Sequence[Atoms], adsorbed: Sequence[Adsorbed], seed: int
) -> list[Atoms]:
    """Each alone, and on its way off one site."""
    rng, firsts = np.random.default_rng(seed), dict[str, Adsorbed]()
    for each in adsorbed:
        firsts.setdefault(str(each.atoms.symbols[-each.size :]), each)
    lifted = (atoms for each in firsts.values() for atoms in each.first_frames())
    frames = [atoms for each in adsorbates for atoms in alone(each)]
    for atoms in frames:
        atoms.info["selection_reason"] = "an adsorbate alone"
    return frames + [shaken(each, _PARTED_SHAKE, "an adsorbate lifted", rng) for each in lifted]


def shaken(atoms: Atoms, size: float, reason: str, rng: np.random.Generator) -> Atoms:
    bonds = neighbour_distances(Frame(atoms, "A structure", None, None, None), [1], 4.0)
    steps = rng.normal(size=(len(atoms), 3)).clip(-2.5, 2.5)
    atoms.positions += size * bonds * ~fixed_in(atoms) * steps
    atoms.info["selection_reason"] = reason
    return atoms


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
