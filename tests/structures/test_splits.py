"""Folds that keep near copies together."""

import numpy as np
from support.structures import alloy, labelled

from uqpot.structures.checks.splits import folds
from uqpot.structures.readers import read_frames


def test_a_trajectory_stays_in_one_fold_and_groups_are_spread():
    frames = []
    for seed in range(20):
        for step in range(5):
            frames.append(alloy(seed))
            frames[-1].rattle(0.01, seed=step)
            frames[-1].info["config_type"] = f"group {seed // 10}"
    assigned = folds(read_frames([*map(labelled, frames)]), 10, seed=0).reshape(20, 5)
    assert (assigned == assigned[:, :1]).all()
    assert sorted(assigned[:10, 0]) == sorted(assigned[10:, 0]) == list(range(10))


def test_one_long_trajectory_is_cut_into_stretches():
    frames = [alloy(0) for _ in range(40)]
    for step, frame in enumerate(frames):
        frame.positions[0] += 0.001 * step
    assert np.count_nonzero(np.diff(folds(read_frames([*map(labelled, frames)]), 4, seed=0))) == 3
