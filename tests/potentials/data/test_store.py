"""The memory budget and the cache."""

import functools

import torch
from numpy.testing import assert_allclose
from support.structures import alloy_frames
from support.training import TRAIN, VALID, training_set

from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.kinds.fixed.batches import Featuriser
from uqpot.uq.networks.network import Network


def test_the_engines_products_equal_stored_derivatives():
    data, _ = training_set()
    generator = torch.Generator().manual_seed(0)
    sizes = data.featuriser.descriptor.sizes
    potential = TrainablePotential(
        [Network.random([size, 3], "tanh", True, generator) for size in sizes], 1.0
    )
    found = []
    for slopes in (True, False):
        out = potential(data.featuriser.batch(data.frames, slopes))
        loss = out.forces.square().sum() + 1e3 * out.stress.square().sum()
        gradient = torch.autograd.grad(loss, potential.networks[0].dense[0].weight)[0]
        found.append([out.forces.detach(), out.stress.detach(), gradient])
    for stored, streamed in zip(*found, strict=True):
        assert_allclose(streamed, stored, atol=1e-3 * stored.abs().max())


def test_a_cache_serves_only_the_same_data_and_settings(train_fixed, tmp_path, monkeypatch):
    train_fixed = functools.partial(train_fixed, descriptor="fast")
    computed, original = [], Featuriser.batch
    monkeypatch.setattr(
        Featuriser, "batch", lambda *a, **k: computed.append(1) or original(*a, **k)
    )

    def run(frames=TRAIN, **options):
        computed.clear()
        model = train_fixed(frames, valid=VALID, memory_gb=0, cache=tmp_path, **options)
        return model.content, bool(computed)

    expected = train_fixed(TRAIN, valid=VALID).content
    assert run() == (expected, True)
    assert run() == (expected, False)
    changed = alloy_frames(30)
    changed[-1].calc.results["forces"][0, 0] += 1e-3
    assert run(changed) == (train_fixed(changed, valid=VALID).content, True)
    assert run(cutoff=4.4) == (train_fixed(TRAIN, valid=VALID, cutoff=4.4).content, True)
