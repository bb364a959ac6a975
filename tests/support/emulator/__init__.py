"""The CUDA back end's source, built for the host."""

import ctypes
import subprocess
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
BUILD = HERE.parents[2] / "build/emulator"


def built(kind="kernels"):
    BUILD.mkdir(parents=True, exist_ok=True)
    with FileLock(BUILD / "lock"):
        subprocess.run(["make", "-s", "-C", HERE, kind], check=True)
    return BUILD / f"{kind}.so"


def traffic(call):
    """What a call asks of the device: waits, bytes up, bytes down and launches."""
    counts = (ctypes.c_long * 4).in_dll(ctypes.CDLL(str(built())), "uqpot_emulator_counts")
    before = list(counts)
    call()
    return [now - then for now, then in zip(counts, before, strict=True)]
