"""Forces and stress from the engine's vector-Jacobian products, with no stored derivatives."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from ase import Atoms
from torch import Tensor

from uqpot import _native
from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.base import VOIGT

Result = TypeVar("Result")


class Products:
    """Of the structures of one batch. ``values`` is their descriptor, atom after atom."""

    def __init__(self, acsf: ACSF, structures: Sequence[Atoms], matrices: Sequence[Tensor]) -> None:
        exact, quick = acsf._kernel(True, threads=1), acsf._kernel(False, threads=1)
        self._each = _threaded(lambda atoms: _Structure(acsf, atoms, exact, quick), structures)
        self._matrices, self._width = matrices, acsf.width
        self._ends = np.cumsum([len(atoms) for atoms in structures])[:-1]
        self.values = np.concatenate([each.values for each in self._each])

    def contract(self, gradients: dict[int, Tensor], order: Tensor) -> tuple[Tensor, Tensor]:
        """From each element's (centres, sets, inputs), whose joined rows ``order`` puts in the
        batch's order, to forces (atoms, 3, sets) and stress (frames, 6, sets)."""
        seeds = [own @ self._matrices[element] for element, own in gradients.items()]
        padded = [torch.nn.functional.pad(own, (0, self._width - own.shape[2])) for own in seeds]
        sets = [_Contraction.apply(each, self) for each in torch.cat(padded)[order].unbind(1)]
        forces, stress = (torch.stack(each, dim=2) for each in zip(*sets, strict=True))
        return forces, stress

    def pull(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = _threaded(_Structure.pull, self._each, np.split(seeds, self._ends))
        return np.concatenate([each[0] for each in found]), np.stack([each[1] for each in found])

    def push(self, forces: np.ndarray, stress: np.ndarray) -> np.ndarray:
        pieces = np.split(forces, self._ends)
        return np.concatenate(_threaded(_Structure.push, self._each, pieces, stress))


class _Structure:
    def __init__(
        self, acsf: ACSF, atoms: Atoms, exact: _native.Descriptor, quick: _native.Descriptor
    ) -> None:
        self._kernel, self._neighbours = quick, acsf.neighbour_list(atoms)
        self.values = exact.values(self._neighbours)
        self._owners = self._neighbours.owners
        self._sites = atoms.positions[self._owners] + self._neighbours.shifts @ atoms.cell.array
        self._volume = atoms.cell.volume or 1.0

    def pull(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The forces and stress of the energy seeds . values."""
        gradients = self._kernel.vjp(self._neighbours, seeds)
        forces = -np.column_stack([np.bincount(self._owners, axis) for axis in gradients.T])
        return forces, (gradients.T @ self._sites)[VOIGT] / self._volume

    def push(self, forces: np.ndarray, stress: np.ndarray) -> np.ndarray:
        """The transpose of ``pull``."""
        strain = np.zeros((3, 3))
        strain[VOIGT] = stress / self._volume
        return self._kernel.jvp(self._neighbours, self._sites @ strain.T - forces[self._owners])


class _Contraction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, seeds: Tensor, products: Products) -> tuple[Tensor, ...]:
        ctx.products = products
        return tuple(map(seeds.new_tensor, products.pull(seeds.numpy(force=True))))

    @staticmethod
    def backward(ctx: Any, forces: Tensor, stress: Tensor) -> tuple[Tensor, None]:
        pushed = ctx.products.push(forces.numpy(force=True), stress.numpy(force=True))
        return forces.new_tensor(pushed), None


def _threaded(function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """Frames are too small for the engine's own threads, and it releases the GIL."""
    return list(_pool(torch.get_num_threads()).map(function, *arguments))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
