"""The default limits on σ are tolerances."""

import warnings

import numpy as np
import pytest
from support.structures import alloy_frames
from support.training import TRAIN, VALID, force_error, train

import uqpot
from uqpot.potentials.model.limits import tolerances


def test_the_limits_follow_the_forces_and_not_the_fit(learned):
    good = learned()
    poor = train(alloy_frames(60), alloy_frames(24, 100), epochs=2, method="laplace")
    assert force_error(poor, VALID) > 3 * force_error(good, VALID)
    assert good.thresholds(10) == poor.thresholds(10**7)
    lengths = np.linalg.norm([atoms.get_forces() for atoms in alloy_frames(60)], axis=2)
    assert good.thresholds(10) == pytest.approx(np.quantile(lengths, 0.95) / np.array([9, 3]))
    assert good.thresholds(10, "novelty").stop < good.thresholds(10**7, "novelty").stop


def test_perfect_crystals_do_not_tighten_them():
    forces = [atoms.get_forces() for atoms in TRAIN]
    assert tolerances([*forces, np.full((10**5, 3), 1e-9)]) == tolerances(forces)


def test_a_ruined_model_says_so_in_training_and_in_info(learned, cli, tmp_path):
    frames, rng = alloy_frames(42), np.random.default_rng(0)
    for atoms in frames:
        atoms.calc.results["forces"] += rng.normal(0, 0.5, (len(atoms), 3))
    with pytest.warns(uqpot.UqpotWarning, match="too poor for its stop limit"):
        train(frames[:30], frames[30:], epochs=6).save(tmp_path / "ruined")
    assert "too poor" in cli("info", tmp_path / "ruined")[1]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        train().save(tmp_path / "sound")
    assert "too poor" not in cli("info", tmp_path / "sound")[1]
