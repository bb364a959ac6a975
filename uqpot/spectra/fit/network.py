"""The trainable network for spectra: a head for each target, after ChemCam's CNN or alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uqpot.errors import InputError
from uqpot.spectra.parameters import Member
from uqpot.uq.frozen import Readout
from uqpot.uq.networks import draws
from uqpot.uq.networks.layers import Dense, Noise
from uqpot.uq.networks.losses import mixture_nll
from uqpot.uq.networks.network import Network, Outputs

_CONVOLUTIONS, _STRIDE = ((32, 11), (128, 5), (1, 1)), 3  # channels and kernel
TRUNK_WIDTH = 20
_VARIANCE_FLOOR = 1e-2  # of the noise, where only members' spread stands for the error


def trunk_shapes(n_channels: int) -> list[tuple[int, int]]:
    """Three convolutions and two dense layers, each as a matrix with its bias last."""
    shapes, length, depth = [], n_channels, 1
    for channels, kernel in _CONVOLUTIONS:
        shapes.append((channels, depth * kernel + 1))
        length, depth = (length - kernel) // _STRIDE + 1, channels
    if length < 1:
        raise InputError(f"{n_channels} channels are too few for ChemCam's convolutions.")
    return [*shapes, (TRUNK_WIDTH, length + 1), (TRUNK_WIDTH, TRUNK_WIDTH + 1)]


def random_trunk(n_channels: int, generator: torch.Generator) -> list[Tensor]:
    return [
        (2 * draws.uniform(shape, generator) - 1) / (shape[1] - 1) ** 0.5
        for shape in trunk_shapes(n_channels)
    ]


class SpectralNetwork(nn.Module):
    def __init__(self, trunk: Sequence[Tensor], heads: Sequence[Network], noise: Tensor) -> None:
        super().__init__()
        self.trunk, self.heads = [Dense(weight) for weight in trunk], list(heads)
        self._registered = nn.ModuleList([*self.trunk, *self.heads])
        self.log_noise = nn.Parameter(noise.log())

    @classmethod
    def thaw(cls, member: Member, layout: Readout) -> "SpectralNetwork":
        """In double precision, but for the trunk, which holds nearly all the work."""
        heads = [Network.thaw(head, torch.float64) for head in member.heads]
        for head in heads:
            head.layout = layout
        trunk = [torch.tensor(weight, dtype=torch.float32) for weight in member.trunk]
        return cls(trunk, heads, torch.ones(len(heads)))

    def head_inputs(self, inputs: Sequence[np.ndarray], noise: Noise | None) -> list[Tensor]:
        """``inputs`` holds the spectra for a trunk, and otherwise each head's own."""
        dtype = self.heads[0].readout.weight.dtype
        if not self.trunk:
            return [torch.tensor(each, dtype=dtype) for each in inputs]
        hidden = torch.tensor(inputs[0], dtype=torch.float32)[:, None]
        for layer in self.trunk[:-2]:
            weight = layer.sample(noise)
            kernels = weight[:, :-1].unflatten(1, (hidden.shape[1], -1))
            hidden = functional.conv1d(hidden, kernels, weight[:, -1].clone(), _STRIDE).relu()
        hidden = self.trunk[-1](self.trunk[-2](hidden.flatten(1), noise).relu(), noise)
        return [hidden.to(dtype)] * len(self.heads)

    def forward(self, inputs: Sequence[np.ndarray], noise: Noise | None = None) -> list[Outputs]:
        pairs = zip(self.heads, self.head_inputs(inputs, noise), strict=True)
        return [head(own, noise) for head, own in pairs]

    def nll(self, inputs: Sequence[np.ndarray], labels: np.ndarray, noise: Noise | None) -> Tensor:
        """Summed over the labels that are not NaN."""
        total, known = torch.zeros(()), torch.tensor(~np.isnan(labels))
        targets = torch.tensor(np.nan_to_num(labels), dtype=torch.float32)
        for k, out in enumerate(self(inputs, noise)):
            level = _VARIANCE_FLOOR if out.offsets.shape[1] else 1.0
            variances = self.log_noise[k].exp() * (
                out.variances if out.variances.numel() else level
            )
            variances = variances + out.offsets.square().sum(1)[:, None, None]
            residuals = (out.components - targets[:, k, None])[..., None]
            total = total + mixture_nll(residuals, variances, out.log_weights)[known[:, k]].sum()
        return total

    def freeze_trunk(self, noise: Noise | None = None) -> tuple[np.ndarray, ...]:
        return tuple(layer.sample(noise).double().numpy(force=True) for layer in self.trunk)
