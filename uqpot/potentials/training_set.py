"""Training frames made ready for the optimisers."""

from collections.abc import Sequence

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.potentials import preparation
from uqpot.potentials.batches import Batches, Featuriser, InputMap
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame
from uqpot.uq.whitening import novelty_map, whitening, z_scores

_WHITENING_FLOOR = 1e-2


class TrainingSet:
    """``watched`` frames steer Adam's schedule and pick its best epoch; with none, the training
    frames do. An ``existing`` model lends its reference energies and its functions' scales."""

    def __init__(
        self,
        acsf: ACSF,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: Settings,
        existing: Parameters | None = None,
    ) -> None:
        self.frames = frames
        samples = preparation.descriptor_samples(acsf, frames)
        maps, self.novelty_maps = [], []
        for index, each in enumerate(samples):
            # An imported network may read a function of size 1e-100, which would look constant.
            gains = np.ones(each.shape[1])
            if existing is not None:
                gains = np.maximum(existing.elements[index].networks[0].input_gains(), gains)
            scaled, whiten = each * gains, settings.scaling == "whiten"
            matrix = whitening(scaled, _WHITENING_FLOOR) if whiten else z_scores(scaled)
            maps.append(InputMap(each.mean(0), matrix * gains))
            self.novelty_maps.append(novelty_map(scaled - scaled.mean(0)) * np.append(gains, 1))
        if existing is None:
            references = preparation.energies_per_element(acsf, frames, [f.energy for f in frames])
        else:
            references = np.array([element.reference_energy for element in existing.elements])
        self.featuriser = Featuriser(acsf, maps, references, settings.stress_weight > 0)

        def batched(part: Sequence[Frame]) -> Batches:
            order = np.random.default_rng(settings.seed).permutation(len(part))
            budget = settings.memory_gb * 1e9 * len(part) / (len(frames) + len(watched))
            return Batches(self.featuriser, [part[k] for k in order], settings.batch_atoms, budget)

        self.batches = batched(frames)
        self.watched = batched(watched) if watched else self.batches
        forces = np.concatenate([frame.forces for frame in frames if frame.forces is not None])
        self.force_rms = max(float(np.sqrt(np.mean(forces**2))), 1e-6)
