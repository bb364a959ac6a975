"""Cuts a small periodic cell around one atom of a large structure."""

import numpy as np
from ase import Atoms
from scipy.spatial import KDTree

from uqpot import _native

_TRIALS = 600
_SLACK = 5.0  # Å by which a side may grow, to find a seam where the two faces fit
_CONTACT = 0.9  # of the shortest such distance in the original, below which a contact is unphysical


def cut_cell(atoms: Atoms, centre: int, radius: float) -> tuple[Atoms, np.ndarray]:
    """A box that keeps everything within ``radius`` of ``centre``, and its atoms' old indices.

    Of many boxes, it is the one whose faces fit together best: with few atoms removed, at the
    original density. The first atom is ``centre``.
    """
    reach = 2 * radius + _SLACK + 1
    vectors, indices = _surroundings(atoms, centre, reach)
    density = len(vectors) / (4 * np.pi / 3 * reach**3)
    kinds, kind = np.unique(atoms.numbers[indices], return_inverse=True)
    limits = _CONTACT * _shortest_distances(vectors, kind, len(kinds))
    rng, best = np.random.default_rng(0), None
    for _ in range(_TRIALS):
        # Room for one contact keeps atoms inside the radius apart across the faces.
        below, above = radius + rng.uniform(0, _SLACK / 2, (2, 3))
        below += np.maximum(2 * radius + limits.max() - below - above, 0)
        inside = np.flatnonzero(((vectors >= -below) & (vectors < above)).all(axis=1))
        kept = _without_contacts(vectors[inside], kind[inside], below, above, limits)
        misfit = 1 - kept.mean() + abs(kept.sum() / np.prod(below + above) / density - 1)
        if best is None or misfit < best[0]:
            best = misfit, inside[kept], below, above
    assert best is not None
    _, chosen, below, above = best
    cell = Atoms(
        atoms.numbers[indices[chosen]], vectors[chosen] + below, cell=below + above, pbc=True
    )
    return cell, indices[chosen]


def _surroundings(atoms: Atoms, centre: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Vectors to every atom and image within ``reach``, nearest first, and their atoms."""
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
    return vectors[order], indices[order]


def _shortest_distances(vectors: np.ndarray, kind: np.ndarray, n_kinds: int) -> np.ndarray:
    found = _native.Neighbours(3.0, skin=0.0)
    found.update(vectors, kind, np.zeros((3, 3)), [False] * 3)
    return np.minimum(found.closest(n_kinds), 3.0)


def _without_contacts(
    vectors: np.ndarray, kind: np.ndarray, below: np.ndarray, above: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """A mask that drops, of two atoms that meet across a face, the one further from the centre."""
    sides = below + above
    pairs = KDTree((vectors + below) % sides, boxsize=sides).query_pairs(
        limits.max(), output_type="ndarray"
    )
    steps = vectors[pairs[:, 0]] - vectors[pairs[:, 1]]
    distances = np.linalg.norm(steps - sides * np.round(steps / sides), axis=1)
    kept = np.ones(len(vectors), dtype=bool)
    for nearer, further in sorted(pairs[distances < limits[*kind[pairs].T]].tolist()):
        kept[further] &= not kept[nearer]
    return kept
