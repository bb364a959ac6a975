"""From a table to a calibrated model."""

import numpy as np
import pandas as pd
import pytest
from support.spectra import GRID, NOISE, TEST, TRAIN, simulated, train

from uqpot import InputError, spectra
from uqpot.spectra import Table
from uqpot.spectra.data.samples import folds


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_the_folds_scale_carries_over_to_a_sigma_with_no_noise_part(seed):
    found = spectra.evaluate(train(method="dropout", seed=seed), TEST)["targets"]
    assert min(own["coverage"] for own in found.values()) > 0.85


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
