"""A GPU on the host: the CUDA back end's source built with g++, and a stand-in for torch's CUDA."""

import ctypes
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock

from support.emulator.tensors import MarkedTensors
from uqpot.descriptors.native_expansion import NativeExpansion
from uqpot.potentials.kinds.learned.potential import EXPANSIONS

HERE = Path(__file__).parent
BUILD = HERE.parents[2] / "build/emulator"


def built(kind="kernels"):
    BUILD.mkdir(parents=True, exist_ok=True)
    with FileLock(BUILD / "lock"):
        subprocess.run(["make", "-s", "-C", HERE, kind], check=True)
    return BUILD / f"{kind}.so"


@contextmanager
def as_gpu():
    """Inside, device "cuda" is the emulator."""
    with pytest.MonkeyPatch.context() as patch, MarkedTensors():
        patch.setenv("UQPOT_CUDA_LIBRARY", str(built()))
        patch.setitem(EXPANSIONS, "cuda", NativeExpansion)
        patch.setattr(torch.version, "cuda", "emulated")
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_name", lambda: "An emulated GPU")
        patch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
        patch.setattr(torch.cuda, "synchronize", lambda: None)
        yield


def traffic(call):
    """What a call asks of the device: waits, bytes up, bytes down and launches."""
    counts = (ctypes.c_long * 4).in_dll(ctypes.CDLL(str(built())), "uqpot_emulator_counts")
    before = list(counts)
    call()
    return [now - then for now, then in zip(counts, before, strict=True)]


def contexts(call):
    """The GPUs that a call opens a context on, in a thread that had none, and whether it leaves
    the thread with one."""
    library = ctypes.CDLL(str(built()))
    opened = (ctypes.c_bool * 2).in_dll(library, "uqpot_emulator_opened")
    current = ctypes.c_void_p.in_dll(library, "uqpot_emulator_context")
    opened[:], current.value = (False, False), None
    call()
    return [index for index, each in enumerate(opened) if each], bool(current.value)
