"""Training makes every tensor on torch's default device, which this module sets."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from uqpot.devices import gpu_index
from uqpot.errors import InputError


def placed_on(device: str) -> AbstractContextManager[object]:
    index = gpu_index(device)
    if index is None:
        return nullcontext()
    if torch.version.cuda is None:
        raise InputError(
            f"Training on {device} needs a CUDA build of torch, not {torch.__version__}."
        )
    if index >= torch.cuda.device_count():
        raise InputError(
            f"There is no GPU {index}: torch sees {torch.cuda.device_count()}. "
            "Check the NVIDIA driver."
        )
    return torch.device("cuda", index)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For steps so small that more of torch's threads would only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def seeded(seed: int) -> torch.Generator:
    """On the CPU whatever the device, so that every device makes the same draws."""
    return torch.Generator().manual_seed(seed)


@torch.no_grad()
def assign(parameters: Sequence[nn.Parameter], weights: Tensor) -> None:
    """Copy one flat vector into the parameters, which keep their type and device."""
    sizes = [parameter.numel() for parameter in parameters]
    if sum(sizes) != len(weights):
        raise InputError("The checkpoint holds a network of another size. Leave out --resume.")
    for parameter, piece in zip(parameters, weights.split(sizes), strict=True):
        parameter.copy_(piece.view_as(parameter))
