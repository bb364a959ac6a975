"""Training frames made ready for the optimisers."""

import copy
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np

from uqpot.potentials.data import survey
from uqpot.potentials.data.batches import Batcher
from uqpot.potentials.data.store import Batches
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame

_WATCHED_ATOMS = 30_000
Kind = TypeVar("Kind", bound=Batcher)


class TrainingSet(Generic[Kind]):
    """``watched`` frames steer the schedule and pick the best epoch. With none, the training frames
    do, or only the ``stand_ins`` among them. Scalings and posteriors come from ``sample``.
    """

    def __init__(
        self,
        featuriser: Kind,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        sample: Sequence[Frame],
        settings: TrainingOptions,
        stand_ins: Sequence[Frame] | None = None,
        cache: Path | None = None,
    ) -> None:
        self.featuriser, self.frames, self.sample = featuriser, frames, sample
        spare = settings.memory_gb * 1e9 - _other_bytes([*frames, *watched])

        def batched(part: Sequence[Frame], held: bool = True) -> Batches:
            order = np.random.default_rng(settings.seed).permutation(len(part))
            budget = held * spare * len(part) / (len(frames) + len(watched))
            shuffled = [part[k] for k in order]
            return Batches(self.featuriser, shuffled, settings.batch_atoms, budget, cache)

        self._batched = batched
        self.batches, self.validates = batched(frames), bool(watched)
        self.watched = batched(sample_of(watched, _WATCHED_ATOMS)) if watched else self.batches
        if not watched and stand_ins is not None and len(stand_ins) < len(frames):
            self.watched = batched(stand_ins)
        whole = len(self.sample) == len(frames)
        self.sample_batches = self.batches if whole else batched(self.sample, held=False)
        forces = np.concatenate([frame.known_forces for frame in frames])
        self.force_rms, self.n_forces = max(float(np.sqrt(np.mean(forces**2))), 1e-6), forces.size

    def for_twin(self) -> Self:
        """Model-labelled frames have the labels of that model's twin."""
        if not any(frame.twin for frame in self.frames):
            return self
        own = copy.copy(self)
        own.batches = self._batched([frame.twin or frame for frame in self.frames])
        own.sample_batches = self._batched([f.twin or f for f in self.sample], held=False)
        own.watched = self.watched if self.validates else own.sample_batches
        return own


def sample_of(frames: Sequence[Frame], n_atoms: int) -> Sequence[Frame]:
    """Frames at random, in their order, until each element has its share of about ``n_atoms``
    with forces. A rare element keeps all of its frames."""
    if sum(len(frame.atoms) for frame in frames) <= n_atoms:
        return frames
    share, chosen = n_atoms / len(survey.elements_of(frames)), []
    taken: Counter[int] = Counter()
    for index in np.random.default_rng(0).permutation(len(frames)):
        numbers = frames[index].atoms.numbers.tolist()
        if any(taken[number] < share for number in set(numbers)):
            chosen.append(index)
            taken.update(frames[index].atoms.numbers[frames[index].has_force].tolist())
    return [frames[index] for index in sorted(chosen)]


def _other_bytes(frames: Sequence[Frame]) -> float:
    """What the process needs beside stored derivatives: libraries, work arrays and the frames."""
    return 1.4e9 + sum(4000 + 200 * len(frame.atoms) for frame in frames)
