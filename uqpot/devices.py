"""Names of devices, and where the CUDA back end lies."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from uqpot.errors import InputError

if TYPE_CHECKING:
    import torch

CUDA_LIBRARY = Path(__file__).parent / "lib" / "libuqpot_cuda.so"


def gpu_index(device: object) -> int | None:
    """None for "cpu", 0 for "cuda", and N for "cuda:N"."""
    found = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))
    if found is None:
        raise InputError(f"Unknown device '{device}'. Choose from: cpu, cuda, cuda:N.")
    return int(found[2] or 0) if found[1] else None


def stream_of(tensor: "torch.Tensor") -> int:
    """torch's current stream on the tensor's GPU."""
    import torch

    return torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
