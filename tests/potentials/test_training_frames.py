"""A model knows the frames that it was fitted to, however they are written again."""

import numpy as np
import pytest
from ase.io import write
from support.structures import alloy_frames, labelled
from support.training import VALID, train

import uqpot
from uqpot.structures.readers import read_frames


def rewritten(atoms):
    own = atoms[::-1]
    own.rotate(40, (1, 2, 3), rotate_cell=True)
    own.translate([3.3, 0.1, 7.0])
    own.wrap()
    own.positions = own.positions.round(5)
    return labelled(own)


def test_evaluate_counts_them(learned, cli, tmp_path):
    seen = alloy_frames(60)
    moved = seen[20].copy()
    moved.positions += np.random.default_rng(0).normal(0, 0.01, (8, 3))
    frames = [*VALID, labelled(moved), *seen[:3], *map(rewritten, seen[3:20])]
    with pytest.warns(uqpot.UqpotWarning, match="20 of the 33 frames are training frames"):
        assert uqpot.evaluate(learned(), frames)["training_frames"] == 20
    assert uqpot.evaluate(learned(), alloy_frames(100, 400))["training_frames"] == 0
    learned().save(tmp_path / "m")
    write(tmp_path / "test.xyz", frames)
    assert "20 of the 33" in cli("evaluate", tmp_path / "m", tmp_path / "test.xyz")[2]


def test_calibrate_refuses_them_and_leaves_out_a_few(learned):
    seen, fresh = [*map(rewritten, alloy_frames(20))], alloy_frames(20, 400)
    with pytest.raises(uqpot.InputError, match="20 of the 20 frames are training frames"):
        uqpot.calibrate(learned(), seen)
    with pytest.warns(uqpot.UqpotWarning, match="5 of the 25 frames.*left out"):
        mixed = uqpot.calibrate(learned(), fresh + seen[:5])
    assert mixed.content == uqpot.calibrate(learned(), fresh).content


def test_a_fine_tuned_model_knows_its_starts_too(learned):
    new = alloy_frames(12, 400)
    tuned = train(new, start=learned(), epochs=1)
    with pytest.warns(uqpot.UqpotWarning, match="training frames"):
        assert uqpot.evaluate(tuned, [*alloy_frames(4), *new, *VALID])["training_frames"] == 16


def test_the_shipped_model_knows_its_own(data):
    frames = read_frames(data / "mlearn/Si-train.extxyz", every=10)
    with pytest.raises(uqpot.InputError, match="22 of the 22"):
        uqpot.calibrate(uqpot.pretrained("Si"), frames)
