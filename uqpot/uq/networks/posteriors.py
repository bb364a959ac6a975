"""Turns a fitted mean network into one with a head and a posterior, and then into members."""

import torch
from torch import Tensor

from uqpot.uq.frozen import FrozenNetwork, Readout
from uqpot.uq.methods import Posterior
from uqpot.uq.networks import draws
from uqpot.uq.networks.layers import Noise
from uqpot.uq.networks.network import Network

SAMPLED: tuple[Posterior, ...] = ("dropout", "flipout", "mean-field")


def add_variances(
    network: Network, row: Tensor, variances: int, components: int, generator: torch.Generator
) -> None:
    """Give a network with one mean some variance outputs that start from the readout ``row``.

    Its mean stays. Mixture components start a little apart, or they could never separate.
    """
    mean, offsets = network.readout.weight.detach().split([1, network.layout.offsets])
    layout = Readout(components, variances, len(offsets))
    weight = mean.new_zeros(layout.first_offset, mean.shape[1])
    weight[:components], weight[layout.first_variance :] = mean, row
    if components > 1:
        jitter = draws.normal((components, mean.shape[1]), generator)
        weight[:components] += 0.01 * mean.std() * (jitter - jitter.mean(0))
        levels = torch.linspace(-0.7, 0.7, components)
        weight[layout.first_variance :, -1] += levels.repeat_interleave(variances)
    network.set_readout(layout, torch.cat([weight, offsets]))


def add_offsets(network: Network, offsets: Tensor) -> None:
    layout = network.layout
    weight = torch.cat([network.readout.weight, offsets.to(network.readout.weight.dtype)])
    network.set_readout(Readout(layout.components, layout.variances, len(offsets)), weight)


def randomise(network: Network, posterior: Posterior, dropout: float, initial_std: float) -> None:
    if posterior == "dropout":
        for before, dense in zip(network.dense, network.dense[1:], strict=False):
            dense.dropout, dense.n_dropped = dropout, len(before.weight)
    elif posterior in SAMPLED:
        for dense in network.dense:
            dense.spread(initial_std, flipout=posterior == "flipout")


def draw_members(network: Network, count: int, generator: torch.Generator) -> list[FrozenNetwork]:
    """Deterministic networks from the posterior.

    Gaussian weights are drawn in mirrored pairs, so that the members' mean stays near the
    posterior's and sampling noise does not become a bias of the prediction.
    """
    members: list[FrozenNetwork] = []
    while len(members) < count:
        members.append(network.freeze(Noise(generator)))
        if network.readout.log_std is not None and len(members) < count:
            centre, drawn = network.freeze(), members[-1]
            layers = tuple(2 * a - b for a, b in zip(centre.layers, drawn.layers, strict=True))
            readout = 2 * centre.readout - drawn.readout
            members.append(FrozenNetwork(layers, centre.activations, readout))
    return members
