"""Every method and network, on simulated spectra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.spectra import NOISE, TEST, TRAIN, fitted, train

from uqpot import spectra
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_calibrated_and_survives_its_file(method, tmp_path):
    model = fitted(method=method)
    found = spectra.evaluate(model, TEST)["targets"]
    assert found["A"]["rmse"] < 1.5 * NOISE
    assert found["B"]["rmse"] < 0.7 * found["B"]["pls_rmse"]
    assert all(0.89 < own["coverage"] < 0.995 for own in found.values())
    fraction, parts = found["B"]["epistemic_fraction"], METHODS[method]
    assert (fraction > 0, fraction < 0.9999) == (parts.has("epistemic"), parts.has("aleatoric"))
    model.save(tmp_path / "m")
    pd.testing.assert_frame_equal(spectra.load(tmp_path / "m").predict(TEST), model.predict(TEST))


@pytest.mark.parametrize("options", [{"preprocessing": "auto"}, {"hidden": (16,), "epochs": 60}])
def test_other_networks_and_preprocessings_learn(options):
    found = spectra.evaluate(fitted(**options), TEST)["targets"]
    assert found["A"]["rmse"] < 0.1
    assert found["B"]["rmse"] < found["B"]["pls_rmse"]


@pytest.mark.parametrize("posterior", ["laplace", "laplace-diagonal"])
def test_laplace_is_bayesian_linear_regression_on_the_last_layer(posterior):
    options = {"hidden": (), "l2": 3.0, "epochs": 30, "posterior": posterior, "valid": TEST}
    model = train(targets="A", **options)
    (fit,), scale = model.parameters.fits, model.parameters.scales * model.parameters.units
    seen, new = (
        np.column_stack([fit.projections[0](t.values), np.ones(len(t))]) for t in (TRAIN, TEST)
    )
    precision = seen.T @ seen / fit.noise + 3 * np.eye(seen.shape[1])
    precision = precision if posterior == "laplace" else np.diag(np.diag(precision))
    variance = np.einsum("ij,ji->i", new, np.linalg.solve(precision, new.T))
    assert_allclose(model.predict(TEST)["A_sigma_epistemic"], scale * variance**0.5, rtol=1e-3)


def test_a_twin_predicts_as_its_first_fit_and_adds_the_seconds_doubt():
    twin, single = (fitted(method=method) for method in ("twin", "laplace"))
    assert_allclose(twin.predict(TEST)["B"], single.predict(TEST)["B"])
    first, second = twin.parameters.fits
    assert not np.allclose(first.expansions[0].waves, second.expansions[0].waves)
    assert first.layout.offsets == second.layout.offsets > 0


def test_soap_trains_a_network_and_is_the_default_only_for_the_cnn():
    options = {"hidden": (16,), "epochs": 60}
    adam, soap = (
        spectra.evaluate(fitted(**options | own), TEST)["targets"]["A"]["rmse"]
        for own in ({}, {"optimiser": "soap"})
    )
    assert adam != soap and soap < 0.1
    cases = [{"network": "chemcam"}, {"network": "chemcam", "epochs": 4}, {"preset": "chemcam"}, {}]
    rules = [SpectralSettings.resolve(None, case).rule for case in cases]
    assert rules == ["soap", "soap", "adam", "adam"]
