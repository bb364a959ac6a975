"""Charges and dispersion in the engines, against their plain formulas."""

import numpy as np
import pytest
import torch
from ase import units
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.md.verlet import VelocityVerlet
from ase.stress import full_3x3_to_voigt_6_stress
from numpy.testing import assert_allclose
from support.long_range import plain_charges, plain_energy, with_far_terms
from support.structures import alloy, awkward_cells

import uqpot
from uqpot.potentials.trust.members import departures, member_models

CELLS = awkward_cells()


@pytest.fixture(scope="module")
def far(model):
    return with_far_terms(model)


@pytest.mark.parametrize("name", CELLS)
def test_the_energy_and_charges_are_those_of_the_formulas(model, far, instruction_set, name):
    atoms = CELLS[name]
    found = far.predict(atoms, ["energy", "charges"])
    added = found["energy"] - model.predict(atoms, ["energy"])["energy"]
    assert added == pytest.approx(plain_energy(far, atoms), abs=2e-5)
    assert_allclose(found["charges"], plain_charges(far, atoms)[0], atol=1e-10)


@pytest.mark.parametrize("names", [["charges"], ["dispersion"]])
@pytest.mark.parametrize("periods", range(4))
def test_forces_and_stress_are_derivatives_of_the_energy(model, names, periods):
    atoms = alloy(3)
    atoms.pbc = np.arange(3) < periods
    local = model.predict(atoms)
    atoms.calc = uqpot.Calculator(with_far_terms(model, names), "double")
    assert abs(atoms.get_forces() - local["forces"]).max() > 1e-3
    assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-4), atol=1e-6)
    assert_allclose(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-5), atol=1e-6)
    assert_allclose(atoms.get_stresses().sum(0), atoms.get_stress(), atol=1e-6)


@pytest.mark.parametrize("pbc", [True, False])
def test_born_charges_are_derivatives_of_the_dipole(far, pbc):
    atoms = alloy(4)
    atoms.pbc = pbc

    def dipole(atom, step):
        moved = atoms.copy()
        moved.positions[atom] += step
        return plain_charges(far, moved)[1]

    found = far.predict(atoms, ["born_charges"])["born_charges"]
    for atom in 0, 5:
        slopes = [(dipole(atom, step) - dipole(atom, -step)) / 2e-5 for step in 1e-5 * np.eye(3)]
        assert_allclose(found[atom], np.transpose(slopes), atol=1e-6)
    assert_allclose(found.sum(0), 0, atol=1e-10)


def test_a_stated_total_charge_is_met_and_followed(model, far):
    atoms = alloy(5)
    atoms.pbc, atoms.calc = False, uqpot.Calculator(far)
    assert atoms.get_charges().sum() == pytest.approx(0, abs=1e-10)
    atoms.info["charge"] = -2
    with pytest.warns(
        uqpot.UqpotWarning, match="total charge is -2, and the model was trained on 0"
    ):
        assert atoms.get_charges().sum() == pytest.approx(-2)
    added = atoms.get_potential_energy() - model.predict(atoms)["energy"]
    assert added == pytest.approx(plain_energy(far, atoms))


@pytest.mark.parametrize("method", ["twin", "ensemble", "dropout", "laplace"])
def test_members_and_sigma_include_each_fits_own_terms(learned, method):
    local, atoms = learned(method=method), alloy(6, rattle=0.03)
    far = with_far_terms(local)
    own = np.array([plain_energy(far, atoms, fit) for fit in far.parameters.fit_of_network])
    before, after = (each.predict(atoms) for each in (local, far))
    mean = own @ far.parameters.network_weights
    assert after["energy"] - before["energy"] == pytest.approx(mean, abs=1e-6)
    if len(far.parameters.factors) == 1:
        assert_allclose(after["force_sigma"], before["force_sigma"], 1e-6)
        assert_allclose(after["stress_sigma"], before["stress_sigma"], 1e-6)
        return
    gained = after["member_energies"] - before["member_energies"] - mean
    scale = far.parameters.energy_scale * (len(gained) / len(own)) ** 0.5
    assert_allclose(gained[: len(own)], scale * (own - own.mean()), atol=1e-4)
    members = [each.predict(atoms, ["stress"]) for each in member_models(far)]
    predictor = far.predictor("double")
    predictor.predict(atoms)
    _, forces, (virials,) = predictor.runner.departures()
    stresses = -full_3x3_to_voigt_6_stress(virials) / atoms.get_volume()
    for name, found in ("forces", forces.swapaxes(0, 1)), ("stress", stresses):
        rows = np.array([each[name] for each in members])
        assert_allclose(found[: len(rows)], (rows - rows.mean(0)) / len(rows) ** 0.5, atol=1e-8)
    assert (after["force_sigma"] > before["force_sigma"]).mean() > 0.7


@pytest.mark.parametrize("method", ["twin", "ensemble", "dropout", "laplace"])
def test_the_departures_of_derived_results_add_up_to_the_energys_sigma(learned, method):
    far, atoms = with_far_terms(learned(method=method)), alloy(6)
    found = far.predict(atoms)
    moved = [
        far.from_parameters(each).predict(atoms)["energy"] for each in departures(far.parameters)
    ]
    spread = np.linalg.norm(np.subtract(moved, found["energy"]))
    assert spread == pytest.approx(found["energy_sigma_epistemic"], rel=1e-3)


@pytest.mark.parametrize(("device", "threads"), [("cpu", 2), ("cuda", 1)], ids=["threads", "gpu"])
@pytest.mark.parametrize("method", ["twin", "ensemble"])
def test_a_batch_on_any_device_gives_the_single_results(gpu, learned, method, device, threads):
    far = with_far_terms(learned(method=method))
    frames = [alloy(1, (4, 3, 3)), alloy(2), alloy(3)]
    frames[1].pbc, frames[2].pbc = [True, False, True], False
    batch = far.predictor("double", threads, device=device).predict_many(("", f) for f in frames)
    for atoms, found in zip(frames, batch, strict=True):
        expected = far.predictor("double", 1).predict(atoms)
        assert {"born_charges", "stresses", "stress_sigma", "doubt"} <= expected.keys()
        for name, wanted in expected.items():
            assert_allclose(found.checked()[name], wanted, 1e-7, 1e-8, err_msg=name)


def test_positions_that_lie_on_the_gpu_reach_the_mesh(gpu, far):
    atoms, elsewhere = alloy(7), alloy(7, rattle=0.15)
    positions = torch.tensor(elsewhere.positions).to(gpu)
    found = uqpot.Calculator(far, device=gpu).evaluate(atoms, positions)["forces"]
    assert_allclose(found.cpu(), far.predict(elsewhere)["forces"], atol=1e-8)


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["cpu", "gpu"])
def test_mixed_precision_is_close(gpu, far, instruction_set, device):
    atoms = alloy(8, (3, 2, 2))
    found = far.predictor("mixed", device=device).predict(atoms, ["forces"])
    assert_allclose(found["forces"], far.predict(atoms)["forces"], atol=5e-3)


def test_dynamics_conserves_energy(far):
    atoms = alloy(9, (2, 2, 2))
    atoms.calc, totals = uqpot.Calculator(far, "mixed"), []
    dynamics = VelocityVerlet(atoms, units.fs)
    dynamics.attach(lambda: totals.append(atoms.get_total_energy()))
    dynamics.run(300)
    assert np.ptp(totals) < 2e-3 * atoms.get_kinetic_energy()


def test_a_local_model_names_what_it_lacks(model):
    with pytest.raises(uqpot.InputError, match=r"no born_charges\. Train it with --charges"):
        model.predict(alloy(), ["born_charges"])
