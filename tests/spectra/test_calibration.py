"""Calibrating a trained model again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.spectra import GRID, TEST, fitted

from uqpot import UqpotWarning, spectra
from uqpot.spectra import Table


def test_calibration_changes_only_sigma():
    noise = np.random.default_rng(0).normal(0, 0.5, len(TEST))
    noisy = Table.of(TEST.values, GRID, {"A": TEST.labels(["A"])[:, 0] + noise})
    with pytest.warns(UqpotWarning, match="0 samples calibrate B"):
        model = spectra.calibrate(fitted(), noisy)
    before, after = fitted().predict(TEST), model.predict(TEST)
    assert_array_equal(*(each[["A", "B", "B_sigma", "novelty"]] for each in (before, after)))
    assert after["A_sigma"].mean() == pytest.approx(0.5, rel=0.15)
