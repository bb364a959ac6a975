import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from uqpot.active.choosing.cutting import cut_cell


def surroundings(atoms, centre, radius):
    distances = atoms.get_distances(centre, range(len(atoms)), mic=True)
    return np.sort(distances[distances < radius])


@pytest.mark.parametrize("centre", [0, 700])
def test_molecules_stay_whole(centre):
    liquid, rng = Atoms(cell=[25.6] * 3, pbc=True), np.random.default_rng(0)
    for place in np.ndindex(8, 8, 8):
        water = molecule("H2O")
        water.positions = Rotation.from_quat(rng.normal(size=4)).apply(water.positions)
        water.translate(3.2 * np.array(place) + rng.normal(0, 0.1, 3))
        liquid += water
    liquid.wrap()
    cell, source = cut_cell(liquid, centre, 4.0)
    assert len(cell) < 400 and set(np.bincount(source // 3)) == {0, 3}
    bonds = np.bincount(neighbor_list("i", cell, 1.1))
    assert np.array_equal(bonds, np.where(cell.numbers == 8, 2, 1))
    assert_allclose(surroundings(cell, 0, 4.0), surroundings(liquid, centre, 4.0))


@pytest.mark.parametrize("formula", ["NaCl", "CuAgAu"])
def test_the_composition_stays(formula):
    rng = np.random.default_rng(1)
    if formula == "NaCl":
        atoms = bulk(formula, "rocksalt", 5.6, cubic=True) * 6
    else:
        atoms = bulk("Cu", a=4.0, cubic=True) * 6
        atoms.symbols = rng.permutation(np.resize(["Cu", "Ag", "Au"], len(atoms)))
    atoms.rotate(25, (1, 2, 3), rotate_cell=True)
    atoms.rattle(0.1, rng=rng)
    atoms.set_initial_charges(atoms.numbers)
    for centre in range(2):
        cell, _ = cut_cell(atoms, centre, 4.5)
        assert np.ptp(np.unique(cell.numbers, return_counts=True)[1]) <= (formula != "NaCl")
        assert np.array_equal(cell.get_initial_charges(), cell.numbers)
        assert_allclose(surroundings(cell, 0, 4.5), surroundings(atoms, centre, 4.5))
