"""Frames as batches of geometry. Nothing is kept but pairs, since the descriptor keeps changing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from uqpot.descriptors.learned import Pairs, Shape
from uqpot.potentials.data import survey
from uqpot.potentials.data.batched import TrainingSet, sample_of
from uqpot.potentials.data.batches import Batch, Batcher, Geometry
from uqpot.potentials.data.store import Batches
from uqpot.potentials.kinds.learned.bonds import stretched
from uqpot.potentials.kinds.learned.recipe import Recipe
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame
from uqpot.structures.readers import blaming

_WATCHED_ATOMS, _SAMPLED_ATOMS, _NOVELTY_ATOMS = 3000, 16_000, 64_000
_BOUND_BATCH = 120  # atoms


@dataclass(frozen=True, kw_only=True)
class PairFinder(Batcher):
    """Turns frames into batches of pairs."""

    descriptor: Shape

    def batch(self, frames: Sequence[Frame], slopes: bool = True) -> Batch:
        found, start = [], 0
        for frame in frames:
            with blaming(frame.origin):
                own = self.descriptor.pairs(frame.atoms)
            found.append(own._replace(neighbours=own.neighbours + start))
            start += len(frame.atoms)
        *indices, vectors = (np.concatenate(each) for each in zip(*found, strict=True))
        indices[2], occurring = _renumbered(indices[2], len(self.descriptor.elements))
        counts, neighbours, kinds = (torch.as_tensor(each, dtype=torch.int32) for each in indices)
        pairs = Pairs(counts, neighbours, kinds, torch.as_tensor(vectors, dtype=self.dtype))
        numbers = np.concatenate([frame.atoms.numbers for frame in frames])
        one_hot = np.eye(len(self.descriptor.elements))[self.descriptor.element_indices(numbers)]
        stressed = self.use_stress and any(frame.stress is not None for frame in frames)
        batch = self.labelled(frames)
        elements = torch.as_tensor(one_hot, dtype=self.dtype)
        batch.geometry = Geometry(pairs, elements, stressed, occurring, [f.atoms for f in frames])
        return batch


def _renumbered(kinds: np.ndarray, n_elements: int) -> tuple[np.ndarray, torch.Tensor | None]:
    """Splines for all pairs of 89 elements would cost many times the rest of a step. Where it
    at least halves the table's side, the kinds that occur fill a small square table."""
    occurring, renumbered = np.unique(kinds, return_inverse=True)
    side = math.isqrt(len(occurring)) + 1
    if 2 * side > n_elements:
        return kinds, None
    square = np.resize(occurring, (side, side))
    return renumbered, torch.as_tensor(np.array(np.divmod(square, n_elements)))


class PairSet(TrainingSet[PairFinder]):
    """Novelty is measured from ``wide_sample``. The energies of ``bounds`` are lower bounds."""

    def __init__(
        self,
        recipe: Recipe,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: TrainingOptions,
    ) -> None:
        self.recipe, self.wide_sample = recipe, sample_of(frames, _NOVELTY_ATOMS)
        energies = [frame.energy for frame in frames]
        finder = PairFinder(
            descriptor=recipe.shape,
            reference_energies=survey.energies_per_element(recipe.shape, frames, energies),
            use_stress=settings.stress_weight > 0,
            group_weights=settings.group_weights,
        )
        sample, stand_ins = (sample_of(frames, n) for n in (_SAMPLED_ATOMS, _WATCHED_ATOMS))
        super().__init__(finder, frames, watched, sample, settings, stand_ins)
        loose = stretched(frames) if recipe.molecular and settings.zbl else []
        self.bounds = Batches(finder, loose, _BOUND_BATCH, math.inf)
