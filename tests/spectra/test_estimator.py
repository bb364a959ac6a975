"""The scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.spectra import GRID, QUICK, TEST, TRAIN, simulated

from uqpot.spectra import SpectralRegressor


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
