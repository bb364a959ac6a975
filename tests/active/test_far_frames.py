"""The long cells and parted layers that a campaign labels."""

import numpy as np
import pytest
from ase.build import bulk, make_supercell
from numpy.testing import assert_allclose
from support.structures import graphite

from uqpot.active.choosing.picking import _with_longest
from uqpot.active.walkers.far_frames import parted
from uqpot.active.walkers.first_frames import first_frames, parted_frames
from uqpot.active.walkers.starts import starts_from
from uqpot.structures.checks.distances import neighbour_distances
from uqpot.structures.labels import Frame


def longest(atoms):
    return 1 / atoms.cell.reciprocal().lengths().min()


@pytest.mark.parametrize("cubic", [False, True])
def test_a_third_of_an_ionic_crystals_first_frames_are_long_and_no_dearer(cubic):
    starts = starts_from([bulk("MgO", "rocksalt", 4.2, cubic=cubic)], 10, False, False, True)
    frames = first_frames(starts, 12, None, 0)
    long = [atoms for atoms in frames if longest(atoms) > 22]
    assert len(long) == 4 and max(map(len, long)) <= 1.3 * len(starts[0].atoms)
    assert all(longest(each) < 22 for each in first_frames(starts, 12, None, 0, max_atoms=60))


def test_a_sample_never_misses_the_long_cells():
    short = bulk("MgO", "rocksalt", 4.2, cubic=True)
    frames = [short, short, short, short.repeat((1, 1, 5))] * 3
    assert _with_longest({0, 5, 10}, frames) in ({0, 3, 10}, {0, 7, 10})
    assert _with_longest({0, 5, 11}, frames) == {0, 5, 11}


@pytest.mark.parametrize("matrix", [np.diag([2, 2, 1]), [[2, 0, 2], [0, 2, 3], [1, 1, 0]]])
def test_layers_part_by_the_distance_asked_and_stay_whole(matrix):
    atoms = make_supercell(graphite(), matrix)
    atoms.rotate(30, [1, 2, 3], rotate_cell=True)
    found = parted(atoms, 1.5)
    assert found.get_volume() / atoms.get_volume() == pytest.approx((3.35 + 1.5) / 3.35)
    bonds = neighbour_distances(Frame(found, "", None, None, None), [1, 3], 4.0)
    assert_allclose(bonds, 2.46 / 3**0.5)


def test_only_layered_crystals_get_parted_frames():
    for atoms, count in (graphite(), 8), (bulk("Si"), 0), (graphite(spacing=9), 0):
        assert len(parted_frames(starts_from([atoms], 7, False, False), 20, 0)) == count
