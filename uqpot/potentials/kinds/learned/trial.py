"""Finds out whether a second hop helps, from two short fits that are tested on held-out frames.

It helps where the model is too small for its data. Where the data is too small for the model, it
only fits the training frames better.
"""

from collections.abc import Sequence

from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.data.dataset import splits
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.joint_fit import LearnedFitter
from uqpot.potentials.kinds.learned.recipe import Recipe
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame

_FOLDS, _LENGTH = 5, 0.1  # of the usual steps
_GAIN = 0.9  # of the error without it. A short fit flatters the larger model.


def hop_gains(recipe: Recipe, frames: Sequence[Frame], options: TrainingOptions) -> bool:
    folds = splits(frames, _FOLDS, options.seed, by_group=True)
    for kept, left_out in (fold for fold in folds if any(f.has_force.any() for f in fold[1])):
        data, errors = PairSet(recipe, kept, left_out, options), []
        for second_hop in (False, True):
            data.recipe = recipe._replace(second_hop=second_hop)
            fitter = LearnedFitter(data, TrainingRun(False), length=_LENGTH)
            errors.append(fitter.validation_error(options))
        return errors[1] < _GAIN * errors[0]
    return False
