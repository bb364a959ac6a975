"""Training frames made ready for the optimisers."""

from collections.abc import Sequence

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.potentials import preparation
from uqpot.potentials.batches import Batches, Featuriser, InputMap
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import novelty_map, whitening, z_scores

_WHITENING_FLOOR = 1e-2


class TrainingSet:
    """``watched`` frames steer Adam's schedule and pick its best epoch; with none, the training
    frames do. ``references`` are an existing model's reference energies, if it must keep them."""

    def __init__(
        self,
        acsf: ACSF,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: Settings,
        references: np.ndarray | None = None,
    ) -> None:
        self.frames = frames
        samples = preparation.descriptor_samples(acsf, frames)
        self.novelty_maps = [novelty_map(each - each.mean(0)) for each in samples]
        whiten = settings.scaling == "whiten"
        maps = [
            InputMap(each.mean(0), whitening(each, _WHITENING_FLOOR) if whiten else z_scores(each))
            for each in samples
        ]
        if references is None:
            references = preparation.energies_per_element(acsf, frames, [f.energy for f in frames])
        self.featuriser = Featuriser(acsf, maps, references, settings.stress_weight > 0)

        def batched(part: Sequence[Frame]) -> Batches:
            order = np.random.default_rng(settings.seed).permutation(len(part))
            budget = settings.memory_gb * 1e9 * len(part) / (len(frames) + len(watched))
            return Batches(self.featuriser, [part[k] for k in order], settings.batch_atoms, budget)

        self.batches = batched(frames)
        self.watched = batched(watched) if watched else self.batches
        forces = np.concatenate([frame.forces for frame in frames if frame.forces is not None])
        self.force_rms = max(float(np.sqrt(np.mean(forces**2))), 1e-6)
