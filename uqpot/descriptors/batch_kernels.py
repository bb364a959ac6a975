"""The native passes over a batch of pairs, on tensors: the vector kernels, or a GPU's."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from uqpot import _native
from uqpot.descriptors.shape import Pairs, Shape
from uqpot.devices import CUDA_LIBRARY, stream_of

_VALUES, _PULL, _PUSH, _WEIGHT_GRADIENTS = range(4)


class HostKernel:
    def __init__(self, shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> None:
        kind = _native.DoubleBatch if table.dtype == torch.float64 else _native.SingleBatch
        arrays = (each.detach().numpy() for each in (*pairs, table, mix))
        self._native = kind(shape.native(), *arrays)

    def values(self) -> Tensor:
        return torch.from_numpy(self._native.values())

    def pull(self, seeds: Tensor, with_virials: bool) -> tuple[Tensor, Tensor]:
        forces, virials = self._native.pull(seeds.numpy(), with_virials)
        return torch.from_numpy(forces), torch.from_numpy(virials)

    def push(self, moves: Tensor, strains: Tensor | None) -> Tensor:
        changes = self._native.push(moves.numpy(), None if strains is None else strains.numpy())
        return torch.from_numpy(changes)

    def weight_gradients(self, seeds: Tensor, change_seeds: Tensor) -> tuple[Tensor, Tensor]:
        table, mix = self._native.weight_gradients(seeds.numpy(), change_seeds.numpy())
        return torch.from_numpy(table), torch.from_numpy(mix)


class DeviceKernel:
    """The same, queued on torch's current stream. Its memory is torch's, and it never waits."""

    def __init__(self, shape: Shape, pairs: Pairs[Tensor], table: Tensor, mix: Tensor) -> None:
        self._native = _device_batch(shape, table.dtype == torch.float64, table.device.index or 0)
        self._table, self._mix = table.detach(), mix.detach()
        self._sizes, self._width = (len(pairs.counts), len(pairs.kinds)), shape.width
        firsts = pairs.counts.cumsum(0) - pairs.counts
        indices = (each.int() for each in (pairs.counts, firsts, pairs.neighbours, pairs.kinds))
        numbers = (each.detach().to(table.dtype) for each in (pairs.vectors, table, mix))
        workspace = table.new_empty(self._native.workspace_bytes(*self._sizes), dtype=torch.uint8)
        self._batch = [each.contiguous() for each in (*indices, *numbers, workspace)]
        self._values = self._rows(_VALUES, [None, None])

    def values(self) -> Tensor:
        """A view, so that autograd's mark on it does not tie this object into a cycle."""
        return self._values.detach()

    def pull(self, seeds: Tensor, with_virials: bool) -> tuple[Tensor, Tensor]:
        n_atoms = self._sizes[0]
        return self._sums(_PULL, [seeds, None], [(n_atoms, 3), (n_atoms * with_virials, 6)])

    def push(self, moves: Tensor, strains: Tensor | None) -> Tensor:
        return self._rows(_PUSH, [moves, strains])

    def weight_gradients(self, seeds: Tensor, change_seeds: Tensor) -> tuple[Tensor, Tensor]:
        shapes = self._table.shape, self._mix.shape
        return self._sums(_WEIGHT_GRADIENTS, [seeds, change_seeds], shapes)

    def _rows(self, operation: int, given: Sequence[Tensor | None]) -> Tensor:
        rows = self._table.new_empty(self._sizes[0], self._width)
        self._run(operation, given, rows, [None, None])
        return rows

    def _sums(
        self, operation: int, given: Sequence[Tensor | None], shapes: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor]:
        first, second = (self._table.new_zeros(each, dtype=torch.float64) for each in shapes)
        self._run(operation, given, None, [first, second])
        return first.to(self._table.dtype), second.to(self._table.dtype)

    def _run(
        self,
        operation: int,
        given: Sequence[Tensor | None],
        rows: Tensor | None,
        sums: Sequence[Tensor | None],
    ) -> None:
        given = [None if x is None else x.to(self._table.dtype).contiguous() for x in given]
        batch, inputs, (out,), totals = (
            [0 if each is None or not each.numel() else each.data_ptr() for each in tensors]
            for tensors in (self._batch, given, [rows], sums)
        )
        self._native.run(
            operation, *self._sizes, batch, inputs, out, totals, stream_of(self._table)
        )


Kernel = HostKernel | DeviceKernel
KERNELS: dict[str, type[Kernel]] = {"cpu": HostKernel, "cuda": DeviceKernel}  # by device


@functools.lru_cache(maxsize=4)
def _device_batch(shape: Shape, double_precision: bool, index: int) -> _native.DeviceBatch:
    return _native.DeviceBatch(shape.native(), double_precision, str(CUDA_LIBRARY), index)
