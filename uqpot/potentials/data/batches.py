"""Frames as tensors: network inputs, their derivatives, and labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.base import VOIGT, Neighbourhood, PairJacobian
from uqpot.descriptors.learned import Pairs
from uqpot.files import fingerprint
from uqpot.potentials.fit.fixed.products import Products
from uqpot.structures.labels import Frame


class InputMap(NamedTuple):
    """From one element's descriptor to its network's input: ``matrix @ (values - shift)``."""

    shift: np.ndarray
    matrix: np.ndarray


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


class Label(NamedTuple):
    values: Tensor
    known: Tensor  # the square root of each value's weight: 0 where the label is missing


class Geometry(NamedTuple):
    """What a learned descriptor is computed from."""

    pairs: Pairs[Tensor]
    elements: Tensor  # (atoms, elements), one-hot
    stressed: bool  # whether any frame has a stress to fit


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
    products: Products | None = None  # in place of the parts' slopes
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
        elements = [self.descriptor._element_indices(frame.atoms.numbers) for frame in frames]
        energies = [
            None if frame.energy is None else [frame.energy - self.reference_energies[own].sum()]
            for frame, own in zip(frames, elements, strict=True)
        ]
        stresses = [frame.stress if self.use_stress else None for frame in frames]
        roots = np.sqrt(self._weights(frames))
        return Batch(
            torch.as_tensor(np.repeat(np.arange(len(frames)), counts)),
            torch.tensor(counts, dtype=self.dtype),
            torch.tensor(_volumes(frames), dtype=self.dtype),
            self._label(energies, [(1,)] * len(frames), roots),
            self._label([frame.forces for frame in frames], [(n, 3) for n in counts], roots),
            self._label(stresses, [(1, 6)] * len(frames), roots),
        )

    def fingerprint(self, frames: Sequence[Frame]) -> str:
        """Of all that shapes the frames' batches besides their own numbers."""
        options = self.descriptor, self.use_stress, self.dtype, self._weights(frames)
        return fingerprint(*options, self.reference_energies)

    def _weights(self, frames: Sequence[Frame]) -> np.ndarray:
        return np.array([self.group_weights.get(frame.group() or "", 1.0) for frame in frames])

    def _label(
        self, given: Sequence, shapes: Sequence[tuple[int, ...]], roots: np.ndarray
    ) -> Label:
        labelled = list(zip(given, shapes, roots, strict=True))
        values = [np.zeros(size) if v is None else np.reshape(v, size) for v, size, _ in labelled]
        known = [np.full(size, root * (v is not None)) for v, size, root in labelled]
        return Label(*(torch.tensor(np.concatenate(x), dtype=self.dtype) for x in (values, known)))


@dataclass(frozen=True, kw_only=True)
class Featuriser(Batcher):
    """For fixed functions."""

    descriptor: ACSF
    input_maps: Sequence[InputMap]

    def batch(self, frames: Sequence[Frame], slopes: bool = True) -> Batch:
        """Without ``slopes``, the engine forms each product with the derivatives when it is due."""
        acsf, structures = self.descriptor, [frame.atoms for frame in frames]
        elements = np.concatenate([acsf._element_indices(atoms.numbers) for atoms in structures])
        frame_of_atom = np.repeat(np.arange(len(frames)), [len(atoms) for atoms in structures])
        stressed = self.use_stress and any(frame.stress is not None for frame in frames)
        batch, volumes = self.labelled(frames), _volumes(frames) if stressed else None
        source: PairJacobian | Products
        if slopes:
            source = _joined([acsf.jacobian(atoms) for atoms in structures])
        else:
            matrices = [torch.tensor(each.matrix, dtype=self.dtype) for each in self.input_maps]
            source = batch.products = Products(acsf, structures, matrices)
        for index in np.unique(elements).tolist():
            batch.parts[index] = self._part(index, elements, frame_of_atom, source, volumes)
        return batch

    def fingerprint(self, frames: Sequence[Frame]) -> str:
        maps = (array for each in self.input_maps for array in each)
        return fingerprint(super().fingerprint(frames), *maps)

    def _part(
        self,
        element: int,
        element_of_atom: np.ndarray,
        frame_of_atom: np.ndarray,
        pairs: PairJacobian | Products,
        volumes: np.ndarray | None,
    ) -> Part:
        shift, matrix = self.input_maps[element]
        size, n_atoms, n_frames = len(shift), len(element_of_atom), frame_of_atom[-1] + 1
        atoms = np.flatnonzero(element_of_atom == element)
        inputs = torch.as_tensor(pairs.values[atoms, :size] - shift) @ torch.as_tensor(matrix).T
        in_frame, present, places = _padded(frame_of_atom[atoms], np.arange(len(atoms)), n_frames)
        part = Part(
            torch.as_tensor(atoms),
            inputs.to(self.dtype),
            in_frame,
            present.to(self.dtype),
            None,
            None,
        )
        if isinstance(pairs, Products):
            return part

        own = np.flatnonzero(element_of_atom[pairs.centres] == element)
        centres = np.searchsorted(atoms, pairs.centres[own])
        derivatives = torch.as_tensor(pairs.derivatives)[..., :size]
        if len(own) < len(derivatives):
            derivatives = derivatives[own]
        derivatives = (derivatives @ torch.as_tensor(matrix).T).to(self.dtype)

        # A pair pushes its neighbour one way and its centre the other.
        targets = np.concatenate([pairs.neighbours[own], pairs.centres[own]])
        sources, _, slots = _padded(targets, np.tile(centres, 2), n_atoms)
        directions = derivatives.new_zeros(sources.numel(), 3, size)
        directions.index_add_(0, slots[: len(own)], derivatives, alpha=-1)
        directions.index_add_(0, slots[len(own) :], derivatives)
        forces = Slopes(
            sources, directions.unflatten(0, sources.shape).transpose(1, 2).contiguous()
        )

        stress = None
        if volumes is not None:
            vectors = pairs.vectors[own] / volumes[frame_of_atom[pairs.centres[own]], None]
            strained = derivatives[:, VOIGT[0]] * derivatives.new_tensor(vectors[:, VOIGT[1], None])
            directions = derivatives.new_zeros(in_frame.numel(), 6, size)
            directions.index_add_(0, places[centres], strained)
            stress = Slopes(
                in_frame, directions.unflatten(0, in_frame.shape).transpose(1, 2).contiguous()
            )
        return part._replace(forces=forces, stress=stress)


def _volumes(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.atoms.cell.volume or 1.0 for frame in frames])


def _joined(frames: Sequence[PairJacobian]) -> PairJacobian:
    starts = np.cumsum([0, *(len(frame.values) for frame in frames[:-1])])
    moved = [
        frame._replace(centres=frame.centres + start, neighbours=frame.neighbours + start)
        for frame, start in zip(frames, starts, strict=True)
    ]
    return PairJacobian(*map(np.concatenate, zip(*moved, strict=True)))


def _padded(rows: np.ndarray, items: np.ndarray, n_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's distinct items, a mask of the entries in use, and each item's flat position."""
    base = items.max(initial=0) + 1
    distinct, inverse = np.unique(rows.astype(np.int64) * base + items, return_inverse=True)
    row = distinct // base
    column = np.arange(len(distinct)) - np.searchsorted(row, row)
    table = np.zeros((n_rows, column.max(initial=0) + 1), dtype=np.int64)
    used = np.zeros(table.shape, dtype=bool)
    table[row, column], used[row, column] = distinct % base, True
    positions = (row * table.shape[1] + column)[inverse]
    return torch.as_tensor(table), torch.as_tensor(used), torch.as_tensor(positions)
