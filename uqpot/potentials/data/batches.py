"""Frames as tensors: network inputs, their derivatives, and labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from ase import Atoms
from torch import Tensor

from uqpot.descriptors.base import Neighbourhood
from uqpot.descriptors.learned import Pairs
from uqpot.files import fingerprint
from uqpot.structures.labels import Frame


class Slopes(NamedTuple):
    """Quantity [t, a] is the sum over k of directions[t, a, k] . dE/d(input of sources[t, k])."""

    sources: Tensor
    directions: Tensor

    def contract(self, gradients: Tensor) -> Tensor:
        """From (centres, sets, inputs) to (t, a, sets)."""
        return self.directions.flatten(2) @ gradients.mT[self.sources].flatten(1, 2)


class Part(NamedTuple):
    """The centres of one element in a batch."""

    atoms: Tensor  # (centres,), indices into the batch's atoms
    inputs: Tensor  # (centres, inputs)
    in_frame: Tensor  # (frames, k), the centres of each frame, padded
    present: Tensor  # (frames, k), 0 on the padding
    forces: Slopes | None  # of each atom of the batch
    stress: Slopes | None  # of each frame


class Contractor(Protocol):
    """Gives what the parts' slopes would give, with none of them stored."""

    def contract(self, gradients: dict[int, Tensor], order: Tensor) -> tuple[Tensor, Tensor]: ...


class Label(NamedTuple):
    values: Tensor
    known: Tensor  # the square root of each value's weight: 0 where the label is missing


class Geometry(NamedTuple):
    """What a learned descriptor is computed from."""

    pairs: Pairs[Tensor]
    elements: Tensor  # (atoms, elements), one-hot
    stressed: bool  # whether any frame has a stress to fit
    # (2, n, n): the centre's and the neighbour's element for each of the pairs' kinds, where those
    # number only the few pairs of elements that occur
    occurring: Tensor | None = None
    structures: Sequence[Atoms] = ()  # for what reaches beyond the pairs


@dataclass
class Batch:
    """Labels, with ``parts`` for fixed functions or ``geometry`` for a learned descriptor."""

    frame_of_atom: Tensor
    n_atoms: Tensor  # (frames,)
    volumes: Tensor  # (frames,)
    energy: Label  # (frames,), less the reference energies
    forces: Label  # (atoms, 3)
    stress: Label  # (frames, 6)
    parts: dict[int, Part] = field(default_factory=dict)  # by element index
    products: Contractor | None = None  # in place of the parts' slopes
    geometry: Geometry | None = None


@dataclass(frozen=True, kw_only=True)
class Batcher(ABC):
    """Turns frames into batches."""

    descriptor: Neighbourhood
    reference_energies: np.ndarray
    use_stress: bool = True
    group_weights: Mapping[str, float] = field(default_factory=dict)
    dtype: torch.dtype = torch.float32

    @abstractmethod
    def batch(self, frames: Sequence[Frame], slopes: bool = True) -> Batch:
        """Without ``slopes``, it need serve only for losses and their gradients."""

    def labelled(self, frames: Sequence[Frame]) -> Batch:
        counts = np.array([len(frame.atoms) for frame in frames])
        elements = [self.descriptor.element_indices(frame.atoms.numbers) for frame in frames]
        energies = [
            None if frame.energy is None else [frame.energy - self.reference_energies[own].sum()]
            for frame, own in zip(frames, elements, strict=True)
        ]
        stresses = [frame.stress if self.use_stress else None for frame in frames]
        roots = np.sqrt(self._weights(frames)).T
        forces = self._label([f.forces for f in frames], [(n, 3) for n in counts], roots[1])
        forces.known[torch.as_tensor(~np.concatenate([f.has_force for f in frames]))] = 0
        return Batch(
            torch.as_tensor(np.repeat(np.arange(len(frames)), counts)),
            torch.tensor(counts, dtype=self.dtype),
            torch.tensor(volumes_of(frames), dtype=self.dtype),
            self._label(energies, [(1,)] * len(frames), roots[0]),
            forces,
            self._label(stresses, [(1, 6)] * len(frames), roots[2]),
        )

    def fingerprint(self, frames: Sequence[Frame]) -> str:
        """Of all that shapes the frames' batches besides their own numbers."""
        options = self.descriptor, self.use_stress, self.dtype, self._weights(frames)
        return fingerprint(*options, self.reference_energies)

    def _weights(self, frames: Sequence[Frame]) -> np.ndarray:
        """(frames, 3): of the energy, the forces and the stress."""
        groups = [self.group_weights.get(frame.group() or "", 1.0) for frame in frames]
        return np.reshape([frame.weights for frame in frames], (-1, 3)) * np.c_[groups]

    def _label(
        self, given: Sequence, shapes: Sequence[tuple[int, ...]], roots: np.ndarray
    ) -> Label:
        labelled = list(zip(given, shapes, roots, strict=True))
        values = [np.zeros(size) if v is None else np.reshape(v, size) for v, size, _ in labelled]
        known = [np.full(size, root * (v is not None)) for v, size, root in labelled]
        return Label(*(torch.tensor(np.concatenate(x), dtype=self.dtype) for x in (values, known)))


def volumes_of(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.atoms.cell.volume or 1.0 for frame in frames])
