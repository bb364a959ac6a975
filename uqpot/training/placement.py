"""Training makes every tensor on torch's default device, which this module sets."""

from contextlib import AbstractContextManager, nullcontext

import torch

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


def seeded(seed: int) -> torch.Generator:
    return torch.Generator(torch.empty(0).device).manual_seed(seed)
