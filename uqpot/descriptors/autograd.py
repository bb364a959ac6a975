"""Autograd rules for the native descriptor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from uqpot import _native
from uqpot.descriptors.acsf import ACSF


def describe(
    acsf: ACSF,
    numbers: np.ndarray,
    positions: torch.Tensor,
    cell: torch.Tensor,
    pbc: Sequence[bool],
) -> torch.Tensor:
    neighbours = _native.Neighbours(acsf.cutoff, skin=0.0)
    elements = acsf.element_indices(np.asarray(numbers))
    periodic = [bool(flag) for flag in pbc]
    neighbours.update(positions.numpy(force=True), elements, cell.numpy(force=True), periodic)
    sites = positions[neighbours.owners] + cell.new_tensor(neighbours.shifts) @ cell
    return _Values.apply(sites, acsf.kernel(positions.dtype == torch.float64), neighbours)


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sites: torch.Tensor, kernel: _native.Descriptor, neighbours: _native.Neighbours
    ) -> torch.Tensor:
        ctx.native = kernel, neighbours
        ctx.save_for_backward(sites)
        return sites.new_tensor(kernel.values(neighbours))

    @staticmethod
    def backward(ctx: Any, cotangents: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return (
            _Jacobian.apply(cotangents, _Fixed.apply(*ctx.saved_tensors), *ctx.native, True),
            None,
            None,
        )


class _Jacobian(torch.autograd.Function):
    """Multiplies by the descriptor's Jacobian or its transpose: each is the other's backward."""

    @staticmethod
    def forward(
        ctx: Any,
        vector: torch.Tensor,
        sites: torch.Tensor,
        kernel: _native.Descriptor,
        neighbours: _native.Neighbours,
        transposed: bool,
    ) -> torch.Tensor:
        ctx.native = kernel, neighbours, not transposed
        ctx.save_for_backward(sites)
        product = kernel.vjp if transposed else kernel.jvp
        return vector.new_tensor(product(neighbours, vector.numpy(force=True)))

    @staticmethod
    def backward(ctx: Any, vector: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (sites,) = ctx.saved_tensors
        return (
            _Jacobian.apply(vector, sites, *ctx.native),
            torch.zeros_like(sites),
            None,
            None,
            None,
        )


class _Fixed(torch.autograd.Function):
    """Runs backwards only when a second derivative in the positions is asked for, and refuses."""

    @staticmethod
    def forward(ctx: Any, sites: torch.Tensor) -> torch.Tensor:
        return sites.clone()

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError(
            "The descriptor has no second derivative with respect to positions. For a loss on "
            "forces, call loss.backward(inputs=list(network.parameters()))."
        )
