"""Stands in for a CUDA build of torch. Tensors on "cuda" lie in the host's memory, and are marked.

What a GPU refuses is refused: mixing them with the CPU's tensors or with arrays, reading them as
arrays, and drawing them from the CPU's generator.
"""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device

GPU = torch.device("cuda", 0)
_COPY = {"as_tensor", "tensor", "new_tensor", "to", "cpu"}
_LIKE_THE_FIRST = {"copy_", "view_as"}
_MAY_MIX = _COPY | _LIKE_THE_FIRST
_INDEXING = {"__getitem__", "__setitem__"}
_NO_SCALARS = {"stack", "cat"}


def on_gpu(thing):
    return isinstance(thing, Tensor) and getattr(thing.untyped_storage(), "on_gpu", False)


def _flat(things):
    return [x for each in things for x in (each if isinstance(each, list | tuple) else [each])]


class MarkedTensors(TorchFunctionMode):
    _has_marked = False

    def __torch_function__(self, function, _, args=(), options=None):
        name, options = function.__name__, dict(options or {})
        if not (self._has_marked or _device.CURRENT_DEVICE or name == "to" or "device" in options):
            return function(*args, **options)  # Tests also train on the CPU, and should not wait.
        with torch._C.DisableTorchFunction():
            if name == "__get__" and (kind := function.__self__.__name__) in ("device", "is_cuda"):
                if on_gpu(args[0]):
                    return GPU if kind == "device" else True
                return function(*args)
            if function is torch.device:
                return function(*args, **options)
            given = _flat([*args, *options.values()])
            starts_there = any(map(on_gpu, given))
            args, ends_there = _destination(function, args, options, starts_there)
            _check(name, args, options, given, starts_there, ends_there)
            moves = name in _COPY and ends_there != on_gpu(args[name == "new_tensor"])
        found = function(*args, **options)
        with torch._C.DisableTorchFunction():
            found = found.clone() if moves else found
            for each in _flat([found]) if ends_there else ():
                if isinstance(each, Tensor):
                    each.untyped_storage().on_gpu = self._has_marked = True
        return found


def _destination(function, args, options, starts_there):
    """Whether the result is on the GPU. The arguments then name the CPU in its place."""
    name, device = function.__name__, options.get("device")
    if function in _device._device_constructors():
        device = device or _device.CURRENT_DEVICE
    if name == "to" and args[1:]:
        if isinstance(args[1], Tensor):
            return args, on_gpu(args[1])
        if isinstance(args[1], str | torch.device) and torch.device(args[1]).type != "meta":
            return (args[0], "cpu", *args[2:]), torch.device(args[1]).type == "cuda"
    if name in _LIKE_THE_FIRST:
        return args, on_gpu(args[0])
    if device is None:
        return args, starts_there and name != "cpu"
    there = torch.device(device).type == "cuda"
    options["device"] = "cpu" if there else device
    return args, there


def _check(name, args, options, given, starts_there, ends_there):
    if ends_there and options.get("generator"):
        raise RuntimeError(f"{name} draws on the GPU from the CPU's generator.")
    if not starts_there or name in _MAY_MIX:
        return
    if name == "__array__" or (name == "numpy" and not options.get("force")):
        raise TypeError("A tensor on the GPU is read as an array.")
    if name in _INDEXING and on_gpu(args[0]):
        return
    in_place = name in _INDEXING or (name.endswith("_") and not name.endswith("__"))
    for each in given:
        if isinstance(each, Tensor | np.ndarray) and not on_gpu(each):
            is_target = in_place and each is args[0]
            if each.ndim or is_target or name in _NO_SCALARS:
                raise RuntimeError(f"{name} mixes the GPU's tensors with the CPU's.")
