"""Shared and partly empty sites, as ASE records them."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write
from ase.neighborlist import neighbor_list
from ase.spacegroup import crystal

from uqpot import InputError
from uqpot.structures.formats.crystals.occupancy import (
    is_disordered,
    random_supercell,
    refuse_disorder,
)

ORIGIN, EDGE = (0, 0, 0), (0.5, 0, 0)


def average(group, a, *rows):
    symbols, basis, shares = zip(*rows, strict=True)
    options = {"occupancies": list(shares), "onduplicates": "keep"}
    return crystal(
        list(symbols), list(basis), spacegroup=group, cellpar=[a] * 3 + [90] * 3, **options
    )


def alloy(share=0.4):
    return average(227, 5.5, ("Si", ORIGIN, 1 - share), ("Ge", ORIGIN, share))


def wustite():
    return average(225, 4.3, ("Fe", ORIGIN, 0.9), ("O", EDGE, 1))


def built(atoms, size, seed=0):
    return random_supercell(atoms, np.random.default_rng(seed), size)


@pytest.mark.parametrize("name", ["a.cif", "a.extxyz", "a.traj"])
def test_disorder_is_seen_in_what_ase_writes(tmp_path, name):
    write(tmp_path / name, alloy())
    with pytest.raises(InputError, match=r"partial occupancies \(.*Ge 0.4"):
        refuse_disorder(read(tmp_path / name))
    assert built(read(tmp_path / name), 64).symbols.formula.count() == {"Si": 38, "Ge": 26}


def test_sites_that_the_user_has_filled_or_labelled_are_ordered():
    replaced, emptied, labelled, shaken = alloy(), wustite().repeat(2), alloy(), wustite().repeat(2)
    replaced.symbols[:3] = "Ge"
    del emptied[0]
    labelled.calc = SinglePointCalculator(labelled, energy=-1.0)
    shaken.rattle(0.05)
    assert list(map(is_disordered, (replaced, emptied, labelled, shaken))) == [0, 0, 0, 1]
    assert not is_disordered(average(225, 4, ("Al", ORIGIN, 0.9999)))
    other = bulk("Si")
    other.info["occupancy"], other.arrays["occupancy"] = 0.5, np.zeros(2)
    assert not is_disordered(other)


def test_each_sublattice_has_its_own_composition():
    rows = ("Mg", ORIGIN, 0.5), ("Ni", ORIGIN, 0.25), ("O", EDGE, 0.75), ("F", EDGE, 0.25)
    cell = built(average(225, 4.2, *rows), 56)
    assert cell.symbols.formula.count() == {"Mg": 16, "Ni": 8, "O": 24, "F": 8}
    assert np.allclose(cell.cell, 8.4 * np.eye(3)) and not is_disordered(cell)
    anion = np.isin(cell.numbers, (8, 9))
    first, second = neighbor_list("ij", cell, 2.2)
    assert (anion[first] != anion[second]).all()
    assert list(built(alloy(), 64, 1).numbers) != list(built(alloy(), 64, 2).numbers)


@pytest.mark.parametrize(("share", "sites"), [(0.01, 64), (0.0001, 216)])
def test_a_dilute_element_is_kept_in_a_larger_cell(share, sites):
    assert built(alloy(share), 16).symbols.formula.count() == {"Si": sites - 1, "Ge": 1}


@pytest.mark.parametrize("size", [3, 27])
def test_one_of_two_split_sites_is_filled(size):
    atoms = Atoms("CuAg", [ORIGIN, (0.4, 0, 0)], cell=[3, 3, 3], pbc=True)
    atoms.arrays["occupancy"] = np.array([0.5, 0.5])
    cell = built(atoms, size)
    assert len(cell) == round(cell.get_volume() / 27) and len(neighbor_list("d", cell, 2.5)) == 0
    assert abs(cell.symbols.count("Cu") - cell.symbols.count("Ag")) <= 1


def test_molecules_in_several_orientations_are_refused():
    cyanide = average(225, 6.5, ("K", ORIGIN, 1), ("C", (0.41, 0, 0), 1 / 3))
    with pytest.raises(InputError, match="molecules"):
        built(cyanide, 16)
