"""Positions in and results out as arrays that stay on their device."""

from collections.abc import Iterable
from typing import Any

import torch
from ase import Atoms

from uqpot.devices import gpu_index, stream_of
from uqpot.errors import InputError
from uqpot.potentials.model.predictor import Predictor, needs_of
from uqpot.potentials.model.runners import DeviceRunner

_ON_HOST_ONLY = {"force_sigma_raw", "stress_sigma", "charges", "born_charges"}


def checked_positions(array: Any, atoms: Atoms, device: str) -> torch.Tensor:
    if not hasattr(array, "__dlpack__"):
        raise InputError(f"positions must be an array with DLPack, and not {type(array).__name__}.")
    positions = array.detach() if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
    if positions.shape != (len(atoms), 3) or positions.dtype not in (torch.float32, torch.float64):
        raise InputError(
            f"positions must be {len(atoms)} × 3 numbers in float32 or float64, and are "
            f"{tuple(positions.shape)} in {positions.dtype}."
        )
    index, found = gpu_index(device), positions.device
    if (found.type, found.index or 0) != ("cpu" if index is None else "cuda", index or 0):
        raise InputError(f"positions are on {found}, and the calculator is on {device}.")
    return positions


def evaluate(
    predictor: Predictor, atoms: Atoms, positions: torch.Tensor, names: Iterable[str]
) -> dict[str, torch.Tensor]:
    wanted = predictor.wanted(names) or set()
    for name in wanted & _ON_HOST_ONLY:
        raise InputError(f"{name} comes only from get_property.")
    if isinstance(runner := predictor.runner, DeviceRunner) and len(atoms):
        needs, exact = needs_of(wanted), positions.double().contiguous()
        arrays = {k: exact.new_empty(len(atoms), *shape) for k, shape in needs.by_atom.items()}
        structure = predictor.prepared(atoms, wanted, True)._replace(positions=exact.data_ptr())
        into = {name: array.data_ptr() for name, array in arrays.items()}
        totals = runner.evaluate([structure], needs, into, stream_of(exact))
        results = predictor.named(atoms, arrays | {name: each[0] for name, each in totals.items()})
    else:
        moved = Atoms(atoms.numbers, positions.numpy(force=True), cell=atoms.cell, pbc=atoms.pbc)
        moved.info["charge"] = predictor.total_charge(atoms)
        results = predictor.predict(moved, wanted)
    return {
        name: torch.as_tensor(results[name], dtype=positions.dtype, device=positions.device)
        for name in wanted
    }
