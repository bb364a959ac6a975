"""Random tensors on torch's default device, from a generator on the CPU.

A GPU's generator gives other numbers, and a run could then not be resumed on another device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def normal(
    shape: Sequence[int], generator: torch.Generator, dtype: torch.dtype | None = None
) -> Tensor:
    return _placed(torch.randn(shape, generator=generator, dtype=dtype, device="cpu"))


def uniform(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Between 0 and 1."""
    return _placed(torch.rand(shape, generator=generator, device="cpu"))


def _placed(drawn: Tensor) -> Tensor:
    return drawn.to(torch.empty(0).device, non_blocking=True)
