"""Which frames are held out."""

from collections import Counter

import pytest
from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED, SMALLER

import uqpot
from uqpot import _native
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare


def test_small_groups_are_trained_on():
    frames = alloy_frames(100)
    for group in range(8):
        for step in range(6):
            atoms = alloy(500 + group)
            atoms.rattle(0.005, seed=step)
            atoms.info["config_type"] = f"run {group}"
            frames.append(labelled(atoms))
    for seed in range(3):
        plan = prepare(frames, None, Settings.resolve(None, LEARNED | {"seed": seed}))
        assert {frame.group() for frame in plan.dataset.held_out} == {"cool", "warm"}
        assert len(plan.dataset.frames) + len(plan.dataset.held_out) == len(frames)


def test_frames_that_each_have_their_own_group_are_still_split():
    frames = alloy_frames(100)
    for index, frame in enumerate(frames):
        frame.info["config_type"] = f"frame {index}"
    assert len(prepare(frames, None, Settings.resolve(None, LEARNED)).dataset.held_out) == 10


@pytest.mark.parametrize("options", [LEARNED | {"epochs": 2}, SMALLER | {"iterations": 2}])
def test_a_run_finds_each_frames_neighbours_once(options, monkeypatch):
    frames, searches = alloy_frames(100), Counter()
    labelled = {a.positions.tobytes() + (a.numbers == 79).tobytes() for a in frames}

    class Counting(_native.Neighbours):
        def __init__(self, cutoff, skin):
            super().__init__(cutoff, skin)
            self.counts = cutoff == options["cutoff"]

        def update(self, positions, elements, *others):
            # The audit also tries copies with other elements, which are other structures.
            searches[positions.tobytes()] += self.counts and (
                positions.tobytes() + (elements == 1).tobytes() in labelled
            )
            super().update(positions, elements, *others)

    monkeypatch.setattr(_native, "Neighbours", Counting)
    kept = uqpot.train(frames, progress=False, **options)
    assert {searches[atoms.positions.tobytes()] for atoms in frames} == {1}

    searches.clear()
    monkeypatch.setattr("uqpot.potentials.data.dataset._LISTS_SHARE", 0)
    assert uqpot.train(frames, progress=False, **options).content == kept.content
    assert min(searches[atoms.positions.tobytes()] for atoms in frames) > 1
