import dataclasses
from itertools import combinations

import numpy as np
import pytest
import torch
from ase.build import bulk
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames, labelled
from support.training import (
    TRAIN,
    VALID,
    alloys_of,
    training_set,
)

import uqpot
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit import readouts
from uqpot.potentials.fit.least_squares import MeanFit, Weights
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.kinds.fixed import network_fit as fixed_fitting
from uqpot.potentials.kinds.fixed.network_fit import FixedFitter
from uqpot.structures.readers import read_frames
from uqpot.uq.networks.network import Network


@pytest.mark.parametrize(
    ("hidden", "activation", "skip"),
    [
        ([3], "softplus", True),
        ([3, 2, 2], "tanh", False),
        ([2, 3], "gelu", True),
        ([], "swish", True),
    ],
)
@pytest.mark.parametrize("huber", [None, 0.2])
def test_gauss_newton_rows_equal_autograd(hidden, activation, skip, huber):
    data, _ = training_set()
    batch = dataclasses.replace(data.featuriser, dtype=torch.float64).batch(data.frames[:2])
    generator = torch.Generator().manual_seed(0)
    sizes = data.featuriser.descriptor.sizes
    networks = [Network.random([size, *hidden], activation, skip, generator) for size in sizes]
    problem = MeanFit(
        TrainablePotential(networks, 0.3).double(), [batch], Weights(3, 2, 0.5, huber)
    )
    ((_, jacobian),), (residuals,) = problem.linearised(), problem.residuals()
    assert len(residuals) == 2 * (1 + 24 + 6)
    for row, residual in zip(jacobian, residuals, strict=True):
        expected = torch.autograd.grad(residual, problem.parameters, retain_graph=True)
        assert_allclose(row, torch.cat([part.flatten() for part in expected]), atol=1e-11)


