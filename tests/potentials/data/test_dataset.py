"""Which frames are held out."""

from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED

from uqpot.potentials.settings import Settings
from uqpot.potentials.trainer import Trainer


def test_small_groups_are_trained_on():
    frames = alloy_frames(100)
    for group in range(8):
        for step in range(6):
            atoms = alloy(500 + group)
            atoms.rattle(0.005, seed=step)
            atoms.info["config_type"] = f"run {group}"
            frames.append(labelled(atoms))
    for seed in range(3):
        trainer = Trainer(frames, None, Settings.resolve(None, LEARNED | {"seed": seed}))
        assert {frame.group() for frame in trainer.held_out} == {"cool", "warm"}
        assert len(trainer.frames) + len(trainer.held_out) == len(frames)


def test_frames_that_each_have_their_own_group_are_still_split():
    frames = alloy_frames(100)
    for index, frame in enumerate(frames):
        frame.info["config_type"] = f"frame {index}"
    assert len(Trainer(frames, None, Settings.resolve(None, LEARNED)).held_out) == 10
