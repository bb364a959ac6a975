"""The learned descriptor of a batch on native kernels, with their backward passes."""

from typing import Any

import torch
from torch import Tensor

from uqpot.descriptors.batch_kernels import KERNELS, Kernel
from uqpot.descriptors.shape import Pairs, Shape


class NativeExpansion:
    """Autograd can differentiate ``values`` and what ``pull`` gives once in ``table`` and ``mix``.
    ``push`` and ``weight_gradients`` are those backward passes, for a caller without autograd.

    One pass over the pairs gives the weights' gradient through both the values and a pull. So a
    push leaves its part waiting for ``weight_gradients``.
    """

    def __init__(self, shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> None:
        kernel = KERNELS[table.device.type](shape, pairs, table, mix)
        self._passes = passes = _Passes(kernel)
        self.changes = kernel.push  # of the values, for a caller that needs no weights' gradient
        self.push, self.weight_gradients = passes.push, passes.weight_gradients
        traced = torch.is_grad_enabled()
        self.values: Tensor = _Values.apply(table, mix, passes) if traced else passes.values()

    def pull(self, seeds: Tensor, with_virials: bool) -> tuple[Tensor, Tensor]:
        """Of the energy seeds . values: the forces (atoms, 3), and each atom's share of the
        gradient in strain (atoms, 6), which is empty without ``with_virials``."""
        if torch.is_grad_enabled():
            return _Pull.apply(seeds, self.values, self._passes, with_virials)
        return self._passes.pull(seeds.detach(), with_virials)


class _Passes:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self.values, self.pull = kernel, kernel.values, kernel.pull
        self._waiting: Tensor | None = None  # the seeds of the last push
        self._earlier: list[tuple[Tensor, Tensor]] = []

    def push(self, seeds: Tensor, moves: Tensor, strains: Tensor | None) -> Tensor:
        """The gradient in ``seeds`` of moves . forces + strains . virials."""
        if self._waiting is not None:
            nothing = torch.zeros_like(self._waiting)
            self._earlier.append(self._kernel.weight_gradients(nothing, self._waiting))
        self._waiting = seeds.detach()
        return self._kernel.push(moves, strains)

    def weight_gradients(self, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """In the table and the mix, of seeds . values plus the sum that each push took."""
        if self._waiting is None:
            self.push(torch.zeros_like(seeds), seeds.new_zeros(len(seeds), 3), None)
        assert self._waiting is not None
        table, mix = self._kernel.weight_gradients(seeds, self._waiting)
        for other_table, other_mix in self._earlier:
            table += other_table
            mix += other_mix
        self._waiting, self._earlier = None, []
        return table, mix


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, mix: Tensor, passes: _Passes) -> Tensor:
        ctx.passes = passes
        return passes.values()

    @staticmethod
    def backward(ctx: Any, seeds: Tensor) -> tuple[Tensor, Tensor, None]:
        table, mix = ctx.passes.weight_gradients(seeds)
        return table, mix, None


class _Pull(torch.autograd.Function):
    """It takes the values only so that their backward pass follows its own."""

    @staticmethod
    def forward(
        ctx: Any, seeds: Tensor, values: Tensor, passes: _Passes, with_virials: bool
    ) -> tuple[Tensor, Tensor]:
        ctx.passes, ctx.seeds = passes, seeds.detach()
        return passes.pull(ctx.seeds, with_virials)

    @staticmethod
    def backward(ctx: Any, moves: Tensor, strains: Tensor) -> tuple[Tensor, None, None, None]:
        changes = ctx.passes.push(ctx.seeds, moves, strains if len(strains) else None)
        return changes, None, None, None
