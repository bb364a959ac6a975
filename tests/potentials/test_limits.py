"""The default limits on σ are tolerances."""

import warnings

import numpy as np
import pytest
from ase.build import bulk
from support.structures import alloy_frames, labelled
from support.training import TRAIN, VALID, force_error, train

import uqpot
from uqpot.potentials.model.limits import large_forces
from uqpot.structures.readers import read_frames


def test_the_limits_follow_the_forces_and_not_the_fit(learned):
    good = learned()
    poor = train(alloy_frames(60), alloy_frames(24, 100), epochs=2, method="laplace")
    assert force_error(poor, VALID) > 3 * force_error(good, VALID)
    assert good.thresholds(10) == poor.thresholds(10**7)
    lengths = np.linalg.norm([atoms.get_forces() for atoms in alloy_frames(60)], axis=2)
    assert good.thresholds(10) == pytest.approx(np.quantile(lengths, 0.95) / np.array([9, 3]))
    assert good.thresholds(10, "novelty") == good.thresholds(10**7, "novelty")
    assert good.thresholds(10, "doubt").stop == 1


def test_perfect_crystals_do_not_tighten_them():
    crystal = labelled(bulk("Cu", cubic=True).repeat(6))
    alone, diluted = (
        large_forces(read_frames(frames), ["Cu", "Au"]) for frames in (TRAIN, [*TRAIN, crystal])
    )
    assert diluted[0] == alone[0] and np.array_equal(diluted[1], alone[1])


def test_each_element_has_a_limit_of_its_own_and_a_rare_one_borrows_it():
    frames = alloy_frames(60)
    for atoms in frames:
        atoms.calc.results["forces"][atoms.symbols == "Au"] *= 5
    lengths = np.linalg.norm([atoms.get_forces() for atoms in frames], axis=2)
    gold = np.array([atoms.symbols == "Au" for atoms in frames])
    overall, (of_gold, absent) = large_forces(read_frames(frames), ["Au", "Ag"])
    assert of_gold == pytest.approx(np.quantile(lengths[gold], 0.95), rel=0.05)
    assert of_gold > 1.1 * overall and absent == pytest.approx(overall, rel=0.15)


def test_a_ruined_model_says_so_in_training_and_in_info(learned, cli, tmp_path):
    frames, rng = alloy_frames(42), np.random.default_rng(0)
    for atoms in frames:
        atoms.calc.results["forces"] += rng.normal(0, 0.5, (len(atoms), 3))
    with pytest.warns(uqpot.UqpotWarning, match="too poor for a guard"):
        train(frames[:30], frames[30:], epochs=6).save(tmp_path / "ruined")
    assert "too poor" in cli("info", tmp_path / "ruined")[1]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        train().save(tmp_path / "sound")
    assert "too poor" not in cli("info", tmp_path / "sound")[1]
