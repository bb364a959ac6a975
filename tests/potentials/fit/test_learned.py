"""Training with the learned descriptor, which is the default."""

import dataclasses

import numpy as np
import pytest
import torch
from ase.build import bulk, molecule
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames, labelled
from support.training import (
    LEARNED,
    TRAIN,
    VALID,
    alloys_of,
    force_error,
    train,
)

import uqpot
from uqpot.optimisers.descent import Descent, Schedule
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit.least_squares import MeanFit, Weights
from uqpot.potentials.fit.objective import Objective
from uqpot.potentials.kinds.learned import joint_fit
from uqpot.potentials.kinds.learned import potential as learned_potential
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.gradient import mean_gradient
from uqpot.potentials.kinds.learned.joint_fit import LearnedFitter
from uqpot.potentials.kinds.learned.recipe import choose_recipe
from uqpot.potentials.settings import Settings
from uqpot.structures.readers import read_frames


def untrained(dtype=torch.float64, atoms=None, **options):
    """A potential and one batch, in which each kind of label is missing from a frame."""
    atoms, settings = atoms or alloy_frames(4), Settings.resolve(None, LEARNED | options)
    frames = read_frames(atoms)
    for index, name in enumerate(("energy", "forces", "stress")):
        frames[index] = dataclasses.replace(frames[index], **{name: None})
    data = PairSet(choose_recipe(frames, settings), frames, [], settings)
    potential = LearnedFitter(data, TrainingRun(False))._random(
        settings, torch.Generator().manual_seed(0)
    )
    return potential.to(dtype), dataclasses.replace(data.featuriser, dtype=dtype).batch(frames)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden": [3, 4, 2], "activation": "tanh", "skip": False},
        {"hidden": [], "group_weights": {"cool": 3}},
        {"hidden": [5], "activation": "softplus", "stress_weight": 0},
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_the_written_out_gradient_is_autograds(options, plain, monkeypatch):
    (potential, batch), weights = untrained(**options), Weights(3, 2, 0.5, 0.3)
    if plain:
        monkeypatch.delitem(learned_potential.EXPANSIONS, "cpu")
    found, _ = mean_gradient(potential, batch, weights)
    monkeypatch.setattr(learned_potential, "EXPANSIONS", {})
    parameters = list(potential.parameters())
    expected = torch.autograd.grad(
        Objective(potential, weights, 1, (1, 1))(batch, None), parameters
    )
    for parameter, gradient in zip(parameters, expected, strict=True):
        assert_allclose(found[parameter], gradient, rtol=0, atol=1e-10 * gradient.abs().max())


@pytest.mark.parametrize("options", [{}, {"skip": False}, {"hidden": []}])
def test_the_last_layers_jacobian_is_autograds(options):
    potential, batch = untrained(**options)
    problem = MeanFit(potential, [batch], Weights(3, 2, 0.5))
    ((_, jacobian),), (residuals,) = problem.linearised(readout_only=True), problem.residuals()
    for row, residual in list(zip(jacobian, residuals, strict=True))[::5]:
        weight = potential.networks[0].readout.weight
        assert_allclose(
            row, torch.autograd.grad(residual, weight, retain_graph=True)[0][0], atol=1e-10
        )


@pytest.mark.parametrize("options", [{}, {"stress_weight": 0, "skip": False}, {"hidden": []}])
@pytest.mark.parametrize("plain", [False, True])
def test_both_ways_give_the_jacobian_of_unequal_frames(options, plain, monkeypatch):
    atoms = [labelled(alloy(k, (k, 1, 1))) for k in (2, 3, 1, 2)]
    potential, batch = untrained(atoms=atoms, **options)
    if plain:
        monkeypatch.delitem(learned_potential.EXPANSIONS, "cpu")
    with torch.no_grad():
        expected = potential._by_feature(batch, potential.expand(batch))
        found = potential._by_coordinate(batch, potential.expand(batch))
    assert_allclose(found, expected, atol=1e-10)
    assert expected.abs().max() > 1


def test_whole_steps_never_leave_the_device():
    """Tensors on "meta" hold no numbers, so reading one on the host, or mixing devices, raises."""
    potential, batch = untrained(torch.float32)
    potential, batch = potential.to("meta"), _moved(batch, "meta")
    with torch.device("meta"):
        descent = Descent(potential, None, [], None, Schedule(1, 0.01, rule="soap"), None)
        for _ in range(27):
            descent._set_gradients(mean_gradient(potential, batch, Weights(3, 2, 0.5, 0.3))[0])
            descent._rule.step(0.01)
    assert {each["squares"].device.type for each in descent._rule.states.values()} == {"meta"}
    assert {int(each["step"]) for each in descent._rule.states.values()} == {26}


