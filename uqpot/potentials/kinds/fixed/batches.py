"""Frames as batches of fixed functions' values, whitened, with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.base import VOIGT, PairJacobian
from uqpot.files import fingerprint
from uqpot.potentials.data import survey
from uqpot.potentials.data.batched import TrainingSet, sample_of
from uqpot.potentials.data.batches import Batch, Batcher, Part, Slopes, volumes_of
from uqpot.potentials.kinds.fixed.options import FixedOptions
from uqpot.potentials.kinds.fixed.products import Products
from uqpot.potentials.model.model_file import Parameters
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import novelty_map, whitening, z_scores

_WHITENING_FLOOR = 1e-2
_CONTRAST_PRIOR = 0.1
_SAMPLED_ATOMS = 120_000  # over all elements


class InputMap(NamedTuple):
    """From one element's descriptor to its network's input: ``matrix @ (values - shift)``."""

    shift: np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Featuriser(Batcher):
    """For fixed functions."""

    descriptor: ACSF
    input_maps: Sequence[InputMap]

    def batch(self, frames: Sequence[Frame], slopes: bool = True) -> Batch:
        """Without ``slopes``, the engine forms each product with the derivatives when it is due."""
        acsf, structures = self.descriptor, [frame.atoms for frame in frames]
        elements = np.concatenate([acsf.element_indices(atoms.numbers) for atoms in structures])
        frame_of_atom = np.repeat(np.arange(len(frames)), [len(atoms) for atoms in structures])
        stressed = self.use_stress and any(frame.stress is not None for frame in frames)
        batch, volumes = self.labelled(frames), volumes_of(frames) if stressed else None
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


class FixedSet(TrainingSet[Featuriser]):
    """An ``existing`` model supplies its reference energies and its functions' scales."""

    def __init__(
        self,
        acsf: ACSF,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: FixedOptions,
        existing: Parameters | None = None,
    ) -> None:
        sample = sample_of(frames, _SAMPLED_ATOMS)
        maps, self.novelty_maps = [], []
        for index, each in enumerate(survey.descriptor_samples(acsf, sample)):
            # An imported network may read a function of size 1e-100, which would look constant.
            gains = np.ones(each.shape[1])
            if existing is not None:
                gains = np.maximum(existing.elements[index].networks[0].input_gains(), gains)
            scaled, whiten = each * gains, settings.scaling == "whiten"
            priors = _priors(acsf, acsf.elements[index])
            matrix = whitening(scaled, _WHITENING_FLOOR, priors) if whiten else z_scores(scaled)
            maps.append(InputMap(each.mean(0), matrix * gains))
            self.novelty_maps.append(novelty_map(scaled - scaled.mean(0)) * np.append(gains, 1))
        if existing is None:
            references = survey.energies_per_element(acsf, frames, [f.energy for f in frames])
        else:
            references = np.array([element.reference_energy for element in existing.elements])
        featuriser = Featuriser(
            descriptor=acsf,
            input_maps=maps,
            reference_energies=references,
            use_stress=settings.stress_weight > 0,
            group_weights=settings.group_weights,
        )
        super().__init__(featuriser, frames, watched, sample, settings, cache=settings.cache)


def _priors(acsf: ACSF, centre: str) -> np.ndarray:
    """Small for functions that contrast the neighbours' elements. Where the data cannot tell those
    from the uniform ones, as in a pure metal, what is learned then holds for any neighbour."""
    contrasts = [len(set(row)) > 1 for row in acsf.weights]
    orders = [sum(contrasts[k] for k in f.weightings) for f in acsf.functions if f.centre == centre]
    return _CONTRAST_PRIOR ** np.array(orders)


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
