"""Every method on simulated spectra, and the scikit-learn estimator."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.spectra import GRID, NOISE, QUICK, bands, simulated
from torch import nn

import uqpot
from uqpot import InputError, UqpotWarning, spectra
from uqpot.optimisers.placement import seeded
from uqpot.spectra import SpectralRegressor, Table
from uqpot.spectra.network import SpectralNetwork, random_trunk
from uqpot.spectra.samples import folds
from uqpot.uq.methods import METHODS
from uqpot.uq.network import Network

TRAIN, TEST = simulated(200), simulated(600, seed=1)
FOREIGN = Table.of(TEST.values + 0.3 * bands(GRID, [1215], 10), GRID)


def train(table=TRAIN, targets=("A", "B"), **options):
    return spectra.train(table, targets, progress=False, **QUICK | options)


fitted = functools.cache(train)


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


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_the_folds_scale_carries_over_to_a_sigma_with_no_noise_part(seed):
    found = spectra.evaluate(train(method="dropout", seed=seed), TEST)["targets"]
    assert min(own["coverage"] for own in found.values()) > 0.85


@pytest.mark.parametrize("options", [{"preprocessing": "auto"}, {"hidden": (16,), "epochs": 60}])
def test_other_networks_and_preprocessings_learn(options):
    found = spectra.evaluate(fitted(**options), TEST)["targets"]
    assert found["A"]["rmse"] < 0.1
    assert found["B"]["rmse"] < found["B"]["pls_rmse"]


def test_a_foreign_band_raises_novelty():
    near, far = (fitted().predict(table)["novelty"] for table in (TEST, FOREIGN))
    assert np.mean(near > 1) < 0.05 and far.min() > 3


def test_pls_is_scikit_learns():
    count = fitted().info["chosen"]["B"]["pls_components"]
    peer = PLSRegression(count, scale=False).fit(TRAIN.values, TRAIN.labels(["B"])[:, 0])
    assert_allclose(fitted().predict(TEST)["B_pls"], peer.predict(TEST.values), atol=1e-3)


@pytest.mark.parametrize("posterior", ["laplace", "laplace-diagonal"])
def test_laplace_is_bayesian_linear_regression_on_the_last_layer(posterior):
    options = {"hidden": (), "l2": 3.0, "epochs": 30, "posterior": posterior, "valid": TEST}
    model = train(targets="A", **options)
    (fit,), scale = model._parameters.fits, model._parameters.scales * model._parameters.units
    seen, new = (
        np.column_stack([fit.projections[0](t.values), np.ones(len(t))]) for t in (TRAIN, TEST)
    )
    precision = seen.T @ seen / fit.noise + 3 * np.eye(seen.shape[1])
    precision = precision if posterior == "laplace" else np.diag(np.diag(precision))
    variance = np.einsum("ij,ji->i", new, np.linalg.solve(precision, new.T))
    assert_allclose(model.predict(TEST)["A_sigma_epistemic"], scale * variance**0.5, rtol=1e-3)


def test_the_cnn_is_the_papers():
    values, trunk = np.random.default_rng(0).normal(size=(4, 5605)), random_trunk(5605, seeded(1))
    network = SpectralNetwork(
        trunk, [Network.random([20], "tanh", False, seeded(0))], torch.ones(1)
    )
    layers = [nn.Conv1d(1, 32, 11, 3), nn.Conv1d(32, 128, 5, 3), nn.Conv1d(128, 1, 1, 3)]
    dense = [nn.Linear(207, 20), nn.Linear(20, 20)]
    for layer, matrix in zip(layers + dense, trunk, strict=True):
        layer.weight.data, layer.bias.data = matrix[:, :-1].reshape_as(layer.weight), matrix[:, -1]
    steps = [step for layer in layers for step in (layer, nn.ReLU())]
    plain = nn.Sequential(*steps, nn.Flatten(), dense[0], nn.ReLU(), dense[1])
    expected = plain(torch.tensor(values).float()[:, None]).detach()
    assert expected.std(dim=0).min() > 1e-4
    assert_allclose(network.head_inputs([values], None)[0].detach(), expected, atol=1e-6)


def test_shots_stay_together_and_count_once():
    samples = np.random.default_rng(0).permutation(np.arange(40).repeat(7))
    assert pd.Series(folds(samples, 5, 0)).groupby(samples).nunique().max() == 1
    model = train(simulated(60, shots=12), group="id")
    assert model.info["validation"]["targets"]["A"]["samples"] == 60
    assert spectra.evaluate(model, TEST)["targets"]["A"]["coverage"] > 0.9


def test_a_missing_label_costs_only_its_own_target():
    labels = TRAIN.labels(["A", "B"])
    labels[::2, 0] = np.nan
    model = train(Table.of(TRAIN.values, GRID, dict(zip("AB", labels.T, strict=True))))
    found = model.info["validation"]["targets"]
    assert (found["A"]["spectra"], found["B"]["spectra"]) == (100, 200)
    assert spectra.evaluate(model, TEST)["targets"]["A"]["rmse"] < 1.5 * NOISE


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


def test_calibration_changes_only_sigma():
    noise = np.random.default_rng(0).normal(0, 0.5, len(TEST))
    noisy = Table.of(TEST.values, GRID, {"A": TEST.labels(["A"])[:, 0] + noise})
    with pytest.warns(UqpotWarning, match="0 samples calibrate B"):
        model = spectra.calibrate(fitted(), noisy)
    before, after = fitted().predict(TEST), model.predict(TEST)
    assert_array_equal(*(each[["A", "B", "B_sigma", "novelty"]] for each in (before, after)))
    assert after["A_sigma"].mean() == pytest.approx(0.5, rel=0.15)


def test_bad_training_data_names_the_cause():
    for table, targets, cause in (
        (TRAIN, "C", "Unknown column"),
        (TRAIN, None, "Name the --targets"),
        (TRAIN.take(range(5)), "A", "known for 5 sample"),
        (TRAIN.with_columns({"C": 2}), "C", "C is 2 for every spectrum"),
        (Table.of(np.ones((20, 9)), None, {"C": range(20)}), "C", "is the same"),
    ):
        with pytest.raises(InputError, match=cause):
            train(table, targets)


def test_each_kind_of_model_refuses_the_others_file(model_path, tmp_path):
    fitted().save(tmp_path / "m")
    with pytest.raises(InputError, match="spectra"):
        uqpot.load(tmp_path / "m")
    with pytest.raises(InputError, match="a potential"):
        spectra.load(model_path)


def test_the_estimator_works_in_pipelines_and_grouped_cross_validation():
    table = simulated(60, shots=2)
    X, y = table.values, table.labels(["A", "B"])
    pipeline = make_pipeline(StandardScaler(), SpectralRegressor(options=QUICK))
    scores = cross_val_score(pipeline, X, y[:, 0], groups=table.column("id"), cv=GroupKFold(3))
    assert scores.min() > 0.9
    copy = pickle.loads(pickle.dumps(clone(pipeline).fit(X, y)))
    mean, std = copy.predict(TEST.values, return_std=True)
    assert mean.shape == std.shape == (600, 2)
    assert np.mean(np.abs(mean - TEST.labels(["A", "B"])) < 1.96 * std) > 0.88


def test_the_estimator_takes_names_from_a_dataframe():
    X, y = pd.DataFrame(TRAIN.values, columns=GRID), pd.Series(TRAIN.labels(["A"])[:, 0], name="A")
    estimator = SpectralRegressor(options=QUICK).fit(X, y)
    assert_allclose(estimator.predict(X.iloc[:, ::-1]), estimator.model_.predict(TRAIN)["A"])
