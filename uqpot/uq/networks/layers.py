"""A dense layer whose weights may be random, and the activations."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqpot.uq.networks import draws

ACTIVATION_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x * 1.0,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "softplus": partial(functional.softplus, threshold=40),
    "relu": torch.relu,
    "gaussian": lambda x: torch.exp(-x * x / 2),
    "cosine": torch.cos,
    "reverse-logistic": lambda x: torch.sigmoid(-x),
    "decay": lambda x: torch.exp(-x),
    "square": torch.square,
    "gelu": partial(functional.gelu, approximate="tanh"),
    "leaky-relu": functional.leaky_relu,
    "swish": functional.silu,
}


def activated(name: str, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """An activation's values with their first and second derivatives."""
    if name == "swish":  # The learned descriptor's default, for which autograd would be too slow.
        gate = sums.sigmoid()
        values, bell = sums * gate, gate.addcmul(gate, gate, value=-1)
        return values, gate.addcmul(sums, bell), bell * (sums - 2 * values + 2)
    with torch.enable_grad():
        sums = sums.detach().requires_grad_()
        values = ACTIVATION_FUNCTIONS[name](sums)
        (slopes,) = torch.autograd.grad(values.sum(), sums, create_graph=True)
        (curvatures,) = torch.autograd.grad((slopes + 0 * sums).sum(), sums)
    return values.detach(), slopes.detach(), curvatures


def z_scaling(values: Tensor) -> tuple[Tensor, Tensor]:
    """What to subtract from each column, and then the factor."""
    spread = values.std(0, correction=0)
    floor = 1e-3 * (spread.median() + values.abs().mean(0)) + 1e-12
    return values.mean(0), 1 / (spread + floor)


def with_bias(inputs: Tensor) -> Tensor:
    return functional.pad(inputs, (0, 1), value=1.0)


class Noise:
    """One draw of a network's randomness.

    Rows of the input that share a number in ``groups`` see the same network, as they will once
    it is frozen. ``groups`` None puts all rows in one group. Without ``n_groups``, a GPU waits
    while they are counted.
    """

    def __init__(
        self, generator: torch.Generator, groups: Tensor | None = None, n_groups: int | None = None
    ) -> None:
        self._generator = generator
        self._groups = torch.zeros(1, dtype=torch.long) if groups is None else groups
        self._n_groups = n_groups or (int(self._groups.max()) + 1 if len(self._groups) else 0)

    def normal(self, like: Tensor) -> Tensor:
        return draws.normal(like.shape, self._generator, like.dtype)

    def coins(self, width: int, chance: float) -> Tensor:
        """(rows, width) of True with the given chance."""
        return (draws.uniform((self._n_groups, width), self._generator) < chance)[self._groups]


class Dense(nn.Module):
    """``weight`` has a row per output, with the bias last.

    ``dropout`` drops the first ``n_dropped`` inputs at that rate. ``spread`` gives each weight a
    Gaussian posterior, sampled once per call or, with ``flipout``, decorrelated between groups by
    random signs (Wen et al. 2018).
    """

    log_std: Tensor | None

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.clone(memory_format=torch.contiguous_format))
        self.register_parameter("log_std", None)
        self.flipout, self.dropout, self.n_dropped = False, 0.0, 0

    def spread(self, std: float, flipout: bool) -> None:
        self.log_std = nn.Parameter(torch.full_like(self.weight, math.log(std)))
        self.flipout = flipout

    def forward(self, inputs: Tensor, noise: Noise | None = None) -> Tensor:
        inputs = with_bias(inputs)
        if noise is None:
            return inputs @ self.weight.T
        inputs = inputs * self._kept(noise)
        outputs = inputs @ self.weight.T
        if self.log_std is None:
            return outputs
        change = self.log_std.exp() * noise.normal(self.weight)
        if not self.flipout:
            return outputs + inputs @ change.T
        after, before = (noise.coins(width, 0.5) * 2.0 - 1.0 for width in self.weight.shape)
        return outputs + ((inputs * before) @ change.T) * after

    def sample(self, noise: Noise | None) -> Tensor:
        """The weights of one deterministic network from the posterior, or of its mean."""
        if noise is None:
            return self.weight
        spread = 0.0 if self.log_std is None else self.log_std.exp() * noise.normal(self.weight)
        return (self.weight + spread) * self._kept(noise)

    def divergence(self, prior_std: float) -> Tensor:
        """KL divergence of the posterior from a zero-mean Gaussian prior."""
        if self.log_std is None:
            return self.weight.new_zeros(())
        second_moment = (self.weight**2 + (2 * self.log_std).exp()) / prior_std**2
        return (math.log(prior_std) - self.log_std + (second_moment - 1) / 2).sum()

    def _kept(self, noise: Noise) -> Tensor | float:
        if self.dropout == 0:
            return 1.0
        kept = noise.coins(self.n_dropped, 1 - self.dropout) / (1 - self.dropout)
        return functional.pad(kept, (0, self.weight.shape[1] - self.n_dropped), value=1.0)
