"""The contract that every uncertainty method keeps."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from support import doubt, reference
from support.lammps import dump, dumped, lmp, setup, show, shown
from support.structures import alloy, alloy_frames

import uqpot
from uqpot.potentials.trust.members import member_models
from uqpot.uq.methods import METHODS
from uqpot.uq.networks.network import Network

RECIPES = {name: {"method": name} for name in METHODS} | {
    "diagonal laplace": {"posterior": "laplace-diagonal", "head": "noise"},
    "ensemble of mixtures": {"posterior": "ensemble", "head": "mixture", "members": 2},
    "best member predicts": {"method": "ensemble", "prediction": "best"},
    "three force variances": {"method": "mve", "isotropic": False},
}


@pytest.fixture(params=list(product(["trained", "learned"], RECIPES)), ids=" ".join)
def model(request):
    kind, recipe = request.param
    return request.getfixturevalue(kind)(**RECIPES[recipe])


def averaged(atoms, values, cutoff):
    """A sixth of each atom's own value, and five sixths of its neighbours' weighted mean."""
    centres, others, distances = neighbor_list("ijd", atoms, cutoff)
    weights = (1 - (distances / cutoff) ** 2) ** 2
    totals = np.bincount(centres, weights * values[others]) + 1e-3 * values
    return values / 6 + 5 / 6 * totals / (np.bincount(centres, weights) + 1e-3)


def torch_prediction(model, atoms):
    """The trainable networks on the stored weights, with autograd for every force."""
    parameters, acsf = model.parameters, model.descriptor
    positions = torch.tensor(atoms.positions, requires_grad=True)
    cell, counts = torch.tensor(atoms.cell.array), parameters.networks_per_fit
    fits = [acsf.of_fit(k) for k, count in enumerate(counts) for _ in range(count)] or [acsf]
    described = [fit.torch(atoms.numbers, positions, cell, atoms.pbc) for fit in fits]
    values = described[0]
    indices = acsf.element_indices(atoms.numbers)

    def run(member):
        rows = []
        for row, index in zip(described[member % len(fits)], indices, strict=True):
            element = parameters.elements[index]
            network = Network.thaw(element.networks[member], torch.float64)
            network.layout = parameters.readout
            rows.append(network((row - torch.tensor(element.shift))[None]))
        return type(rows[0])(*map(torch.cat, zip(*rows, strict=True)))

    def forces(energies):
        return -torch.autograd.grad(energies.sum(), positions, retain_graph=True)[0].numpy()

    outputs = [run(member) for member in range(len(parameters.network_weights))]
    energies = np.array([out.mean.sum().item() for out in outputs])
    member_forces = np.array([forces(out.mean) for out in outputs])
    energy_variance, force_variance = energies.var(), member_forces.var(axis=0)
    elements = [parameters.elements[index] for index in indices]
    pairs = zip(elements, values.detach().numpy(), strict=True)
    novelty = np.array([np.linalg.norm(e.novelty @ [*(row - e.shift), 1]) for e, row in pairs])
    assert novelty.min() < 1 < novelty.max()
    widened = np.maximum(novelty, 1)[:, None] if model.method.endswith("laplace") else 1
    if parameters.twin:
        squares = np.mean((member_forces[0] - member_forces[1]) ** 2, axis=1)
        force_variance[:] = averaged(atoms, squares, model.cutoff)[:, None]
    for out in outputs:
        energy_variance += out.offsets.sum(0).square().sum().item()
        if not parameters.twin:
            force_variance += sum((widened * forces(offset)) ** 2 for offset in out.offsets.T)
        if parameters.readout.variances:
            weights, variances = (
                out.log_weights.exp().detach().numpy(),
                out.variances.detach().numpy(),
            )
            spread = (out.components - out.mean[:, None]).detach().numpy() ** 2
            each = variances[..., 0] * parameters.variance_units[0] + spread
            energy_variance += (weights * each).sum() / len(outputs)
            parts = np.stack([forces(component) for component in out.components.T], axis=1)
            centred = parts - np.einsum("ic,ica->ia", weights, parts)[:, None]
            each = variances[..., 1:] * parameters.variance_units[1] + centred**2
            force_variance += np.einsum("ic,ica->ia", weights, each) / len(outputs)
    scales = np.array([element.force_scale for element in elements])
    references = sum(element.reference_energy for element in elements)
    return {
        "energy": references + energies @ parameters.network_weights,
        "forces": np.tensordot(parameters.network_weights, member_forces, 1),
        "energy_sigma": np.sqrt(energy_variance) * parameters.energy_scale,
        "novelty": novelty,
        "force_sigma_xyz": np.sqrt(force_variance) * scales[:, None],
    }


def test_sigma_bends_and_rises_as_in_the_plain_formulas(model):
    atoms = alloy(200)
    assert_allclose(model.predict(atoms)["force_sigma"], doubt.force_sigma(model, atoms), 1e-8)


def test_engine_agrees_with_torch(model, instruction_set):
    """Before σ bends and rises."""
    model, atoms = doubt.with_trust(model, {}), alloy(200)
    double, mixed = model.predict(atoms), uqpot.Calculator(model, "mixed")
    assert mixed._predictor.engine.instruction_set == instruction_set
    for name, expected in torch_prediction(model, atoms).items():
        assert_allclose(double[name], expected, rtol=1e-8, atol=1e-10, err_msg=name)
        assert_allclose(mixed.get_property(name, atoms), expected, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("mixed", 1e-3)])
def test_the_gpu_gives_every_result_of_the_cpu(model, gpu, precision, tolerance):
    atoms, calculator = alloy(207, (3, 2, 2)), uqpot.Calculator(model, precision, device="cuda")
    assert "cuda" in calculator._predictor.engine.instruction_set
    for name, expected in model.predict(atoms).items():
        found = calculator.get_property(name, atoms)
        assert_allclose(found, expected, tolerance, tolerance / 10, err_msg=name)


def test_forces_and_stress_are_derivatives_of_the_energy(model):
    def energy(atoms):
        return model.predict(atoms, ["energy"])["energy"]

    atoms = alloy(201)
    out = model.predict(atoms)
    assert_allclose(out["forces"], reference.finite_difference_forces(atoms, energy), atol=1e-7)
    assert_allclose(out["stress"], reference.finite_difference_stress(atoms, energy), atol=1e-8)
    assert_allclose(out["stresses"].sum(axis=0), out["stress"], atol=1e-12)
    assert out["energies"].sum() == pytest.approx(out["energy"])


def test_rotation_translation_and_permutation_change_nothing(model):
    atoms = alloy(202)
    order, turn = (
        np.random.default_rng(0).permutation(8),
        Rotation.random(random_state=0).as_matrix(),
    )
    moved = atoms[order]
    moved.set_cell(atoms.cell.array @ turn)
    moved.positions = moved.positions @ turn + [3.0, -11.0, 0.4]
    before, after = model.predict(atoms), model.predict(moved)
    assert_allclose(after["forces"], before["forces"][order] @ turn, atol=1e-10)
    for name in ("energy", "energy_sigma", "force_sigma", "novelty"):
        expected = before[name][order] if np.ndim(before[name]) else before[name]
        assert_allclose(after[name], expected, atol=1e-10, err_msg=name)


def test_a_small_cell_equals_its_repeat(model):
    atoms = alloy(203, (1, 1, 1))
    small, large = model.predict(atoms), model.predict(atoms.repeat(3))
    assert large["energy"] == pytest.approx(27 * small["energy"], abs=1e-9)
    for name in ("forces", "stress", "force_sigma", "novelty"):
        assert_allclose(large[name][: len(small[name])], small[name], atol=1e-10, err_msg=name)
    for part, growth in (("epistemic", 27), ("aleatoric", 27**0.5)):
        if (name := f"energy_sigma_{part}") in small:
            assert large[name] == pytest.approx(growth * small[name])


def test_parts_add_up_or_say_which_methods_have_them(model):
    atoms = alloy(204)
    out = model.predict(atoms)
    for stem in ("force_sigma", "energy_sigma"):
        parts = [out.get(f"{stem}_{part}", 0.0) for part in ("epistemic", "aleatoric")]
        assert_allclose(np.hypot(*parts), out[stem])
    assert_allclose(np.linalg.norm(out["force_sigma_xyz"], axis=1), out["force_sigma"])
    for part, example in (("epistemic", "ensemble"), ("aleatoric", "mve")):
        if model.method in METHODS:
            assert (f"force_sigma_{part}" in out) == METHODS[model.method].has(part)
        if f"force_sigma_{part}" not in out:
            with pytest.raises(uqpot.InputError, match=f"These methods have one: .*{example}"):
                uqpot.Calculator(model).get_property(f"force_sigma_{part}", atoms)


def test_members_give_the_epistemic_sigma(model):
    atoms, scale = alloy(205), model.parameters.energy_scale
    out = model.predict(atoms)
    energies = np.array([member.predict(atoms)["energy"] for member in member_models(model)])
    assert bool(len(energies)) == ("member_energies" in out)
    if len(energies):
        whole_networks = len(model.parameters.network_weights) > 1
        centre = energies.mean() if whole_networks else out["energy"]
        departures = out["member_energies"] - out["energy"]
        scale *= (len(departures) / len(energies)) ** 0.5  # A twin has last-layer members too.
        assert_allclose(departures[: len(energies)], (energies - centre) * scale, atol=1e-8)
        assert np.sqrt(np.mean(departures**2)) == pytest.approx(out["energy_sigma_epistemic"])


def test_stress_sigma_is_the_spread_of_the_members_stresses(model):
    atoms, parameters = alloy(208), model.parameters
    assert ("stress_sigma" in model.results) == ("member_energies" in model.results)
    if "stress_sigma" not in model.results:
        return

    def departure(index, strained):
        out = model.predict(strained, ["member_energies"])
        return (out["member_energies"][index] - out["energy"]) / parameters.energy_scale

    count = len(model.predict(atoms)["member_energies"])
    stresses = [
        reference.finite_difference_stress(atoms, partial(departure, k)) for k in range(count)
    ]
    expected = np.sqrt(np.mean(np.square(stresses), axis=0)) * parameters.stress_scale
    assert_allclose(model.predict(atoms, ["stress_sigma"])["stress_sigma"], expected, 1e-4, 1e-8)


def test_it_learns_and_its_sigma_covers_new_frames(model):
    frames = alloy_frames(40, 300)
    found = uqpot.evaluate(model, frames)["all"]
    forces = found["forces"]
    if "stress_sigma" in model.results:
        assert found["stress"]["coverage"] > 0.85
    if model.method in ("twin", "laplace"):
        assert found["stress"]["rms_sigma"] < 3 * found["stress"]["rmse"]
    assert forces["rmse"] < 0.1 * np.std([frame.get_forces() for frame in frames])
    assert 0.88 < forces["coverage"] < 0.99


def test_a_dimer_crosses_the_cutoff_smoothly(model):
    def dimer(distance):
        return model.predict(Atoms("CuAu", [[0, 0, 0], [0, 0, distance]]))

    inside, outside = dimer(model.cutoff - 1e-5), dimer(model.cutoff + 1e-5)
    lone = sum(model.predict(Atoms(symbol))["energy"] for symbol in ("Cu", "Au"))
    assert inside["energy"] == pytest.approx(lone, abs=1e-7)
    assert outside["energy"] == pytest.approx(lone, abs=1e-12)
    assert np.isfinite(outside["force_sigma"]).all()
    assert outside["novelty"].min() > 3


def test_lammps_agrees_on_two_ranks(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")
    atoms = alloy(206, (3, 2, 2))
    out = model.predict(atoms)
    parts = [name for name in ("", "_epistemic", "_aleatoric") if f"force_sigma{name}" in out]
    per_atom = [f"force_sigma{part}" for part in parts] + ["force_sigma_xyz", "novelty"]
    energies = "".join(f"compute e{part} all uqpot/energy energy_sigma{part}\n" for part in parts)
    lmp(
        setup(atoms, ["Au", "Cu"])
        + "pair_style uqpot precision double\npair_coeff * * m.uqpot Au Cu\n"
        + f"compute s all uqpot/atom {' '.join(per_atom)}\n{energies}run 0\n"
        + dump("fx fy fz c_s[*]")
        + show("pe", *(f"c_e{part}" for part in parts)),
        ranks=2,
    )
    assert_allclose(dumped(), np.column_stack([out[k] for k in ["forces", *per_atom]]), atol=1e-9)
    assert_allclose(shown(), [out["energy"], *(out[f"energy_sigma{p}"] for p in parts)], atol=1e-9)
