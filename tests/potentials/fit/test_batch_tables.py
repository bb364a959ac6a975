"""A batch expands only the pairs of elements that it holds."""

import torch
from ase.data import chemical_symbols
from numpy.testing import assert_allclose
from support.structures import alloy

from uqpot.optimisers.placement import seeded
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.kinds.learned import batches
from uqpot.potentials.kinds.learned.gradient import mean_gradient
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame


def test_forces_and_gradients_are_those_of_the_whole_table(monkeypatch):
    frames, settings = [], Settings.resolve(None, {"cutoff": 4.0, "size": 100})
    for seed in range(6):
        atoms = alloy(seed)
        atoms.symbols = [chemical_symbols[21 + 2 * seed + k % 3] for k in range(len(atoms))]
        frames.append(Frame(atoms, "a test", 0.1 * seed, atoms.positions % 1 - 0.5, None))
    kind = settings.kind
    data = kind.batches(kind.recipe(frames, settings), frames, [], settings)
    potential = kind.fitter(data, TrainingRun(False))._random(settings, seeded(0))
    few = data.featuriser.batch(frames[2:4])
    monkeypatch.setattr(batches, "_renumbered", lambda kinds, _: (kinds, None))
    whole = data.featuriser.batch(frames[2:4])

    assert few.geometry.occurring.shape == (2, 5, 5) and whole.geometry.occurring is None
    with torch.no_grad():
        assert_allclose(potential(few).forces, potential(whole).forces, atol=1e-6)
    found, expected = (mean_gradient(potential, each, Weights(1, 0))[0] for each in (few, whole))
    for parameter, gradient in expected.items():
        assert_allclose(found[parameter], gradient, atol=1e-4 * float(gradient.abs().max()))
