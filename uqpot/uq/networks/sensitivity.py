"""Derivatives, with respect to a network's weights, of sums of its values and of its slopes.

These are the rows of a Gauss-Newton matrix. Written out by hand, a row for many inputs is a few
matrix products, where autograd would take a backward pass for each row.
"""

import torch
from torch import Tensor

from uqpot.uq.networks.layers import activated, with_bias
from uqpot.uq.networks.network import Network


class Sensitivity:
    """For the first output of ``network`` at each row of ``inputs``.

    Results have the layers' weights side by side, each flattened; with ``readout_only`` just the
    first row of the readout.
    """

    @torch.no_grad()
    def __init__(self, network: Network, inputs: Tensor, readout_only: bool = False) -> None:
        self._skip, self._readout_only = network.skip, readout_only
        self._weights = [dense.weight[:, :-1] for dense in network.dense[:-1]]
        self._layer_inputs, self._slopes, self._curvatures = [], [], []
        hidden = inputs
        for dense, name in zip(network.dense, network.activations, strict=False):
            self._layer_inputs.append(with_bias(hidden))
            hidden, slope, curvature = activated(name, dense(hidden))
            self._slopes.append(slope)
            self._curvatures.append(curvature)
        self._features = with_bias(torch.cat([hidden, inputs], dim=1) if self._skip else hidden)

        # The output's derivative with respect to each layer's activations.
        self._adjoints = [network.readout.weight[:1, : hidden.shape[1]].expand_as(hidden)]
        for weight, slope in zip(self._weights[:0:-1], self._slopes[:0:-1], strict=True):
            self._adjoints.insert(0, (self._adjoints[0] * slope) @ weight)

    @torch.no_grad()
    def of_values(self, sources: Tensor, weights: Tensor) -> Tensor:
        """Of sum_k weights[t, k] output(inputs[sources[t, k]]): (t, parameters)."""
        blocks = []
        for layer in range(0 if self._readout_only else len(self._weights)):
            errors = (self._adjoints[layer] * self._slopes[layer])[sources] * weights[..., None]
            blocks.append((errors.mT @ self._layer_inputs[layer][sources]).flatten(1))
        blocks.append((self._features[sources] * weights[..., None]).sum(1))
        return torch.cat(blocks, dim=1)

    @torch.no_grad()
    def of_slopes(self, sources: Tensor, directions: Tensor) -> Tensor:
        """Of sum_k directions[t, a, k] . gradient(inputs[sources[t, k]]): (t, a, parameters)."""
        tangents, sum_tangents = [directions], []
        for weight, slope in zip(self._weights, self._slopes, strict=True):
            sum_tangents.append(tangents[-1] @ weight.T)
            tangents.append(sum_tangents[-1] * slope[sources][:, None])
        features = [tangents[-1].sum(2), *([directions.sum(2)] if self._skip else [])]
        blocks = [*features, directions.new_zeros(*directions.shape[:2], 1)]

        carried: Tensor | float = 0.0  # the tangent of the adjoint
        for layer in reversed(range(0 if self._readout_only else len(self._weights))):
            adjoint, slope = self._adjoints[layer], self._slopes[layer]
            changes = (adjoint * self._curvatures[layer])[sources][:, None] * sum_tangents[layer]
            changes = changes + carried * slope[sources][:, None]
            block = changes.mT.flatten(1, 2) @ self._layer_inputs[layer][sources]
            block = block.unflatten(1, (directions.shape[1], -1))
            block[..., :-1] += (adjoint * slope)[sources].mT[:, None] @ tangents[layer]
            blocks.insert(0, block.flatten(2))
            if layer > 0:
                carried = changes @ self._weights[layer]
        return torch.cat(blocks, dim=2)
