"""Finds the layers, chains or molecules that touch one another without a bond between them."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from uqpot.structures.pairs import pairs_within

NONMETALS = Atoms("HHeBCNOFNeSiPSClArGeAsSeBrKrSbTeIXeAtRn").numbers
# In Å beyond two covalent radii. A hydrogen bond is 0.8 beyond, and Bi2Te3's layers 0.9. Bonds to a
# metal are softer: PbTe's are 0.4 beyond even when cold. Solid hydrogen's molecules are 2.6 beyond.
_BOND, _BOND_TO_METAL, _CONTACT = 0.5, 0.8, 3.0
_TOUCHING = 0.25  # of the atoms. Fewer are strays, or guests in a bonded network.
_NIL = 0.1  # Å, which is shorter than any lattice vector


class Pieces(NamedTuple):
    """A piece is a set of atoms that bonds join."""

    owners: np.ndarray  # (atoms,): each atom's piece, counted from 0
    positions: np.ndarray  # (atoms, 3), in Å: moved by lattice vectors, so that pieces are whole
    # (pieces, 3, 3): projects on the directions in which a piece ends, such as a layer's normal
    across: np.ndarray
    gap: float  # Å: the usual distance from an outer atom to the nearest of another piece

    @property
    def dimensions(self) -> np.ndarray:
        """(pieces,): 0 for a molecule, 1 for a chain, 2 for a layer and 3 for a network."""
        return 3 - np.trace(self.across, axis1=1, axis2=2).round().astype(int)


def loose_pieces(atoms: Atoms) -> Pieces | None:
    """The pieces of a layered or molecular crystal, a polymer, a molecular liquid or a rare gas.

    It is None for a metal or a bonded network, and for pieces that vacuum keeps apart.
    """
    is_metal, radii = ~np.isin(atoms.numbers, NONMETALS), covalent_radii[atoms.numbers]
    if is_metal.all():
        return None
    first, second, vectors = pairs_within(atoms, 2 * radii.max() + _CONTACT)
    lengths = np.linalg.norm(vectors, axis=1)
    excess = lengths - radii[first] - radii[second]
    bonds = excess < np.where(is_metal[first] | is_metal[second], _BOND_TO_METAL, _BOND)
    owners, positions = _joined(atoms.positions, first[bonds], second[bonds], vectors[bonds])

    # A pair's lattice vector says which image it reaches. Those of bonds span a piece's periods.
    images = positions[first] + vectors - positions[second]
    spans = np.zeros((owners.max() + 1, 3, 3))
    np.add.at(spans, owners[first[bonds]], images[bonds, :, None] * images[bonds, None])
    sizes, axes = np.linalg.eigh(spans)
    across = (axes * (sizes < _NIL**2)[:, None]) @ axes.transpose(0, 2, 1)

    near = (excess < _CONTACT) & across.any(axis=(1, 2))[owners[first]]
    first, second, images, lengths = first[near], second[near], images[near], lengths[near]
    offsets = np.linalg.norm(np.einsum("pab,pb->pa", across[owners[first]], images), axis=1)
    apart, nearest = (
        (owners[first] != owners[second]) | (offsets > _NIL),
        np.full(len(atoms), np.inf),
    )
    np.minimum.at(nearest, first[apart], lengths[apart])
    if (touching := np.isfinite(nearest)).mean() < _TOUCHING:
        return None
    # The lower quartile leaves out the inner atoms of a thick layer.
    return Pieces(owners, positions, across, float(np.quantile(nearest[touching], 0.25)))


def _joined(
    positions: np.ndarray, first: np.ndarray, second: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each atom's piece, and its place when bonds are followed from that piece's first atom."""
    count = len(positions)
    owners = connected_components(_graph(first, second, count), directed=False)[1]
    # One more node, joined to the first atom of each piece, lets one search cover them all.
    roots = np.unique(owners, return_index=True)[1]
    rooted = _graph(np.r_[first, np.full(len(roots), count)], np.r_[second, roots], count + 1)
    order, parents = breadth_first_order(rooted, count)
    steps, followed = np.zeros((count, 3)), parents[second] == first
    steps[second[followed]] = vectors[followed]
    whole = positions.copy()
    for atom in order[1 + len(roots) :]:
        whole[atom] = whole[parents[atom]] + steps[atom]
    return owners, whole


def _graph(first: np.ndarray, second: np.ndarray, count: int) -> csr_array:
    ends = first.astype(np.int32), second.astype(np.int32)
    return coo_array((np.ones(len(first)), ends), (count, count)).tocsr()
