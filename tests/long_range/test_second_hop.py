"""The second hop in every engine, against its plain formulas and finite differences."""

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.fd import calculate_numerical_stress
from numpy.testing import assert_allclose
from support.lammps import PAIR, TYPES, dump, dumped, lmp, setup, show, shown
from support.second_hop import plain_hop, with_second_hop
from support.structures import alloy

import uqpot


@pytest.fixture(scope="module")
def hopping(model):
    return with_second_hop(model)


def results(model, atoms, precision="double", **options):
    calculator = uqpot.Calculator(model, precision, **options)
    return {name: calculator.get_property(name, atoms) for name in model.results}


@pytest.mark.parametrize("pbc", [True, False, [True, False, True]])
def test_the_energies_are_those_of_the_formulas(model, hopping, instruction_set, pbc):
    atoms = alloy(1, (2, 1, 3))
    atoms.pbc = pbc
    for member in (0, 1):
        with_it, without = (results(m, atoms, member=member)["energies"] for m in (hopping, model))
        expected = plain_hop(hopping, atoms, member)
        assert expected.std() > 0.01
        assert_allclose(with_it - without, expected, 0, 1e-11)


def test_forces_and_stress_are_the_energys_derivatives(hopping):
    atoms = alloy(2, (1, 1, 2))
    atoms.calc = uqpot.Calculator(hopping, "double")
    assert_allclose(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-6), 0, 1e-8)
    direction = np.random.default_rng(0).normal(size=(len(atoms), 3))
    slope = -np.vdot(atoms.get_forces(), direction)
    atoms.positions += 1e-6 * direction
    ahead = atoms.get_potential_energy()
    atoms.positions -= 2e-6 * direction
    assert slope == pytest.approx((ahead - atoms.get_potential_energy()) / 2e-6, abs=1e-7)


def test_an_atom_hears_of_one_beyond_its_cutoff(model, hopping):
    def first_energy(of, gap):
        return of.predict(Atoms("Cu3", [[0, 0, 0], [2.6, 0, 0], [2.6 + gap, 0, 0]]))["energies"][0]

    assert first_energy(model, 2.3) == first_energy(model, 2.8)
    assert abs(first_energy(hopping, 2.3) - first_energy(hopping, 2.8)) > 1e-5


def test_sigma_holds_the_difference_of_the_twins_hops(model, hopping):
    atoms = alloy(3)
    forces = [results(hopping, atoms, member=k)["forces"] for k in (0, 1)]
    assert np.abs(forces[0] - forces[1]).mean() > 5 * model.predict(atoms)["force_sigma"].mean()
    assert (
        hopping.predict(atoms)["force_sigma"].min() > 3 * model.predict(atoms)["force_sigma"].max()
    )


@pytest.mark.parametrize("method", ["twin", "ensemble"])
def test_threads_precisions_and_a_gpu_agree(gpu, learned, method):
    hopping, atoms = with_second_hop(learned(method=method)), alloy(4, (4, 3, 3))
    expected = results(hopping, atoms, threads=1)
    cases = [({"threads": 2}, 1e-10), ({"device": gpu}, 1e-9), ({"precision": "mixed"}, 1e-3)]
    for options, tolerance in [*cases, ({"precision": "mixed", "device": gpu}, 1e-3)]:
        for name, values in results(hopping, atoms, **options).items():
            assert_allclose(values, expected[name], tolerance, tolerance, err_msg=name)


def test_a_structure_of_one_element_takes_that_elements_weights(model, hopping):
    atoms = alloy(5)
    atoms.symbols[:] = model.elements[1]
    found = hopping.predict(atoms)["energies"] - model.predict(atoms)["energies"]
    assert_allclose(found, plain_hop(hopping, atoms), 0, 1e-11)


@pytest.mark.parametrize(("ranks", "device"), [(1, "cpu"), (2, "cpu"), (2, "cuda")])
def test_lammps_gives_what_ase_does_with_an_empty_rank(
    gpu, hopping, tmp_path, monkeypatch, ranks, device
):
    """test_in_lammps.py has the other recipes, with a second hop beside the other terms."""
    monkeypatch.chdir(tmp_path)
    hopping.save("m.uqpot")
    atoms = alloy(6, (2, 2, 2), strain=0)
    atoms.cell[0] *= 8
    atoms.positions[:, 0] += 8
    pair = PAIR.replace("double", f"double device {device}")
    watch = "compute s all uqpot/atom force_sigma\nrun 0\n"
    lmp(setup(atoms, TYPES) + pair + watch + dump("fx fy fz c_s") + show("pe"), ranks)
    expected = hopping.predict(atoms)
    assert_allclose(
        dumped(), np.column_stack([expected["forces"], expected["force_sigma"]]), 0, 1e-8
    )
    assert shown()[0] == pytest.approx(expected["energy"], abs=1e-8)
