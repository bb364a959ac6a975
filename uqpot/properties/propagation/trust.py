"""How far a structure is from a model's training data. Above 1, its energy is not trusted."""

import numpy as np
from ase import Atoms

from uqpot.potentials.model.potential import Model
from uqpot.potentials.trust.landmarks import Landmarks, by_element, median_force


class Remoteness:
    """The larger of two measures of the worst atom, each over its limit: ``novelty``, and the
    distance to the model's landmarks, if its file has them."""

    def __init__(self, model: Model) -> None:
        self._model, self._predictor = model, model.predictor("double")
        arrays, sizes = model.parameters.landmarks, model.descriptor.sizes
        self._landmarks = [
            Landmarks.stored(arrays, *each)
            for each in zip(model.elements, sizes, strict=True)
            if arrays
        ]

    def __call__(self, atoms: Atoms) -> float:
        if len(atoms) == 0:
            return 0.0
        found = self._predictor.predict(atoms, ["forces", "novelty"])
        worst = [found["novelty"].max() / self._model.thresholds(len(atoms), "novelty").save]
        if self._landmarks:
            force = median_force(found["forces"])
            for index, values in by_element(self._model.descriptor, atoms).items():
                worst.append(self._landmarks[index].remoteness(values, force).max())
        return float(np.nan_to_num(np.max(worst), nan=np.inf))
