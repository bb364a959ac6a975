"""A trained model on other spectra, and its file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.spectra import GRID, TEST, bands, fitted

import uqpot
from uqpot import InputError, spectra
from uqpot.spectra import Table

FOREIGN = Table.of(TEST.values + 0.3 * bands(GRID, [1215], 10), GRID)


def test_a_foreign_band_raises_novelty():
    near, far = (fitted().predict(table)["novelty"] for table in (TEST, FOREIGN))
    assert np.mean(near > 1) < 0.05 and far.min() > 3


def test_another_grid_is_refused_or_resampled():
    fine = np.linspace(990, 1240, 400)
    other = Table.of(
        np.array([np.interp(fine, GRID, own) for own in TEST.values])[:, ::-1], fine[::-1]
    )
    with pytest.raises(InputError, match=r"wavelengths differ.*--resample"):
        fitted().predict(other)
    expected = fitted().predict(TEST)["A"]
    assert_allclose(fitted().predict(other, resample=True)["A"], expected, atol=0.02)
    with pytest.raises(InputError, match="cannot extrapolate"):
        fitted().predict(Table.of(TEST.values[:, 5:], GRID[5:]), resample=True)


def test_each_kind_of_model_refuses_the_others_file(model_path, tmp_path):
    fitted().save(tmp_path / "m")
    with pytest.raises(InputError, match="spectra"):
        uqpot.load(tmp_path / "m")
    with pytest.raises(InputError, match="a potential"):
        spectra.load(model_path)
