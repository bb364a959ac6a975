"""ChemCam's CNN against plain torch layers."""

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch import nn

from uqpot.optimisers.placement import seeded
from uqpot.spectra.fit.network import SpectralNetwork, random_trunk
from uqpot.uq.networks.network import Network


def test_the_cnn_is_the_papers():
    values, trunk = np.random.default_rng(0).normal(size=(4, 5605)), random_trunk(5605, seeded(1))
    network = SpectralNetwork(
        trunk, [Network.random([20], "tanh", False, seeded(0))], torch.ones(1)
    )
    layers = [nn.Conv1d(1, 32, 11, 3), nn.Conv1d(32, 128, 5, 3), nn.Conv1d(128, 1, 1, 3)]
    dense = [nn.Linear(207, 20), nn.Linear(20, 20)]
    for layer, matrix in zip(layers + dense, trunk, strict=True):
        layer.weight.data, layer.bias.data = matrix[:, :-1].reshape_as(layer.weight), matrix[:, -1]
    steps = [step for layer in layers for step in (layer, nn.ReLU())]
    plain = nn.Sequential(*steps, nn.Flatten(), dense[0], nn.ReLU(), dense[1])
    expected = plain(torch.tensor(values).float()[:, None]).detach()
    assert expected.std(dim=0).min() > 1e-4
    assert_allclose(network.head_inputs([values], None)[0].detach(), expected, atol=1e-6)
