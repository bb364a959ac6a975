"""Autograd rules for the native descriptor, on the CPU or a GPU."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from uqpot import _native
from uqpot.devices import CUDA_LIBRARY, stream_of

if TYPE_CHECKING:
    from uqpot.descriptors.acsf import ACSF

_OPERATIONS = ("values", "vjp", "jvp")


class HostOperator:
    """The descriptor of one structure, and its products with vectors."""

    def __init__(self, acsf: "ACSF", neighbours: _native.Neighbours, sites: Tensor) -> None:
        self._kernel = acsf._kernel(sites.dtype == torch.float64)
        self._neighbours = neighbours

    def __call__(self, operation: str, sites: Tensor, *vector: Tensor) -> Tensor:
        arrays = (each.numpy(force=True) for each in vector)
        return sites.new_tensor(getattr(self._kernel, operation)(self._neighbours, *arrays))


class DeviceOperator:
    """The same on tensors that stay where they are, queued on torch's current stream."""

    def __init__(self, acsf: "ACSF", neighbours: _native.Neighbours, sites: Tensor) -> None:
        self._kernel = _device_kernel(acsf, sites.dtype == torch.float64, sites.device.index or 0)
        self._neighbours, self._shape = neighbours, (neighbours.n_atoms, acsf.width)

    def __call__(self, operation: str, sites: Tensor, *vector: Tensor) -> Tensor:
        inputs = [each.detach().double().contiguous() for each in (sites, *(vector or [sites]))]
        result = inputs[0].new_zeros(sites.shape if operation == "vjp" else self._shape)
        positions, given, out = (each.data_ptr() for each in (*inputs, result))
        code = _OPERATIONS.index(operation)
        self._kernel.run(self._neighbours, code, positions, given, out, stream_of(sites))
        return result.to(sites.dtype)


Operator = HostOperator | DeviceOperator
OPERATORS: dict[str, type[Operator]] = {"cpu": HostOperator, "cuda": DeviceOperator}


def describe(
    acsf: "ACSF", numbers: np.ndarray, positions: Tensor, cell: Tensor, pbc: Sequence[bool]
) -> Tensor:
    neighbours = _native.Neighbours(acsf.cutoff, skin=0.0)
    elements = acsf.element_indices(np.asarray(numbers))
    periodic = [bool(flag) for flag in pbc]
    neighbours.update(positions.numpy(force=True), elements, cell.numpy(force=True), periodic)
    sites = positions[neighbours.owners] + cell.new_tensor(neighbours.shifts) @ cell
    operator = OPERATORS.get(sites.device.type, HostOperator)(acsf, neighbours, sites)
    return _Values.apply(sites, operator)


@functools.lru_cache(maxsize=4)
def _device_kernel(acsf: "ACSF", double_precision: bool, index: int) -> _native.DeviceDescriptor:
    return _native.DeviceDescriptor(*acsf._definition, double_precision, str(CUDA_LIBRARY), index)


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sites: Tensor, operator: Operator) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(sites)
        return operator("values", sites)

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor, None]:
        sites = _Fixed.apply(*ctx.saved_tensors)
        return _Jacobian.apply(cotangents, sites, ctx.operator, True), None


class _Jacobian(torch.autograd.Function):
    """Multiplies by the descriptor's Jacobian or its transpose: each is the other's backward."""

    @staticmethod
    def forward(
        ctx: Any, vector: Tensor, sites: Tensor, operator: Operator, transposed: bool
    ) -> Tensor:
        ctx.reverse = operator, not transposed
        ctx.save_for_backward(sites)
        return operator("vjp" if transposed else "jvp", sites, vector)

    @staticmethod
    def backward(ctx: Any, vector: Tensor) -> tuple[Tensor | None, ...]:
        (sites,) = ctx.saved_tensors
        return _Jacobian.apply(vector, sites, *ctx.reverse), torch.zeros_like(sites), None, None


class _Fixed(torch.autograd.Function):
    """Runs backwards only when a second derivative in the positions is asked for, and refuses."""

    @staticmethod
    def forward(ctx: Any, sites: Tensor) -> Tensor:
        return sites.clone()

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Tensor:
        raise NotImplementedError(
            "The descriptor has no second derivative with respect to positions. For a loss on "
            "forces, call loss.backward(inputs=list(network.parameters()))."
        )
