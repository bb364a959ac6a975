"""Training with a second hop, and what the accurate preset does with and without one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.testing import assert_allclose
from support.second_hop import plain_energies, with_second_hop
from support.structures import alloy, alloy_frames
from support.training import LEARNED, TRAIN, VALID, alloys_of, force_error, train

import uqpot
from uqpot.descriptors.plain_expansion import _centres, _radials
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.long_range.hop import TrainableHop, _shape_of
from uqpot.potentials.kinds.learned.long_range.trainable import direction_of
from uqpot.potentials.kinds.learned.recipe import choose_recipe
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.distillation import lessons_of
from uqpot.structures.readers import read_frames


def many_elements():
    """So many that a batch numbers only the pairs of elements that occur."""
    frames = alloy_frames(4)
    for atoms, first in zip(frames, (22, 26, 44, 72), strict=True):
        results = atoms.calc.results
        atoms.numbers = first + np.arange(len(atoms)) % 3
        atoms.calc = SinglePointCalculator(atoms, **results)
    return frames


@pytest.mark.parametrize("atoms", [alloy_frames(3), many_elements()], ids=["two", "many"])
def test_predictions_and_gradients_are_autograds(atoms):
    frames, settings = read_frames(atoms), Settings.resolve(None, LEARNED)
    data = PairSet(choose_recipe(frames, settings), frames, [], settings)
    batch = data.featuriser.batch(frames[:2])
    assert (batch.geometry.occurring is None) == (len(data.recipe.shape.elements) == 2)
    hop = TrainableHop.random(data.recipe, 0.3, [batch], torch.Generator().manual_seed(0))
    effect, pairs = hop.effect(batch), batch.geometry.pairs

    centres, vectors = _centres(pairs), pairs.vectors.clone().requires_grad_()
    table = hop.radials.table(batch.geometry.occurring)
    radials = _radials(_shape_of(data.recipe.shape), vectors.norm(dim=1), pairs.kinds.long(), table)
    arrays = dict(hop.named_parameters()) | dict(hop.named_buffers())
    elements, neighbours = batch.geometry.elements.argmax(1), pairs.neighbours.long()
    own = 0.3 * plain_energies(
        arrays, radials.view(-1, 3, 8), elements, centres, neighbours, vectors
    )
    (pulls,) = torch.autograd.grad(own.sum(), vectors, create_graph=True)
    energies = torch.zeros(2).index_add(0, batch.frame_of_atom, own)
    forces = torch.zeros(len(own), 3).index_add(0, centres, pulls).index_add(0, neighbours, -pulls)
    shares = pulls[:, [0, 1, 2, 1, 0, 0]] * vectors[:, [0, 1, 2, 2, 2, 1]]
    virials = torch.zeros(2, 6).index_add(0, batch.frame_of_atom[centres], shares)

    generator, loss, seeds = torch.Generator().manual_seed(1), 0, []
    for found, expected in zip(effect, (energies, forces, virials), strict=False):
        assert_allclose(found, expected.detach(), 0, 1e-4 * expected.abs().max().item())
        seeds.append(torch.randn(found.shape, generator=generator))
        loss = loss + (seeds[-1] * expected).sum()
    found = effect.gradients(direction_of(*seeds))
    assert set(found) == {each for each in hop.parameters() if each.requires_grad}
    for mine, exact in zip(found.values(), torch.autograd.grad(loss, [*found]), strict=True):
        assert (mine - exact).norm() < 0.02 * exact.norm()


@pytest.fixture(scope="module")
def hopping():
    lone = Atoms("Cu")
    lone.calc = SinglePointCalculator(lone, energy=3.51)
    return train([*TRAIN, lone], second_hop=True)


def test_the_engine_needs_the_hop_that_was_trained(hopping):
    others = tuple(term for term in hopping.parameters.terms if term.name != "second_hop")
    without = hopping.from_parameters(replace(hopping.parameters, terms=others))
    assert force_error(hopping, TRAIN) < 0.3 * force_error(without, TRAIN)
    assert hopping.predict(Atoms("Cu"))["energy"] == pytest.approx(3.51, abs=1e-5)


def test_fine_tuning_keeps_the_hop_or_adds_one_that_starts_at_zero(hopping, model):
    still = {"valid": VALID, "epochs": 1, "learning_rate": 1e-12, "progress": False}
    for start, options in ((hopping, {}), (model, {"second_hop": True})):
        tuned = uqpot.train(TRAIN, start=start, replay=False, **still, **options)
        assert "second_hop" in tuned.info["terms"]
        before, after = (each.predict(VALID[0])["forces"] for each in (start, tuned))
        assert_allclose(after, before, 0, 0.02)


def test_fine_tuning_gives_a_new_element_a_hop(hopping):
    frames = alloys_of(["Cu", "Au", "Ag"], 16)
    tuned = uqpot.train(frames[:12], valid=frames[12:], start=hopping, epochs=30, progress=False)
    assert "second_hop" in tuned.info["terms"]
    assert force_error(tuned, frames[12:]) < 0.15


def test_a_hop_trains_on_a_gpu_as_on_the_cpu(gpu):
    """By Adam, since SOAP's first bases magnify rounding."""
    options = {"second_hop": True, "epochs": 2, "optimiser": "adam"}
    models = (train(TRAIN[:6], device=each, **options) for each in ("cpu", gpu))
    assert_allclose(*(each.predict(VALID[0])["forces"] for each in models), 0, 2e-3)


def test_accurate_takes_a_hop_where_the_truth_has_one(model):
    truth, frames = with_second_hop(model), [alloy(seed, (2, 2, 2)) for seed in range(36)]
    for atoms in frames:
        found = truth.predict(atoms, ["energy", "forces"])
        atoms.calc = SinglePointCalculator(atoms, **found)
    settings = Settings.resolve(None, {"preset": "accurate", "size": 200, "epochs": 40})
    settings = settings.changed(cutoff=4.5)
    assert settings.kind.recipe(read_frames(frames), settings).second_hop
    for other in ({"preset": "default"}, {"second_hop": False}):
        assert not settings.kind.recipe(read_frames(frames), settings.changed(**other)).second_hop


def test_accurate_without_a_hop_is_one_distilled_fit_and_its_twin(capsys):
    options = {"preset": "accurate", "second_hop": False, "epochs": 8}
    distilled = train(TRAIN[:12], **options, progress=True)
    assert "Distilling" in "".join(capsys.readouterr())
    assert distilled.parameters.twin and len(distilled.parameters.factors) == 2
    assert len(distilled.parameters.signatures) == 12
    assert force_error(distilled, VALID) < force_error(train(TRAIN[:12], epochs=8), VALID)


def test_lessons_are_new_frames_at_the_datas_temperature(model):
    frames = read_frames(alloy_frames(10))
    lessons = lessons_of(model, frames, 0)
    assert len(lessons) > 2 * len(frames)
    forces = [np.concatenate([f.forces for f in part]).std() for part in (frames, lessons)]
    assert forces[1] == pytest.approx(forces[0], rel=0.25)
    assert np.abs(lessons[0].atoms.positions - frames[0].atoms.positions).mean() > 0.02
