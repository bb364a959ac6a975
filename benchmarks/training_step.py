"""A step of training on the vector kernels, beside the same step in plain torch and autograd."""

import time
from unittest import mock

import torch
from common import SETS, data, interleaved
from tables import table

from uqpot.optimisers.descent import Descent, Schedule, by_autograd
from uqpot.optimisers.placement import seeded
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.fit.objective import Objective
from uqpot.potentials.kinds.learned import potential as learned_potential
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.gradient import mean_gradient
from uqpot.potentials.kinds.learned.joint_fit import LearnedFitter
from uqpot.potentials.kinds.learned.recipe import choose_recipe
from uqpot.potentials.settings import Settings
from uqpot.structures.readers import read_frames


def row(name: str) -> list[object]:
    frames, settings = read_frames(data() / SETS[name].format("train")), Settings.resolve(None, {})
    prepared = PairSet(choose_recipe(frames, settings), frames, [], settings)
    potential = LearnedFitter(prepared, TrainingRun(False))._random(settings, seeded(0))
    batches, weights = list(prepared.batches)[:25], Weights.given(settings)
    objective = Objective(potential, weights, 1.0, (1.0, 1.0))

    def milliseconds(native: bool) -> float:
        gradients = by_autograd(potential, lambda batch: objective(batch, None))
        if native:
            gradients = lambda batch, _: mean_gradient(potential, batch, weights)[0]  # noqa: E731
        schedule = Schedule(1, 0.001, rule="soap")
        descent = Descent(potential, gradients, batches, float, schedule, seeded(0))
        with mock.patch.dict(learned_potential.EXPANSIONS, clear=not native):
            start = time.process_time()
            descent.step()
            return 1e3 * (time.process_time() - start) / len(batches)

    cases = {"native": lambda: milliseconds(True), "plain": lambda: milliseconds(False)}
    native, plain = interleaved(cases, 3).values()
    return [name, native, plain, plain / native]


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["", "vector kernels", "plain torch", "ratio"]
    table("Milliseconds for a step, with SOAP", header, map(row, ("Si", "PbTe")))
