"""Cuts a small periodic cell around one atom of a large structure."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.labelling.electrons import charge_of
from uqpot.errors import InputError
from uqpot.structures.checks.pieces import NONMETALS
from uqpot.structures.formats.findings import with_fixed
from uqpot.structures.labels import settings_of, without_labels

_TRIALS = 600
_SLACK = 5.0  # Å by which a side may grow, to find a seam where the two faces fit
_CONTACT = 0.9  # of the shortest such distance in the original, below which a contact is unphysical
_BOND, _LARGEST_MOLECULE = 1.2, 100  # of the sum of covalent radii, and in atoms
_MOST_TRIMMED = 0.1  # of the atoms, to restore the composition
_ROOM = 4.0  # Å that is searched beyond the largest box, for the rest of its molecules


class _Surroundings(NamedTuple):
    """Every atom and image near the centre, nearest first. A unit is a molecule or a lone atom,
    and units are numbered by their nearest atom."""

    vectors: np.ndarray
    indices: np.ndarray  # of the original's atoms
    kinds: np.ndarray  # elements, counted from 0
    units: np.ndarray


def cut_cell(atoms: Atoms, centre: int, radius: float) -> tuple[Atoms, np.ndarray]:
    """A box that keeps everything within ``radius`` of ``centre``, and its atoms' old indices.

    Of many boxes, it is the one whose faces fit together best: with few atoms removed, at the
    original density and composition. Molecules stay whole. The first atom is ``centre``.
    """
    reach = 3**0.5 * (radius + _SLACK / 2) + _ROOM
    vectors, indices, kinds, units = near = _surroundings(atoms, centre, reach)
    middles = np.column_stack([np.bincount(units, axis) for axis in vectors.T])
    middles = (middles / np.bincount(units)[:, None])[units]
    needed = np.isin(units, units[np.linalg.norm(vectors, axis=1) < radius])
    # What hangs over a face comes in at the opposite one, and must stay outside the radius.
    overhang = min(np.linalg.norm(vectors - middles, axis=1)[needed].max(), _ROOM)
    least = np.maximum(radius + overhang, np.abs(vectors[needed]).max(axis=0))
    limits = _CONTACT * _shortest_contacts(near)
    shares = np.unique(atoms.numbers, return_counts=True)[1] / len(atoms)
    density = len(vectors) / (4 * np.pi / 3 * reach**3)

    rng, best = np.random.default_rng(0), None
    for _ in range(_TRIALS):
        below, above = least + rng.uniform(0, _SLACK / 2, (2, 3))
        # Room for one contact keeps the needed atoms apart across the faces.
        below += np.maximum(2 * least + limits.max() - below - above, 0)
        inside = np.flatnonzero(((middles >= -below) & (middles < above)).all(axis=1))
        kept = inside[_fitting(near, inside, needed, below + above, radius, limits)]
        excess = np.bincount(kinds[kept], minlength=len(shares)) / len(kept) - shares
        misfit = 1 - len(kept) / len(inside) + np.abs(excess).sum() / 2
        misfit += abs(len(kept) / np.prod(below + above) / density - 1)
        if best is None or misfit < best[0]:
            best = misfit, kept, below, above
    assert best is not None
    _, kept, below, above = best
    kept = _trimmed(near, kept, needed, shares)
    cell = Atoms(atoms.numbers[indices[kept]], vectors[kept] + below, cell=below + above, pbc=True)
    cell.info = without_labels(atoms).info
    cell.arrays |= {name: values[indices[kept]] for name, values in settings_of(atoms).items()}
    if atoms.has("masses"):
        cell.set_masses(atoms.get_masses()[indices[kept]])
    if atoms.get_initial_charges().any():  # Those of the kept ions need not add up to the total.
        cell.info["charge"] = charge_of(atoms)
    with suppress(InputError):  # A constraint on several atoms does not survive the cut.
        with_fixed(cell, fixed_in(atoms)[indices[kept]])
    return cell, indices[kept]


def _surroundings(atoms: Atoms, centre: int, reach: float) -> _Surroundings:
    vectors = atoms.positions - atoms.positions[centre]
    cell = atoms.cell.complete().array
    vectors -= np.round(vectors @ np.linalg.inv(cell)) * atoms.pbc @ cell
    repeats = (
        np.ceil(reach * np.linalg.norm(np.linalg.inv(cell), axis=0) - 0.5).astype(int) * atoms.pbc
    )
    found = []
    for shift in np.ndindex(*(2 * repeats + 1)):
        moved = vectors + (shift - repeats) @ cell
        near = np.flatnonzero(np.linalg.norm(moved, axis=1) < reach)
        found.append((moved[near], near))
    vectors, indices = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(np.linalg.norm(vectors, axis=1), kind="stable")
    vectors, indices = vectors[order], indices[order]
    kinds = np.unique(atoms.numbers, return_inverse=True)[1][indices]
    return _Surroundings(vectors, indices, kinds, _units(vectors, atoms.numbers[indices]))


def _units(vectors: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Bonds join non-metals. A network, such as silica's, is no molecule, and may be cut."""
    radii = np.where(np.isin(numbers, NONMETALS), _BOND * covalent_radii[numbers], -np.inf)
    pairs, distances = _pairs(vectors, max(2 * radii.max(), 0))
    bonds = pairs[distances < radii[pairs].sum(axis=1)]
    graph = coo_array((np.ones(len(bonds)), bonds.T.astype(np.int32)), (len(vectors),) * 2)
    groups = connected_components(graph, directed=False)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    leaders = np.where(sizes[groups] > _LARGEST_MOLECULE, np.arange(len(groups)), firsts[groups])
    return np.unique(leaders, return_inverse=True)[1]


