"""A network's mean output with its slopes, and by hand the weights' gradient through both.

A loss on forces needs this on every step. Autograd's double backward pass takes four times as long.
"""

import torch
from torch import Tensor

from uqpot.uq.networks.layers import activated
from uqpot.uq.networks.network import Network


class Slopes:
    """Of a network with one output. Make it and use it under ``torch.no_grad``."""

    def __init__(self, network: Network, inputs: Tensor) -> None:
        *layers, readout = (dense.weight for dense in network.dense)
        self._weights, self._skip = [each[:, :-1] for each in layers], network.skip
        self._read = [inputs]
        self._slopes: list[Tensor] = []
        self._curvatures: list[Tensor] = []
        for layer, weight, name in zip(layers, self._weights, network.activations, strict=True):
            sums = torch.addmm(layer[:, -1], self._read[-1], weight.T)
            for kept, each in zip(
                (self._read, self._slopes, self._curvatures), activated(name, sums), strict=True
            ):
                kept.append(each)
        width = self._read[-1].shape[1]
        self._last, self._direct = readout[0, :width], readout[0, width:-1]
        self.outputs = torch.addmv(readout[0, -1], self._read[-1], self._last)

        # The output's derivatives in each layer's activations, and then in its sums.
        self._adjoints: list[Tensor] = []
        self._errors: list[Tensor] = []
        self.slopes = self._last.expand_as(self._read[-1])
        for weight, slope in zip(self._weights[::-1], self._slopes[::-1], strict=True):
            self._adjoints.insert(0, self.slopes)
            self._errors.insert(0, self.slopes * slope)
            self.slopes = self._errors[0] @ weight
        if self._skip:
            self.outputs.addmv_(inputs, self._direct)
            self.slopes += self._direct

    def gradients(self, seeds: Tensor, changes: Tensor) -> tuple[list[Tensor], Tensor]:
        """Of seeds . outputs + changes . slopes: in each layer's weights, and in the inputs."""
        tangents, sum_tangents = [changes], []
        for weight, slope in zip(self._weights, self._slopes, strict=True):
            sum_tangents.append(tangents[-1] @ weight.T)
            tangents.append(sum_tangents[-1] * slope)
        read = [-1, 0] if self._skip else [-1]
        row = [torch.addmv(tangents[k].sum(0), self._read[k].T, seeds) for k in read]
        found = [torch.cat([*row, seeds.sum()[None]])[None]]
        carried = torch.outer(seeds, self._last)
        for k in reversed(range(len(self._weights))):
            bent = self._adjoints[k] * self._curvatures[k] * sum_tangents[k]
            errors = bent.addcmul_(carried, self._slopes[k])
            matrix = (errors.T @ self._read[k]).addmm_(self._errors[k].T, tangents[k])
            found.insert(0, torch.column_stack([matrix, errors.sum(0)]))
            carried = errors @ self._weights[k]
        return found, carried.addr_(seeds, self._direct) if self._skip else carried
