"""Frames as tensors: network inputs, their derivatives, and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqpot.descriptors.acsf import ACSF, VOIGT, PairJacobian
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
    forces: Slopes  # of each atom of the batch
    stress: Slopes | None  # of each frame


class Label(NamedTuple):
    values: Tensor
    known: Tensor  # 0 where the label is missing; it broadcasts against values


@dataclass
class Batch:
    parts: dict[int, Part]  # by element index
    frame_of_atom: Tensor
    n_atoms: Tensor  # (frames,)
    volumes: Tensor  # (frames,)
    energy: Label  # (frames,), less the reference energies
    forces: Label  # (atoms, 3)
    stress: Label  # (frames, 6)


@dataclass(frozen=True)
class Featuriser:
    """Everything that turns a frame into tensors."""

    acsf: ACSF
    input_maps: Sequence[InputMap]
    reference_energies: np.ndarray
    use_stress: bool = True
    dtype: torch.dtype = torch.float32

    def batch(self, frames: Sequence[Frame]) -> Batch:
        counts = np.array([len(frame.atoms) for frame in frames])
        elements = [self.acsf.element_indices(frame.atoms.numbers) for frame in frames]
        element_of_atom = np.concatenate(elements)
        frame_of_atom = np.repeat(np.arange(len(frames)), counts)
        stresses = [frame.stress if self.use_stress else None for frame in frames]
        volumes = np.array([frame.atoms.cell.volume or 1.0 for frame in frames])
        pairs = _joined([self.acsf.jacobian(frame.atoms) for frame in frames])
        stressed = volumes if any(stress is not None for stress in stresses) else None
        energies = [
            None if frame.energy is None else [frame.energy - self.reference_energies[own].sum()]
            for frame, own in zip(frames, elements, strict=True)
        ]
        return Batch(
            {
                int(index): self._part(index, element_of_atom, frame_of_atom, pairs, stressed)
                for index in np.unique(element_of_atom)
            },
            torch.as_tensor(frame_of_atom),
            torch.tensor(counts, dtype=self.dtype),
            torch.tensor(volumes, dtype=self.dtype),
            self._label(energies, [(1,)] * len(frames)),
            self._label([frame.forces for frame in frames], [(n, 3) for n in counts]),
            self._label(stresses, [(1, 6)] * len(frames)),
        )

    def _label(self, given: Sequence, shapes: Sequence[tuple[int, ...]]) -> Label:
        labelled = list(zip(given, shapes, strict=True))
        values = [np.zeros(shape) if v is None else np.reshape(v, shape) for v, shape in labelled]
        known = [np.full(shape, v is not None) for v, shape in labelled]
        return Label(*(torch.tensor(np.concatenate(x), dtype=self.dtype) for x in (values, known)))

    def _part(
        self,
        element: int,
        element_of_atom: np.ndarray,
        frame_of_atom: np.ndarray,
        pairs: PairJacobian,
        volumes: np.ndarray | None,
    ) -> Part:
        shift, matrix = self.input_maps[element]
        size, n_atoms = len(shift), len(element_of_atom)
        atoms = np.flatnonzero(element_of_atom == element)
        own = np.flatnonzero(element_of_atom[pairs.centres] == element)
        centres = np.searchsorted(atoms, pairs.centres[own])
        derivatives = torch.as_tensor(pairs.derivatives)[..., :size]
        if len(own) < len(derivatives):
            derivatives = derivatives[own]
        derivatives = (derivatives @ torch.as_tensor(matrix).T).to(self.dtype)
        inputs = torch.as_tensor(pairs.values[atoms, :size] - shift) @ torch.as_tensor(matrix).T

        # A pair pushes its neighbour one way and its centre the other.
        targets = np.concatenate([pairs.neighbours[own], pairs.centres[own]])
        sources, _, slots = _padded(targets, np.tile(centres, 2), n_atoms)
        directions = derivatives.new_zeros(sources.numel(), 3, size)
        directions.index_add_(0, slots[: len(own)], derivatives, alpha=-1)
        directions.index_add_(0, slots[len(own) :], derivatives)
        forces = Slopes(
            sources, directions.unflatten(0, sources.shape).transpose(1, 2).contiguous()
        )

        n_frames = frame_of_atom[-1] + 1
        in_frame, present, slots = _padded(frame_of_atom[atoms], np.arange(len(atoms)), n_frames)
        stress = None
        if volumes is not None:
            vectors = pairs.vectors[own] / volumes[frame_of_atom[pairs.centres[own]], None]
            strained = derivatives[:, VOIGT[0]] * derivatives.new_tensor(vectors[:, VOIGT[1], None])
            directions = derivatives.new_zeros(in_frame.numel(), 6, size)
            directions.index_add_(0, slots[centres], strained)
            stress = Slopes(
                in_frame, directions.unflatten(0, in_frame.shape).transpose(1, 2).contiguous()
            )
        present = present.to(self.dtype)
        return Part(
            torch.as_tensor(atoms), inputs.to(self.dtype), in_frame, present, forces, stress
        )


class Batches(Sequence[Batch]):
    """Frames in batches of about ``batch_atoms``. Those that overflow ``budget`` bytes are
    recomputed on each use."""

    def __init__(
        self, featuriser: Featuriser, frames: Sequence[Frame], batch_atoms: int, budget: float
    ) -> None:
        self._featuriser, self._budget = featuriser, budget
        self._cache: dict[int, Batch] = {}
        self._frames: list[list[Frame]] = []
        filled = batch_atoms
        for frame in frames:
            if filled >= batch_atoms:
                self._frames.append([])
                filled = 0
            self._frames[-1].append(frame)
            filled += len(frame.atoms)

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Batch:  # type: ignore[override]
        if index in self._cache:
            return self._cache[index]
        batch = self._featuriser.batch(self._frames[index])
        slopes = [s for part in batch.parts.values() for s in (part.forces, part.stress) if s]
        size = sum(each.directions.nbytes for each in slopes)
        if size <= self._budget:
            self._budget -= size
            self._cache[index] = batch
        return batch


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