def _pairs(vectors: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    pairs = KDTree(vectors).query_pairs(reach, output_type="ndarray")
    return pairs, np.linalg.norm(vectors[pairs[:, 0]] - vectors[pairs[:, 1]], axis=1)


def _shortest_contacts(near: _Surroundings) -> np.ndarray:
    """(kinds, kinds): between atoms of different units, and at most 3 Å."""
    pairs, distances = _pairs(near.vectors, 3.0)
    apart, found = np.not_equal(*near.units[pairs].T), np.full((near.kinds.max() + 1,) * 2, 3.0)
    np.minimum.at(found, tuple(near.kinds[pairs[apart]].T), distances[apart])
    return np.minimum(found, found.T)


def _fitting(
    near: _Surroundings,
    inside: np.ndarray,
    needed: np.ndarray,
    sides: np.ndarray,
    radius: float,
    limits: np.ndarray,
) -> np.ndarray:
    """A mask of ``inside`` that drops, of two units that meet across a face, the further one."""
    vectors, units = near.vectors[inside], near.units[inside]
    pairs = KDTree(vectors % sides % sides, boxsize=sides).query_pairs(
        limits.max(), output_type="ndarray"
    )
    steps = vectors[pairs[:, 0]] - vectors[pairs[:, 1]]
    crossings = np.round(steps / sides)
    distances = np.linalg.norm(steps - sides * crossings, axis=1)
    touching = crossings.any(axis=1) & (distances < limits[*near.kinds[inside][pairs].T])
    intruding = np.linalg.norm(vectors - sides * np.round(vectors / sides), axis=1) < radius
    kept = np.ones(near.units.max() + 1, dtype=bool)
    kept[units[intruding & ~needed[inside]]] = False
    for nearer, further in sorted(np.sort(units[pairs[touching]]).tolist()):
        kept[further] &= not kept[nearer]
    return kept[units]


def _trimmed(
    near: _Surroundings, kept: np.ndarray, needed: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Without the outer units that are in excess. Where a few are not enough, as at an interface,
    the place itself differs from the whole, and is left as it is."""
    counts: dict[int, Counter[int]] = {}
    for unit, kind in zip(near.units[kept].tolist(), near.kinds[kept].tolist(), strict=True):
        counts.setdefault(unit, Counter())[kind] += 1
    outer = sorted(set(near.units[kept[~needed[kept]]].tolist()), reverse=True)
    contents = np.array([[counts[unit][kind] for kind in range(len(shares))] for unit in outer])
    total, dropped = np.bincount(near.kinds[kept], minlength=len(shares)), []

    def excess(totals: np.ndarray) -> np.ndarray:
        return np.abs(totals - totals.sum(axis=-1, keepdims=True) * shares).sum(axis=-1)

    while outer and (left := excess(total - contents)).min() < excess(total) - 1e-9:
        dropped.append(outer.pop(best := int(left.round(9).argmin())))
        total, contents = total - contents[best], np.delete(contents, best, axis=0)
    is_few = total.sum() >= (1 - _MOST_TRIMMED) * len(kept)
    return kept[~np.isin(near.units[kept], dropped)] if is_few else kept
