"""Training frames made ready for the optimisers."""

from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.potentials.data import survey as preparation
from uqpot.potentials.data.batches import Batcher, Featuriser, InputMap
from uqpot.potentials.data.store import Batches
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import novelty_map, whitening, z_scores

_WHITENING_FLOOR = 1e-2
_CONTRAST_PRIOR = 0.1
_SAMPLED_ATOMS = 120_000  # over all elements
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
        settings: Settings,
        stand_ins: Sequence[Frame] | None = None,
    ) -> None:
        self.featuriser, self.frames, self.sample = featuriser, frames, sample
        spare = settings.memory_gb * 1e9 - _other_bytes([*frames, *watched])

        def batched(part: Sequence[Frame], held: bool = True) -> Batches:
            order = np.random.default_rng(settings.seed).permutation(len(part))
            budget = held * spare * len(part) / (len(frames) + len(watched))
            shuffled = [part[k] for k in order]
            return Batches(self.featuriser, shuffled, settings.batch_atoms, budget, settings.cache)

        self.batches, self.validates = batched(frames), bool(watched)
        self.watched = batched(sample_of(watched, _SAMPLED_ATOMS // 4)) if watched else self.batches
        if not watched and stand_ins is not None and len(stand_ins) < len(frames):
            self.watched = batched(stand_ins)
        whole = len(self.sample) == len(frames)
        self.sample_batches = self.batches if whole else batched(self.sample, held=False)
        forces = np.concatenate([frame.forces for frame in frames if frame.forces is not None])
        self.force_rms, self.n_forces = max(float(np.sqrt(np.mean(forces**2))), 1e-6), forces.size


class FixedSet(TrainingSet[Featuriser]):
    """An ``existing`` model lends its reference energies and its functions' scales."""

    def __init__(
        self,
        acsf: ACSF,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: Settings,
        existing: Parameters | None = None,
    ) -> None:
        sample = sample_of(frames, _SAMPLED_ATOMS)
        maps, self.novelty_maps = [], []
        for index, each in enumerate(preparation.descriptor_samples(acsf, sample)):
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
            references = preparation.energies_per_element(acsf, frames, [f.energy for f in frames])
        else:
            references = np.array([element.reference_energy for element in existing.elements])
        featuriser = Featuriser(
            descriptor=acsf,
            input_maps=maps,
            reference_energies=references,
            use_stress=settings.stress_weight > 0,
            group_weights=settings.group_weights,
        )
        super().__init__(featuriser, frames, watched, sample, settings)


def sample_of(frames: Sequence[Frame], n_atoms: int) -> Sequence[Frame]:
    """Frames at random, in their order, until each element has its share of about ``n_atoms``
    with forces. A rare element keeps all of its frames."""
    if sum(len(frame.atoms) for frame in frames) <= n_atoms:
        return frames
    share, chosen = n_atoms / len(preparation.elements_of(frames)), []
    taken: Counter[int] = Counter()
    for index in np.random.default_rng(0).permutation(len(frames)):
        numbers = frames[index].atoms.numbers.tolist()
        if any(taken[number] < share for number in set(numbers)):
            chosen.append(index)
            taken.update(numbers if frames[index].forces is not None else ())
    return [frames[index] for index in sorted(chosen)]


def _priors(acsf: ACSF, centre: str) -> np.ndarray:
    """Small for functions that contrast the neighbours' elements. Where the data cannot tell those
    from the uniform ones, as in a pure metal, what is learned then holds for any neighbour."""
    contrasts = [len(set(row)) > 1 for row in acsf.weights]
    orders = [sum(contrasts[k] for k in f.weightings) for f in acsf.functions if f.centre == centre]
    return _CONTRAST_PRIOR ** np.array(orders)


def _other_bytes(frames: Sequence[Frame]) -> float:
    """What the process needs beside stored derivatives: libraries, work arrays and the frames."""
    return 1.4e9 + sum(4000 + 200 * len(frame.atoms) for frame in frames)
