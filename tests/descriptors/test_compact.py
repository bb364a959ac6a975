"""Compact and pooled functions. tests/interop holds them against n2p2 itself."""

import numpy as np
import pytest
from ase.build import bulk
from numpy.testing import assert_allclose
from support.descriptors import assert_matches_reference, compact_kinds
from support.structures import alloy

from uqpot.descriptors import ACSF


def light(atoms):
    atoms.numbers = np.where(atoms.numbers == 29, 1, 2)
    return atoms


def test_values_and_derivatives_match_the_formulas(instruction_set):
    assert_matches_reference(compact_kinds(), light(alloy(5, (1, 1, 1), rattle=0.2)))


@pytest.mark.parametrize("rattle", [0, 1e-6])
def test_atoms_in_line_give_the_limit_of_nearby_structures(instruction_set, rattle):
    acsf, atoms = compact_kinds(), light(bulk("Cu", a=3.8, cubic=True))
    atoms.rattle(rattle, seed=1)
    nearby = atoms.copy()
    nearby.rattle(1e-4, seed=2)
    own, other = acsf.jacobian(atoms), acsf.jacobian(nearby)
    assert_allclose(own.values, other.values, atol=1e-4)
    assert_allclose(own.by_position(), other.by_position(), atol=2e-2)


def test_the_stored_form_gives_the_same_set():
    acsf = compact_kinds()
    assert ACSF.from_arrays(acsf.elements, acsf.arrays) == acsf
