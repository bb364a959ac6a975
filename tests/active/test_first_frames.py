import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.singlepoint import SinglePointCalculator
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from support.structures import alloy

from uqpot.active.walkers.first_frames import first_frames
from uqpot.active.walkers.starts import Start, bare, starts_from, widened

CRYSTALS = {
    "Si": (bulk("Si"), 16),
    "cubic Si": (bulk("Si", cubic=True), 16),
    "Fe": (bulk("Fe", cubic=True), 32),
    "Mg": (bulk("Mg"), 20),
    "triclinic": (alloy(3), 32),
}


@pytest.mark.parametrize(("crystal", "most"), CRYSTALS.values(), ids=CRYSTALS)
def test_a_cell_is_widened_with_few_atoms_and_stays_the_same_crystal(crystal, most):
    wide = widened(crystal, 7.0)
    assert len(wide) <= most and not len(neighbor_list("d", wide[:1], 6.999))
    repeats = len(wide) // len(crystal)
    expected = np.sort(np.repeat(neighbor_list("d", crystal, 4.2), repeats))
    assert_allclose(np.sort(neighbor_list("d", wide, 4.2)), expected)


def test_vacancies_and_surfaces_come_on_request():
    whole, *rest = starts_from([bulk("NaCl", "rocksalt", 5.6)], 7.0, True, True)
    formulas = [each.atoms.get_chemical_formula() for each in (whole, *rest[:2])]
    assert formulas == ["Cl8Na8", "Cl8Na7", "Cl7Na8"]
    assert [each.keeps_cell for each in rest] == [False] * 2 + [True] * 3
    for slab, *_ in rest[2:]:
        assert 2 * slab.symbols.count("Na") == len(slab)
        assert len(slab) / slab.get_volume() < 0.6 * len(whole.atoms) / whole.atoms.get_volume()


def unlike_neighbours(atoms):
    first, second = neighbor_list("ij", atoms, 3.3)
    return np.mean(atoms.numbers[first] != atoms.numbers[second])


@pytest.mark.parametrize(
    ("formula", "swaps", "swapped"),
    [
        ("CuAu", None, True),
        ("SiGe", None, True),
        ("NaCl", None, False),
        ("SiC", None, False),
        ("NaCl", True, True),
        ("CuAu", False, False),
    ],
)
def test_atoms_change_places_in_alloys_and_not_in_compounds(formula, swaps, swapped):
    frames = first_frames([Start(bulk(formula, "rocksalt", 5.6) * 3)], 6, swaps, 0)
    assert (min(map(unlike_neighbours, frames)) < 0.8) == swapped


def test_the_frames_span_volumes_and_displacements_without_close_contacts():
    crystal = bulk("Si") * 2
    frames = first_frames([Start(crystal)], 12, None, 0)
    volumes = np.array([atoms.get_volume() for atoms in frames]) / crystal.get_volume()
    spreads = [neighbor_list("d", atoms, 3.0).std() for atoms in frames]
    assert volumes.min() < 0.95 < 1.05 < volumes.max() and spreads[0] < 0.04 < 0.12 < spreads[-1]
    assert min(neighbor_list("d", atoms, 3.0).min() for atoms in frames) > 1.7
    for water in first_frames([Start(molecule("H2O"))], 12, None, 0):
        assert 0.7 < water.get_distance(0, 1) < 1.25 and not water.cell.any()


def test_a_calculations_last_moments_start_the_next():
    atoms = Atoms("Fe2", [[0, 0, 0], [0, 0, 2]])
    atoms.calc = SinglePointCalculator(atoms, energy=1, magmoms=[3.0, -3.0])
    assert list(bare(atoms).get_initial_magnetic_moments()) == [3, -3]
