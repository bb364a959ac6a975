"""The learned descriptor of a batch on the vector kernels, with their backward passes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqpot import _native
from uqpot.descriptors.learned import Pairs, Shape


class NativeExpansion:
    """``values`` and what ``pull`` gives can be differentiated once in ``table`` and ``mix``."""

    def __init__(self, shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> None:
        kind = _native.DoubleBatch if table.dtype == torch.float64 else _native.SingleBatch
        arrays = (each.detach().numpy() for each in (*pairs, table, mix))
        self._passes = _Passes(kind(shape.native(), *arrays))
        self.values: Tensor = _Values.apply(table, mix, self._passes)

    def pull(self, seeds: Tensor, with_virials: bool) -> tuple[Tensor, Tensor]:
        """Of the energy seeds . values: the forces (atoms, 3), and each atom's share of the
        gradient in strain (atoms, 6), which is empty without ``with_virials``."""
        return _Pull.apply(seeds, self.values, self._passes, with_virials)


class _Passes:
    """One pass over the pairs gives the weights' gradient through both the values and a pull. So a
    pull's backward pass leaves its part waiting for the values', which autograd runs later."""

    def __init__(self, kernel: _native.SingleBatch) -> None:
        self.kernel = kernel
        self._waiting: np.ndarray | None = None  # the seeds of the last push
        self._earlier: list[tuple[np.ndarray, np.ndarray]] = []

    def push(self, seeds: np.ndarray, moves: np.ndarray, strains: np.ndarray | None) -> np.ndarray:
        if self._waiting is not None:
            self._earlier.append(self.kernel.weight_gradients(np.zeros_like(seeds), self._waiting))
        self._waiting = seeds
        return self.kernel.push(moves, strains)

    def weight_gradients(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._waiting is None:
            self.push(np.zeros_like(seeds), np.zeros((len(seeds), 3)), None)
        assert self._waiting is not None
        table, mix = self.kernel.weight_gradients(seeds, self._waiting)
        for other_table, other_mix in self._earlier:
            table += other_table
            mix += other_mix
        self._waiting, self._earlier = None, []
        return table, mix


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, mix: Tensor, passes: _Passes) -> Tensor:
        ctx.passes = passes
        return torch.from_numpy(passes.kernel.values())

    @staticmethod
    def backward(ctx: Any, seeds: Tensor) -> tuple[Tensor, Tensor, None]:
        table, mix = ctx.passes.weight_gradients(seeds.numpy())
        return torch.from_numpy(table), torch.from_numpy(mix), None


class _Pull(torch.autograd.Function):
    """It takes the values only so that their backward pass follows its own."""

    @staticmethod
    def forward(
        ctx: Any, seeds: Tensor, values: Tensor, passes: _Passes, with_virials: bool
    ) -> tuple[Tensor, Tensor]:
        ctx.passes, ctx.seeds = passes, seeds.detach().contiguous().numpy()
        forces, virials = passes.kernel.pull(ctx.seeds, with_virials)
        return torch.from_numpy(forces), torch.from_numpy(virials)

    @staticmethod
    def backward(ctx: Any, moves: Tensor, strains: Tensor) -> tuple[Tensor, None, None, None]:
        changes = ctx.passes.push(
            ctx.seeds, moves.numpy(), strains.numpy() if len(strains) else None
        )
        return torch.from_numpy(changes), None, None, None
