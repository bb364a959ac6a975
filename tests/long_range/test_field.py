"""The solver, against plain sums and known lattice constants."""

import numpy as np
import pytest
from ase.build import bulk
from numpy.testing import assert_allclose
from scipy.special import erfc
from support.fields import COULOMB, reference_field

from uqpot import InputError, _native
from uqpot.structures.pairs import pairs_within

SHAPES = {
    "crystal": ([True] * 3, 20),
    "slab": ([True, True, False], 20),
    "slab across x": ([False, True, True], 20),
    "wire": ([False, True, False], 20),
    "molecule": ([False] * 3, 20),
    "cluster": ([False] * 3, 150),
}


def charged(pbc, count, kind="coulomb"):
    """In a skewed and turned cell, far from the origin, and not neutral."""
    rng = np.random.default_rng(count)
    cell = np.array([[9, 0, 0], [2, 7, 0], [1, -2, 11]]) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    sources = rng.normal(size=count) if kind == "coulomb" else rng.uniform(1, 5, count)
    return rng.random((count, 3)) @ cell + 30, cell, pbc, kind, 1.8, sources


@pytest.mark.parametrize("kind", ["coulomb", "dispersion"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_periodicity_gives_the_plain_sums(instruction_set, shape, kind):
    given, solver = charged(*SHAPES[shape], kind), _native.FieldSolver()
    expected = reference_field(*given)
    fine = 2e-3 if shape == "cluster" else 1e-4 if shape == "wire" else 1e-6
    for is_fine, tolerance in (False, 0.01 if kind == "coulomb" else 0.06), (True, fine):
        for found, wanted in zip(solver.solve(*given, is_fine, True), expected, strict=True):
            assert_allclose(found, wanted, atol=tolerance * abs(wanted).max())


def test_with_its_short_range_part_it_gives_madelungs_constant():
    atoms, width = bulk("NaCl", "rocksalt", 5.0), 1.5
    charges = np.array([1.0, -1.0])
    solved = _native.FieldSolver().solve(
        atoms.positions, atoms.cell.array, [True] * 3, "coulomb", width, charges, True
    )
    i, j, d = pairs_within(atoms, 14.0)
    r = np.linalg.norm(d, axis=1)
    near = COULOMB * charges[i] * charges[j] * erfc(r / (width * 2**0.5)) / r
    assert (charges @ solved[0] + near.sum()) / 2 * 2.5 / COULOMB == pytest.approx(-1.7475646, 1e-7)


def test_a_large_cell_repeats_its_unit_on_any_number_of_threads():
    positions, cell, pbc, kind, width, sources = charged([True] * 3, 20)
    shifts = np.array([*np.ndindex(7, 5, 3)]) @ cell
    large = (shifts[:, None] + positions).reshape(-1, 3), cell * [[7], [5], [3]], pbc, kind, width
    expected = reference_field(positions, cell, pbc, kind, width, sources)
    one, three = (
        _native.FieldSolver().solve(*large, np.tile(sources, 105), True, False, threads)
        for threads in (1, 3)
    )
    assert_allclose(one[1], np.tile(expected.forces, (105, 1)), atol=1e-3)
    assert_allclose(one[2], 105 * expected.virial, atol=0.1)
    for serial, threaded in zip(one[:3], three[:3], strict=True):
        assert_allclose(threaded, serial, atol=1e-10)


def test_an_atom_that_has_flown_off_is_summed_or_refused_at_once():
    positions, cell, _, *law = charged([False] * 3, 150)
    positions[0] += 1e9
    found = _native.FieldSolver().solve(positions, cell, [False] * 3, *law)
    assert_allclose(found[1], reference_field(positions, cell, [False] * 3, *law)[1], atol=1e-9)
    with pytest.raises(InputError, match="flown far away"):
        _native.FieldSolver().solve(positions, cell, [True, False, False], *law)
