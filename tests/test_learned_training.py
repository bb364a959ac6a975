"""Training with the learned descriptor, which is the default."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from ase.build import bulk, molecule
from conftest import LEARNED
from numpy.testing import assert_allclose
from structures import alloy, alloy_frames, labelled

import uqpot
from uqpot.descriptors.learned import Learned
from uqpot.potentials.fit.learned import potential as learned_potential
from uqpot.potentials.fit.learned.batches import PairSet
from uqpot.potentials.fit.learned.fitter import LearnedFitter
from uqpot.potentials.fit.learned.gradient import mean_gradient
from uqpot.potentials.fit.learned.recipe import choose_recipe
from uqpot.potentials.fit.least_squares import MeanFit, Weights
from uqpot.potentials.fit.objective import Objective
from uqpot.potentials.settings import Settings
from uqpot.potentials.trainer import Trainer
from uqpot.structures.readers import read_frames
from uqpot.optimisers.course import Course
from uqpot.optimisers.descent import Descent, Schedule
from uqpot.optimisers.soap import Soap

TRAIN, VALID = alloy_frames(30), alloy_frames(12, 100)


def train(frames=TRAIN, valid=VALID, **options):
    return uqpot.train(frames, valid=valid, **{"progress": False} | LEARNED | options)


def force_error(model, frames):
    return uqpot.evaluate(model, frames)["all"]["forces"]["rmse"]


def alloys_of(symbols, count, first_seed=0):
    frames = [alloy(seed) for seed in range(first_seed, first_seed + count)]
    for seed, atoms in enumerate(frames, first_seed):
        atoms.symbols = np.random.default_rng(seed).choice(symbols, len(atoms))
    return [*map(labelled, frames)]


def untrained(dtype=torch.float64, **options):
    """A potential and one batch, in which each kind of label is missing from a frame."""
    atoms, settings = alloy_frames(4), Settings.resolve(None, LEARNED | options)
    frames = read_frames(atoms)
    for index, name in enumerate(("energy", "forces", "stress")):
        frames[index] = dataclasses.replace(frames[index], **{name: None})
    data = PairSet(choose_recipe(frames, settings), frames, [], settings)
    potential = LearnedFitter(data, Course(False))._random(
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


def test_training_where_the_gpus_tensors_are(gpu, monkeypatch):
    expected = force_error(train(epochs=15), VALID)
    monkeypatch.delitem(learned_potential.EXPANSIONS, "cpu")
    assert force_error(train(epochs=15, device=gpu), VALID) < 1.5 * expected


def test_soap_solves_an_ill_conditioned_problem_that_adam_cannot():
    generator = torch.Generator().manual_seed(0)
    left, right = (
        torch.logspace(0, -2, n)[:, None]
        * torch.linalg.qr(torch.randn(n, n, generator=generator)).Q
        for n in (6, 9)
    )
    target, errors = torch.randn(6, 9, generator=generator), {}
    for name in ("soap", "adam"):
        weight = torch.nn.Parameter(torch.zeros(6, 9))
        soap, adam = Soap([weight]), torch.optim.Adam([weight])
        for rate in np.linspace(0.1, 0, 400):
            weight.grad, adam.param_groups[0]["lr"] = None, rate
            (left @ (weight - target) @ right.T).square().sum().backward()
            soap.step(rate) if name == "soap" else adam.step()
        errors[name] = (weight - target).detach().norm() / target.norm()
    assert errors["soap"] < 0.3 * errors["adam"]


def test_the_trained_torch_model_and_the_engine_agree():
    frames, settings = read_frames(TRAIN), Settings.resolve(None, LEARNED | {"epochs": 3})
    data = PairSet(choose_recipe(frames, settings), frames, [], settings)
    fitter, frame = LearnedFitter(data, Course(False)), read_frames(VALID[0])[0]
    out, batch = (
        uqpot.Model._of(fitter.fit(settings)).predict(frame.atoms),
        data.featuriser.batch([frame]),
    )
    with torch.no_grad():
        trained = fitter._mean_fits[0].potential(batch)
    error = trained.energies.item() - batch.energy.values.item()
    assert error == pytest.approx(out["energy"] - frame.energy, abs=2e-5)
    assert_allclose(trained.forces[..., 0], out["forces"], atol=2e-5)
    assert_allclose(trained.stress[0, :, 0], out["stress"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "descriptor"),
    [
        ({}, "learned"),
        ({"preset": "fast"}, "learned"),
        ({"preset": "accurate", "optimiser": "adam", "size": 900, "neighbours": 30}, "learned"),
        ({"descriptor": "set30", "optimiser": "soap"}, "set30"),
        ({"preset": "fast", "iterations": 3}, "fast"),
        ({"preset": "accurate", "optimiser": "gauss-newton"}, "accurate"),
        ({"element_blind": False}, "default"),
        ({"scaling": "whiten"}, "default"),
        ({"cache": "folder"}, "default"),
        ({"preset": "wimer"}, "set51"),
    ],
)
def test_the_options_choose_the_kind_of_descriptor(options, descriptor):
    settings = Settings.resolve(None, options)
    assert settings.descriptor == settings.changed(seed=1).descriptor == descriptor
    assert Settings.resolve(None, settings.identity).identity == settings.identity
    assert settings.zbl == (descriptor != "set51")
    assert (settings.method == "ensemble") == (settings.preset == "accurate")


@pytest.mark.parametrize(
    "option", [{"iterations": 3}, {"preset": "wimer"}, {"optimiser": "gauss-newton"}]
)
def test_an_option_of_fixed_functions_is_refused_with_the_learned_descriptor(option):
    with pytest.raises(uqpot.InputError, match=f"{next(iter(option))}: .* is for fixed functions"):
        train(descriptor="learned", **option)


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
        train(method=method, epochs=2, **each)._content
        for each in ({}, {"memory_gb": 0}, {"seed": 1})
    )
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


def test_stress_labels_are_learned():
    def error(weight):
        model = train(TRAIN[:6], stress_weight=weight, valid=TRAIN[:6], epochs=150)
        return model.info["validation"]["all"]["stress"]["rmse"]

    with pytest.warns(uqpot.UqpotWarning):
        assert error(5) < error(0) / 2


def test_progress_shows_the_validation_error_and_the_time_left(capsys):
    model = train(epochs=10, progress=True)
    lines = re.findall(
        r"SOAP \d+/10: validation error (\S+) meV/Å, \S+ meV/atom, (.*)", capsys.readouterr().err
    )
    assert [bool(re.fullmatch(r"\d+ s left", each)) for _, each in lines] == [True] * 9 + [False]
    best = min(float(error) for error, _ in lines)
    assert 1e3 * force_error(model, VALID) == pytest.approx(best, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"method": "ensemble", "members": 2}])
def test_fine_tuning_starts_from_the_models_own_forces(learned, options):
    start = learned(**options)
    kept = train(alloy_frames(20, 700), start=start, epochs=1, learning_rate=1e-12, **options)
    assert_allclose(kept.descriptor.tables, start.descriptor.tables, atol=1e-6)
    before, after = start.predict(VALID[0]), kept.predict(VALID[0])
    assert_allclose(after["forces"], before["forces"], atol=1e-4)
    assert after["energy"] == pytest.approx(before["energy"], abs=0.02)


def test_fine_tuning_takes_new_elements_and_another_zero_of_energy(learned):
    metals = ["Cu", "Au", "Ag", "Ni"]
    frames = alloys_of(metals, 40)
    for frame in frames:
        frame.calc.results["energy"] -= 150.0 * (frame.numbers == 79).sum() + 3.0 * len(frame)
    tuned, fresh = (
        train(frames[:20], frames[20:], start=each, epochs=12) for each in (learned(), None)
    )
    assert tuned.elements == ("Ni", "Cu", "Ag", "Au")
    assert force_error(tuned, frames[20:]) < 0.7 * force_error(fresh, frames[20:])
    assert tuned.info["validation"]["all"]["energy"]["rmse"] < 0.03


@pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")  # EMT's hydrogen has very large forces.
def test_a_new_element_with_shorter_bonds_is_learned(learned):
    frames = [alloy(seed, rattle=0.04) for seed in range(40)]
    for seed, atoms in enumerate(frames):
        atoms.append("H")
        atoms.positions[-1] = atoms.positions[0] + np.random.default_rng(seed).normal(0.95, 0.07, 3)
    frames = [*map(labelled, frames)]
    kept = train(frames[:28], frames[28:], start=learned(), epochs=1, learning_rate=1e-12)
    assert_allclose(
        kept.predict(VALID[0])["forces"], learned().predict(VALID[0])["forces"], atol=1e-4
    )
    assert len(kept._parameters.factors[0]["shared"]) > len(
        learned()._parameters.factors[0]["shared"]
    )
    tuned = train(frames[:28], frames[28:], start=learned(), epochs=250)
    assert force_error(tuned, frames[28:]) < 0.1 * np.std([a.get_forces() for a in frames[28:]])


def test_the_starting_model_decides_the_descriptor(learned, model):
    with pytest.warns(uqpot.UqpotWarning, match="no effect: iterations"):
        assert isinstance(train(start=learned(), iterations=2, epochs=1).descriptor, Learned)
    assert train(start=model, optimiser="adam", epochs=1).descriptor == model.descriptor
    with pytest.warns(uqpot.UqpotWarning, match="hold no Au"):
        copper = train(alloys_of(["Cu"], 12), alloys_of(["Cu"], 10, 50), start=learned(), epochs=1)
    assert copper.elements == ("Cu",)


def test_small_groups_are_trained_on():
    frames = alloy_frames(100)
    for group in range(8):
        for step in range(6):
            atoms = alloy(500 + group)
            atoms.rattle(0.005, seed=step)
            atoms.info["config_type"] = f"run {group}"
            frames.append(labelled(atoms))
    for seed in range(3):
        trainer = Trainer(frames, None, Settings.resolve(None, LEARNED | {"seed": seed}))
        assert {frame.group() for frame in trainer.held_out} == {"cool", "warm"}
        assert len(trainer.frames) + len(trainer.held_out) == len(frames)


def test_held_out_frames_calibrate_and_are_then_trained_on():
    frames = alloy_frames(100)
    trainer = Trainer(frames, None, Settings.resolve(None, LEARNED))
    apart = train(trainer.frames, trainer.held_out, epochs=10)
    whole = train(frames, None, epochs=10)
    stated = whole.info["validation"]["all"]["forces"]
    assert stated["frames"] == 10 and stated["rmse"] > force_error(whole, trainer.held_out)
    counts = [sum(each.info["training_frames"].values()) for each in (apart, whole)]
    assert counts == [90, 100]
    assert force_error(whole, trainer.held_out) < force_error(apart, trainer.held_out)
    assert 0.9 < uqpot.evaluate(whole, alloy_frames(30, 300))["all"]["forces"]["coverage"] < 0.99


def test_sigma_keeps_its_scale_when_the_last_stage_changes_the_raw_one(monkeypatch):
    def sigma(inflation):
        def fit(self, settings):
            found, factor = original(self, settings), inflation if self._finishing else 1
            return dataclasses.replace(
                found, variance_units=factor * np.array(found.variance_units)
            )

        monkeypatch.setattr(LearnedFitter, "fit", fit)
        out = train(alloy_frames(100), None, epochs=4, method="mve").predict(VALID[0])
        return [*out["force_sigma"], out["energy_sigma"]]

    original = LearnedFitter.fit
    assert_allclose(sigma(9), sigma(1), rtol=1e-6)


def test_frames_that_each_have_their_own_group_are_still_split():
    frames = alloy_frames(100)
    for index, frame in enumerate(frames):
        frame.info["config_type"] = f"frame {index}"
    assert len(Trainer(frames, None, Settings.resolve(None, LEARNED)).held_out) == 10


def test_two_elements_that_never_met_get_a_useful_guess():
    pairs = [alloys_of(pair, 24, 30 * k) for k, pair in enumerate((["Ag", "Au"], ["Au", "Pd"]))]
    model = train(pairs[0][:18] + pairs[1][:18], pairs[0][18:] + pairs[1][18:], epochs=80)
    unseen = alloys_of(["Ag", "Pd"], 6)
    assert force_error(model, unseen) < 0.25 * np.std([each.get_forces() for each in unseen])
