"""Members as potentials of their own, in ASE and LAMMPS."""

import pickle

import numpy as np
import pytest
from ase.calculators.fd import calculate_numerical_forces
from numpy.testing import assert_allclose
from support.lammps import BAR, SIGMA, TYPES, dump, dumped, lmp, setup, show, shown
from support.long_range import with_far_terms
from support.structures import alloy

import uqpot
from uqpot.potentials.trust.members import member_models


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["cpu", "gpu"])
@pytest.mark.parametrize("method", ["twin", "ensemble", "dropout", "laplace"])
def test_a_member_gives_its_own_results_and_the_models_sigma(gpu, learned, method, device):
    model, atoms = with_far_terms(learned(method=method)), alloy(3)
    whole, names = model.predict(atoms), ["energy", "forces", "stress", "charges", "born_charges"]
    for k, alone in enumerate(member_models(model)):
        calculator, expected = (
            uqpot.Calculator(model, device=device, member=k),
            alone.predict(atoms),
        )
        for name in names:
            assert_allclose(calculator.get_property(name, atoms), expected[name], 1e-6, 1e-6)
        for name in "force_sigma", "energy_sigma", "novelty":
            assert_allclose(calculator.get_property(name, atoms), whole[name], 1e-6)
        assert_allclose(calculator.get_forces(atoms), expected["forces"], 1e-6, 1e-6)


def test_a_twins_samples_follow_its_two_fits(model):
    atoms = alloy(4)
    found = model.predict(atoms)
    energies = [
        uqpot.Calculator(model, member=k).get_potential_energy(atoms)
        for k in range(model.n_members)
    ]
    assert (model.n_members, energies[0]) == (8, found["energy"])
    departures = np.subtract(energies[2:], np.repeat(energies[:2], 3))
    stated = found["member_energies"][2:8] - found["energy"]
    scale = model.parameters.energy_scale * (len(found["member_energies"]) / 3) ** 0.5
    assert_allclose(scale * departures, stated, 1e-5)
    atoms.calc = pickle.loads(pickle.dumps(uqpot.Calculator(model, member=7)))
    assert atoms.get_potential_energy() == energies[7]
    assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-4), atol=1e-6)


def test_a_member_keeps_the_repulsive_core(model):
    atoms = alloy(5)
    atoms.set_distance(0, 1, 0.9)
    own = model.predict(atoms)["forces"][0]
    for k in range(model.n_members):
        assert_allclose(
            uqpot.Calculator(model, member=k).get_forces(atoms)[0], own, atol=0.02 * abs(own).max()
        )


def test_two_ranks_of_lammps_run_a_member(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    far, atoms = with_far_terms(model), alloy(6, (3, 2, 2))
    far.save("m.uqpot")
    atoms.calc = uqpot.Calculator(far, member=6)
    pair = "pair_style uqpot member 6\npair_coeff * * m.uqpot Cu Au\n"
    script = setup(atoms, TYPES) + pair + SIGMA + "run 0\n"
    lmp(script + dump("fx fy fz c_s") + show("pe", "pxy"), ranks=2)
    assert_allclose(
        dumped(),
        np.c_[atoms.get_forces(), atoms.calc.get_property("force_sigma", atoms)],
        1e-7,
        1e-8,
    )
    assert_allclose(shown(), [atoms.get_potential_energy(), -BAR * atoms.get_stress()[5]], 1e-6)
    refused = lmp(script.replace("member 6", "member 8"), check=False)
    assert "its members are numbered from 0 to 7" in refused.stdout


@pytest.mark.parametrize("member", [-1, 8, 1.0, "1"])
def test_a_member_that_is_not_there_is_named(model, member):
    with pytest.raises(uqpot.InputError, match="its members are 0 to 7"):
        uqpot.Calculator(model, member=member)
