"""Names of devices, and where the CUDA back end lies."""

import re
from pathlib import Path

from uqpot.errors import InputError

CUDA_LIBRARY = Path(__file__).parent / "lib" / "libuqpot_cuda.so"


def gpu_index(device: object) -> int | None:
    """None for "cpu", 0 for "cuda", and N for "cuda:N"."""
    found = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))
    if found is None:
        raise InputError(f"Unknown device '{device}'. Choose from: cpu, cuda, cuda:N.")
    return int(found[2] or 0) if found[1] else None
