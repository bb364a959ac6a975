"""Calibrating a trained model again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.spectra import GRID, TEST, TRAIN, cells, fitted, text

from uqpot import InputError, UqpotWarning, spectra
from uqpot.spectra import Table


def test_calibration_changes_only_sigma():
    noise = np.random.default_rng(0).normal(0, 0.5, len(TEST))
    noisy = Table.of(TEST.values, GRID, {"A": TEST.labels(["A"])[:, 0] + noise})
    with pytest.warns(UqpotWarning, match="0 samples calibrate B"):
        model = spectra.calibrate(fitted(), noisy)
    before, after = fitted().predict(TEST), model.predict(TEST)
    assert_array_equal(*(each[["A", "B", "B_sigma", "novelty"]] for each in (before, after)))
    assert after["A_sigma"].mean() == pytest.approx(0.5, rel=0.15)


def test_training_spectra_never_calibrate_and_are_counted_in_an_evaluation(tmp_path):
    fitted().save(path := tmp_path / "m")
    with pytest.raises(InputError, match="trained on these samples"):
        spectra.calibrate(path, TRAIN)
    (mixed := tmp_path / "mixed.csv").write_text(text(cells(TEST) + cells(TRAIN)[1:151]))
    with pytest.warns(UqpotWarning, match="Left out 150 spectra"):
        model = spectra.calibrate(path, mixed)
    expected = spectra.calibrate(path, TEST).predict(TEST)["A_sigma"]
    assert_array_equal(model.predict(TEST)["A_sigma"], expected)
    with pytest.warns(UqpotWarning, match="trained on 150 of these 750 spectra"):
        spectra.evaluate(model, mixed)