@pytest.mark.parametrize("n_frames", [1, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_laplace_members_carry_the_training_error_even_with_fewer_labels_than_weights(
    n_frames, seed
):
    data, settings = training_set(TRAIN[:n_frames])
    generator = torch.Generator().manual_seed(seed)
    sizes = data.featuriser.descriptor.sizes
    networks = [Network.random([size, 4], "softplus", True, generator) for size in sizes]
    potential = TrainablePotential(networks, 0.3)
    rows = list(
        MeanFit(potential, data.batches, Weights.given(settings)).linearised(readout_only=True)
    )
    equations = readouts.last_layer(potential, data.batches, settings)
    offsets = torch.cat(readouts._laplace_rows(potential, equations, settings, generator), 1)
    carried = sum((jacobian.double() @ offsets.T).square().sum() for _, jacobian in rows)
    error = sum(residuals.double().square().sum() for residuals, _ in rows)
    assert float(carried / error) == pytest.approx(0.95, rel=1e-6)


def test_the_trained_torch_model_and_the_engine_agree():
    data, settings = training_set()
    fitter = FixedFitter(data, TrainingRun(False))
    model = uqpot.Model.from_parameters(fitter.fit(settings))
    frame = read_frames(VALID[0])[0]
    batch = data.featuriser.batch([frame])
    with torch.no_grad():
        trained = fitter._mean_fits[0].potential(batch)
    out = model.predict(frame.atoms)
    assert trained.energies.item() - batch.energy.values.item() == pytest.approx(
        out["energy"] - frame.energy, abs=1e-5
    )
    assert_allclose(trained.forces[..., 0], out["forces"], atol=1e-5)
    assert_allclose(trained.stress[0, :, 0], out["stress"], atol=1e-6)


@pytest.mark.parametrize("method", ["laplace", "bnn"])
def test_a_seed_gives_one_file_whatever_the_memory_budget(train_fixed, method):
    state = torch.get_rng_state()
    options = [{}, {}, {"seed": 1}, {"memory_gb": 0}]
    common = {"valid": VALID, "descriptor": "fast", "method": method, "epochs": 2}
    models = [train_fixed(TRAIN, **common, **each) for each in options]
    assert models[0].content == models[1].content
    sigmas = [model.predict(VALID[0])["force_sigma"] for model in models]
    assert_allclose(sigmas[0], sigmas[3], rtol=1e-2)
    assert not np.allclose(sigmas[0], sigmas[2], rtol=1e-2)
    assert torch.equal(state, torch.get_rng_state())


def test_stress_labels_are_learned(train_fixed):
    def error(weight):
        model = train_fixed(TRAIN[:6], valid=VALID, stress_weight=weight, iterations=8)
        return uqpot.evaluate(model, TRAIN[:6])["all"]["stress"]["rmse"]

    assert error(5) < error(0) / 2


def test_a_weighted_group_is_fitted_more_closely(train_fixed):
    def error(**options):
        model = train_fixed(TRAIN, valid=VALID, hidden=[], descriptor="fast", **options)
        return uqpot.evaluate(model, TRAIN)["groups"]["cool"]["forces"]["rmse"]

    assert error(group_weights={"cool": 50}) < 0.9 * error()


def test_the_robust_loss_shrugs_off_wrong_labels(train_fixed):
    frames = alloy_frames(30)
    for frame in frames[::5]:
        frame.calc.results["forces"][0] += 3

    def error(data, **options):
        model = train_fixed(data, valid=VALID, iterations=12, descriptor="fast", **options)
        return model.info["validation"]["all"]["forces"]["rmse"]

    plain = error(frames, huber=1e6, keep_outliers=True)
    assert error(frames, huber=0.03, keep_outliers=True) < 0.7 * plain
    assert error(frames) < 0.7 * plain


def test_four_elements_take_weighted_functions_and_are_learned(train_fixed):
    frames, rng = [], np.random.default_rng(0)
    for seed in range(52):
        atoms = alloy(seed)
        atoms.numbers[:] = rng.choice([28, 29, 47, 79], 8)
        frames.append(labelled(atoms))
    model = train_fixed(frames[:40], valid=frames[40:], descriptor="fast", iterations=8)
    assert len(uqpot.Model(model.content).descriptor.weights) == 4
    spread = np.std([frame.get_forces() for frame in frames[40:]])
    assert model.info["validation"]["all"]["forces"]["rmse"] < 0.15 * spread


def test_missing_labels_are_masked_and_a_large_reference_energy_is_harmless(train_fixed):
    frames = alloy_frames(42)
    for index, frame in enumerate(frames):
        frame.calc.results["energy"] -= 4e4 * (frame.numbers == 79).sum()
        if index < 30:
            frame.calc.results.pop(("energy", "forces", "stress")[index % 3])
    with pytest.warns(uqpot.UqpotWarning, match="10 frame.s. have no"):
        model = train_fixed(frames[:30], valid=frames[30:], iterations=8)
    complete = train_fixed(alloy_frames(30), valid=alloy_frames(12, 30), iterations=8)
    for name in ("energy", "forces"):
        found, best = (each.info["validation"]["all"][name]["mae"] for each in (model, complete))
        assert found < 2 * best


def test_an_unseen_pairing_of_elements_is_novel_and_finite(train_fixed):
    frames = []
    for seed in range(40):
        atoms = bulk(("Cu", "Au")[seed % 2], cubic=True).repeat((2, 1, 1))
        atoms.rattle(0.06, seed=seed)
        frames.append(labelled(atoms))
    out = train_fixed(frames[:28], valid=frames[28:]).predict(alloy(0))
    assert np.isfinite(out["forces"]).all()
    assert out["novelty"].min() > 5


def test_the_accurate_preset_has_members_and_a_floor_under_sigma(train_fixed):
    options = {"preset": "accurate", "descriptor": "fast", "members": 2}
    found = train_fixed(TRAIN, valid=VALID, **options).predict(VALID[0])
    assert len(found["member_energies"]) == 2
    assert 0 < found["force_sigma_aleatoric"].mean() < found["force_sigma"].mean()


@pytest.mark.parametrize("method", ["ensemble", "mdn", "variational"])
def test_the_first_papers_recipe_learns(method):
    """On one element, since its functions are blind to the difference between two."""
    frames, valid = alloys_of(["Cu"], 30), alloys_of(["Cu"], 12, 100)
    options = {"epochs": 40, "members": 2, "batch_atoms": 32, "hidden": [16, 16]}
    model = uqpot.train(
        frames,
        valid=valid,
        preset="wimer",
        method=method,
        learning_rate=5e-3,
        progress=False,
        **options,
    )
    assert (model.descriptor.width, model.descriptor.element_blind) == (51, True)
    spread = np.std([frame.get_forces() for frame in valid])
    assert model.info["validation"]["all"]["forces"]["rmse"] < 0.13 * spread


def test_a_diverged_member_is_reported_and_left_out(train_fixed, monkeypatch):
    original, seen = FixedFitter._member, []

    def spoiled(self, *arguments):
        seen.append(original(self, *arguments))
        if len(seen) == 2:
            seen[-1].networks[0].readout.weight.data.fill_(np.nan)
        return seen[-1]

    monkeypatch.setattr(FixedFitter, "_member", spoiled)
    with pytest.warns(uqpot.UqpotWarning, match="member 2 diverged"):
        model = train_fixed(TRAIN, valid=VALID, descriptor="fast", method="ensemble", members=3)
    assert len(model.predict(VALID[0])["member_energies"]) == 2


def test_leaky_relu_warns_when_used_for_dynamics(train_fixed):
    model = train_fixed(TRAIN, valid=VALID, activation="leaky-relu")
    with pytest.warns(uqpot.UqpotWarning, match="forces jump"):
        uqpot.Calculator(model)


def test_hot_metals_and_cold_binaries_carry_over_to_a_hot_alloy(train_fixed):
    metals, rng = ["Ag", "Au", "Pd", "Pt"], np.random.default_rng(0)

    def frame(elements, rattle):
        atoms = bulk("Ag", a=rng.uniform(3.9, 4.05), cubic=True).repeat((2, 1, 1))
        atoms.symbols = rng.choice(elements, 8)
        atoms.rattle(rattle, rng=rng)
        return labelled(atoms)

    frames = [frame([metal], 0.1) for metal in metals * 14]
    frames += [frame(pair, 0) for pair in list(combinations(metals, 2)) * 10]
    model = train_fixed(frames, descriptor="fast", hidden=[], iterations=5)
    alloys = [frame(metals, 0.1) for _ in range(8)]
    size = np.sqrt(np.mean([atoms.get_forces() ** 2 for atoms in alloys]))
    assert uqpot.evaluate(model, alloys)["all"]["forces"]["rmse"] < 0.4 * size


def test_much_work_switches_to_adam(train_fixed, monkeypatch, capsys):
    monkeypatch.setattr(fixed_fitting, "_MOST_WORK", 1e6)
    train_fixed(TRAIN, valid=VALID, progress=True)
    said = capsys.readouterr().err
    assert "epoch 6/6" in said and "Gauss-Newton" not in said
