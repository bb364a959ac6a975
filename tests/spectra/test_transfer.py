"""Correcting a model for another instrument, from a few samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.spectra import GRID, NOISE, TEST, bands, fitted, simulated

from uqpot import InputError, UqpotWarning, spectra
from uqpot.spectra import Table, transfer
from uqpot.uq.methods import METHODS


def elsewhere(table, **columns):
    """As an instrument with another gain and baseline sees it."""
    values = 1.05 * table.values + 0.2 * bands(GRID, [1050], 40)
    return Table.of(values, GRID, (columns or table.columns.to_dict("series")))


FAR, TEN = elsewhere(TEST), elsewhere(simulated(10, seed=2))


def figures(model):
    return spectra.evaluate(model, FAR)["targets"]["A"]


@pytest.mark.parametrize("method", METHODS)
def test_ten_samples_mend_every_method_and_its_file_keeps_that(method, tmp_path):
    model = spectra.calibrate(fitted(method=method), TEN, correct=True)
    assert figures(fitted(method=method))["rmse"] > 3 * NOISE
    found = figures(model)
    assert found["rmse"] < 1.5 * NOISE
    assert found["coverage"] > 0.9 and found["rms_sigma"] < 2 * found["rmse"]
    model.save(tmp_path / "m")
    pd.testing.assert_frame_equal(spectra.load(tmp_path / "m").predict(FAR), model.predict(FAR))


def test_the_recorded_errors_are_those_of_corrections_without_each_sample(monkeypatch):
    monkeypatch.setattr(transfer, "_ROUNDS", 0)
    shots, errors = elsewhere(simulated(11, seed=2, shots=2)), []
    for own in (np.arange(22) // 2 == k for k in range(11)):
        model = spectra.calibrate(fitted(), shots.take(~own), correct=True)
        errors.append(spectra.evaluate(model, shots.take(own))["targets"]["A"]["rmse"])
    found = spectra.calibrate(fitted(), shots, correct=True).info["validation"]["targets"]["A"]
    assert (found["samples"], found["spectra"]) == (11, 22)
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_one_wrong_label_does_not_set_the_correction():
    labels = TEN.labels(["A", "B"])
    labels[3, 0] += 40 * NOISE
    spoilt = elsewhere(simulated(10, seed=2), A=labels[:, 0], B=labels[:, 1])
    assert figures(spectra.calibrate(fitted(), spoilt, correct=True))["rmse"] < 1.5 * NOISE


def test_sigma_still_grows_on_spectra_unlike_both_instruments():
    model = spectra.calibrate(fitted(), TEN, correct=True)
    foreign = Table.of(FAR.values + 0.3 * bands(GRID, [1215], 10), GRID)
    assert model.predict(foreign)["A_sigma"].mean() > 2 * model.predict(FAR)["A_sigma"].mean()


def test_later_calibrations_keep_or_replace_the_correction():
    model = spectra.calibrate(fitted(), TEN, correct=True)
    rescaled = spectra.calibrate(model, FAR)
    assert_array_equal(rescaled.predict(FAR)["A"], model.predict(FAR)["A"])
    assert 0.94 < figures(rescaled)["coverage"] < 0.97
    again = spectra.calibrate(model, TEN, correct=True)
    assert_allclose(again.predict(FAR)["A"], model.predict(FAR)["A"], atol=0.1 * NOISE)


def test_a_correction_is_the_same_after_sigma_was_rescaled_on_the_new_instrument(tmp_path):
    spectra.calibrate(fitted(), FAR).save(tmp_path / "rescaled")
    found, expected = (
        spectra.calibrate(start, TEN, correct=True).predict(FAR)
        for start in (tmp_path / "rescaled", fitted())
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_corrected_model_refuses_the_first_instruments_spectra(tmp_path):
    spectra.calibrate(fitted(), TEN, correct=True).save(tmp_path / "m")
    model = spectra.load(tmp_path / "m")
    for use in spectra.SpectralModel.predict, spectra.evaluate, spectra.calibrate:
        with pytest.raises(InputError, match="Use the uncorrected model"):
            use(model, TEST)
    assert all(len(model.predict(FAR.take([k]))) == 1 for k in range(50))
    same_instrument = spectra.calibrate(fitted(), simulated(10, seed=2), correct=True)
    assert len(same_instrument.predict(TEST)) == len(TEST)


def test_a_target_without_labels_stays_and_too_few_are_refused():
    only_a = elsewhere(simulated(10, seed=2), A=TEN.labels(["A"])[:, 0])
    with pytest.warns(UqpotWarning, match="B is known for 0 transfer samples"):
        model = spectra.calibrate(fitted(), only_a, correct=True)
    assert model.info["calibration"]["corrected"] == ["A"]
    assert_array_equal(*(each.predict(FAR)[["B", "B_sigma"]] for each in (model, fitted())))
    with pytest.raises(InputError, match="A correction needs 3"):
        spectra.calibrate(fitted(), TEN.take([0, 1]), correct=True)
