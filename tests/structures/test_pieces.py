import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule, mx2
from ase.geometry.dimensionality import analyze_dimensionality
from numpy.testing import assert_allclose
from support.structures import dry_ice, graphite

from uqpot.structures.checks.pieces import loose_pieces


def molybdenite():
    layer = mx2("MoS2", vacuum=1.48)
    layer.pbc = True
    return layer


def chains():
    return Atoms("C2", [[0, 0, 0], [0, 0, 1.28]], cell=[3.6, 3.6, 2.56], pbc=True)


def heated(atoms, spread):
    """A supercell that is turned, shaken and wrapped."""
    atoms = atoms.repeat(2)
    atoms.rotate(40, [1, 2, 3], rotate_cell=True)
    atoms.rattle(spread, seed=1)
    atoms.wrap()
    return atoms


LOOSE = {
    "graphite": (graphite(), 2, 3.35),
    "one layer of MoS2 in a cell": (molybdenite(), 2, 2.96),
    "chains": (chains(), 1, 3.6),
    "CO2": (dry_ice(), 0, 3.1),
    "Ar": (bulk("Ar"), 0, 3.72),
}


@pytest.mark.parametrize(("atoms", "dimensions", "gap"), LOOSE.values(), ids=LOOSE)
def test_layers_chains_and_molecules_are_found_cold_or_hot(atoms, dimensions, gap):
    cold, hot = loose_pieces(atoms), loose_pieces(heated(atoms, 0.08))
    assert analyze_dimensionality(atoms)[0].dimtype == f"{dimensions}D"
    assert {*cold.dimensions, *hot.dimensions} == {dimensions}
    assert cold.gap == pytest.approx(gap, abs=0.02) and hot.gap == pytest.approx(gap, rel=0.1)
    assert hot.owners.max() + 1 == (cold.owners.max() + 1) * 2 ** (3 - dimensions)


def test_molecules_come_whole_and_layers_with_their_normal():
    ice = heated(dry_ice(), 0.02)
    pieces = loose_pieces(ice)
    for piece in range(32):
        assert np.ptp(pieces.positions[pieces.owners == piece], axis=0).max() < 2.4
    moves = ice.cell.scaled_positions(pieces.positions - ice.positions)
    assert_allclose(moves, moves.round(), atol=1e-9)
    layers = heated(graphite(), 0.05)
    normal = layers.cell[2] / layers.cell.lengths()[2]
    assert_allclose(loose_pieces(layers).across, [np.outer(normal, normal)] * 4, atol=1e-9)


BONDED = {
    "Cs": bulk("Cs"),
    "Si": bulk("Si", cubic=True),
    "CsI": bulk("CsI", "cesiumchloride", 4.7),
    "PbTe": bulk("PbTe", "rocksalt", 6.6, cubic=True),
    "NaCl at the melt's density": bulk("NaCl", "rocksalt", 6.4, cubic=True),
    "a metal slab": fcc111("Cu", (2, 2, 3), vacuum=2.5, periodic=True),
    "graphene": graphite(spacing=8.0),
    "a molecule": molecule("C6H6", vacuum=5, pbc=True),
}


@pytest.mark.parametrize("atoms", BONDED.values(), ids=BONDED)
def test_networks_and_what_lies_in_vacuum_have_none(atoms):
    assert loose_pieces(atoms) is None and loose_pieces(heated(atoms, 0.08)) is None
