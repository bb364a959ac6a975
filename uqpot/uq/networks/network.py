"""The trainable network that every head and posterior is built on."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uqpot.uq.frozen import LOG_VARIANCE_BOUND, FrozenNetwork, Readout
from uqpot.uq.networks import draws
from uqpot.uq.networks.layers import ACTIVATION_FUNCTIONS, Dense, Noise


class Outputs(NamedTuple):
    """A network's outputs for each row of its input."""

    mean: Tensor  # (rows,), over the components
    components: Tensor  # (rows, components)
    log_weights: Tensor  # (rows, components)
    variances: Tensor  # (rows, components, variance outputs)
    offsets: Tensor  # (rows, offsets)


def bounded_variance(output: Tensor) -> Tensor:
    """A variance near exp(output) that cannot explode or vanish away from the data."""
    return torch.exp(LOG_VARIANCE_BOUND * torch.tanh(output / LOG_VARIANCE_BOUND))


class Network(nn.Module):
    """Hidden layers, then a readout of the last one and, with ``skip``, of the input too."""

    def __init__(
        self, layers: Sequence[Tensor], activations: Sequence[str], readout: Tensor, skip: bool
    ) -> None:
        super().__init__()
        self.dense = [Dense(weight) for weight in (*layers, readout)]
        self._registered = nn.ModuleList(self.dense)
        self.activations = tuple(activations)
        self.skip = skip and bool(layers)
        self.layout = Readout()

    @classmethod
    def random(
        cls, sizes: Sequence[int], activation: str, skip: bool, generator: torch.Generator
    ) -> "Network":
        """``sizes`` holds the input's width, then the hidden layers'."""
        n_features = sizes[-1] + (sizes[0] if skip and len(sizes) > 1 else 0)
        weights = [
            draws.normal((n_out, n_in + 1), generator) / (n_in + 1) ** 0.5
            for n_in, n_out in (*pairwise(sizes), (n_features, 1))
        ]
        return cls(weights[:-1], [activation] * (len(sizes) - 1), weights[-1] / 10, skip)

    @classmethod
    def thaw(cls, frozen: FrozenNetwork, dtype: torch.dtype = torch.float32) -> "Network":
        *layers, readout = (torch.tensor(w, dtype=dtype) for w in (*frozen.layers, frozen.readout))
        return cls(layers, frozen.activations, readout, skip=True)

    @property
    def readout(self) -> Dense:
        return self.dense[-1]

    def set_readout(self, layout: Readout, weight: Tensor) -> None:
        self.layout = layout
        self.readout.weight = nn.Parameter(weight.detach().clone())

    def features(self, inputs: Tensor, noise: Noise | None = None) -> Tensor:
        """What the readout reads."""
        hidden = inputs
        for layer, activation in zip(self.dense, self.activations, strict=False):
            hidden = ACTIVATION_FUNCTIONS[activation](layer(hidden, noise))
        return torch.cat([hidden, inputs], dim=-1) if self.skip else hidden

    def forward(self, inputs: Tensor, noise: Noise | None = None) -> Outputs:
        rows, layout = self.readout(self.features(inputs, noise), noise), self.layout
        if layout == Readout():  # Most steps of training need no more, and each operation counts.
            nothing = rows.new_zeros(len(rows), 1, 0)
            return Outputs(rows[:, 0], rows, torch.zeros_like(rows), nothing, nothing[:, 0])
        means = rows[:, : layout.components]
        logits = rows[:, layout.components : layout.first_variance]
        log_weights = logits.log_softmax(-1) if layout.components > 1 else torch.zeros_like(means)
        variances = bounded_variance(rows[:, layout.first_variance : layout.first_offset])
        return Outputs(
            (log_weights.exp() * means).sum(-1),
            means,
            log_weights,
            variances.reshape(len(rows), layout.components, layout.variances),
            rows[:, layout.first_offset :],
        )

    def freeze(self, noise: Noise | None = None) -> FrozenNetwork:
        """The mean network, or with ``noise`` one sample from the posterior."""
        *layers, readout = (dense.sample(noise).detach().double() for dense in self.dense)
        if layers and not self.skip:
            unread = readout.new_zeros(len(readout), layers[0].shape[1] - 1)
            readout = torch.cat([readout[:, :-1], unread, readout[:, -1:]], dim=1)
        return FrozenNetwork(
            tuple(w.numpy(force=True) for w in layers), self.activations, readout.numpy(force=True)
        )