def _moved(thing, device):
    if dataclasses.is_dataclass(thing):
        return type(thing)(**{name: _moved(each, device) for name, each in vars(thing).items()})
    if isinstance(thing, tuple):
        return type(thing)(*(_moved(each, device) for each in thing))
    return thing.to(device) if isinstance(thing, torch.Tensor) else thing


def test_training_on_the_gpus_kernels(request):
    expected = force_error(train(epochs=4, method="laplace"), VALID)
    device = request.getfixturevalue("gpu")
    assert force_error(train(epochs=4, method="laplace", device=device), VALID) < 1.5 * expected


def test_the_trained_torch_model_and_the_engine_agree():
    frames, settings = read_frames(TRAIN), Settings.resolve(None, LEARNED | {"epochs": 3})
    data = PairSet(choose_recipe(frames, settings), frames, [], settings)
    fitter, frame = LearnedFitter(data, TrainingRun(False)), read_frames(VALID[0])[0]
    out, batch = (
        uqpot.Model.from_parameters(fitter.fit(settings)).predict(frame.atoms),
        data.featuriser.batch([frame]),
    )
    with torch.no_grad():
        trained = fitter._mean_fits[0].potential(batch)
    error = trained.energies.item() - batch.energy.values.item()
    assert error == pytest.approx(out["energy"] - frame.energy, abs=2e-5)
    assert_allclose(trained.forces[..., 0], out["forces"], atol=2e-5)
    assert_allclose(trained.stress[0, :, 0], out["stress"], atol=1e-6)


def test_the_recipe_follows_the_data():
    def shape(structures, **options):
        return choose_recipe(
            read_frames([*map(labelled, structures)]), Settings.resolve(None, options)
        ).shape

    dense, loose = ([bulk("Cu", a=a, cubic=True)] for a in (3.6, 4.5))
    assert shape(loose).cutoff == pytest.approx(1.25 * shape(dense).cutoff, rel=0.01)
    assert shape(dense, neighbours=18).cutoff == 3.6
    widths = [shape(dense, preset=name).width for name in ("fast", "default", "accurate")]
    assert shape(dense, size=100).width < widths[0] < widths[1] < widths[2]
    ethanol = molecule("CH3CH2OH", vacuum=9)
    assert (shape([ethanol]).cutoff, shape([ethanol]).width > widths[1]) == (6.0, True)


@pytest.mark.parametrize("method", ["laplace", "bnn"])
def test_a_seed_gives_one_file_whatever_the_memory_budget(method):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        train(method=method, epochs=2, **each).content
        for each in ({}, {"memory_gb": 0}, {"seed": 1})
    )
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


def test_stress_labels_are_learned():
    def error(weight):
        model = train(TRAIN[:6], stress_weight=weight, epochs=150, method="laplace")
        return uqpot.evaluate(model, TRAIN[:6])["all"]["stress"]["rmse"]

    with pytest.warns(uqpot.UqpotWarning):
        assert error(5) < error(0) / 2


def test_two_elements_that_never_met_get_a_useful_guess():
    pairs = [alloys_of(pair, 24, 30 * k) for k, pair in enumerate((["Ag", "Au"], ["Au", "Pd"]))]
    model = train(pairs[0][:18] + pairs[1][:18], pairs[0][18:] + pairs[1][18:], epochs=80)
    unseen = alloys_of(["Ag", "Pd"], 6)
    assert force_error(model, unseen) < 0.25 * np.std([each.get_forces() for each in unseen])


def test_the_last_layer_mends_the_energies_that_descent_leaves(monkeypatch):
    frames = alloy_frames(200)
    errors = []
    for copies in (joint_fit._ENERGY_COPIES, 0):
        monkeypatch.setattr(joint_fit, "_ENERGY_COPIES", copies)
        errors.append(uqpot.evaluate(train(frames, method="laplace", epochs=15), frames)["all"])
    mended, plain = errors
    assert mended["energy"]["rmse"] < 0.9 * plain["energy"]["rmse"]
    assert mended["forces"]["rmse"] < 1.05 * plain["forces"]["rmse"]
