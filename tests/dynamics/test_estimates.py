"""Sampling errors and reweighting, on series whose answers are known."""

import numpy as np
import pytest
from ase import units
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from uqpot.properties.dynamics.estimates import (
    FEWEST_INDEPENDENT,
    MOST_BLOCKS,
    Estimate,
    is_steady,
    mean_of,
    slope_of,
)
from uqpot.properties.dynamics.results.spreading import lags_within, slope_at
from uqpot.properties.dynamics.reweighting import Blocks, averaged
from uqpot.properties.propagation.propagate import WIDENING
from uqpot.uq.metrics import rms


def correlated(memory, shape, seed=0):
    """Of unit variance along the first axis, with exp(-1 / memory) between neighbours."""
    kept, noise = np.exp(-1 / memory), np.random.default_rng(seed).normal(size=shape)
    noise[0] /= (1 - kept**2) ** 0.5
    return lfilter([(1 - kept**2) ** 0.5], [1, -kept], noise, axis=0)


@pytest.mark.parametrize(("count", "memory"), [(40, 0.1), (200, 3), (5000, 5), (5000, 100)])
def test_the_error_of_a_mean_is_its_scatter(count, memory):
    found = mean_of(correlated(memory, (count, 400)))
    assert rms(found.error) == pytest.approx(found.value.std(), rel=0.2)
    assert np.mean(found.independent >= FEWEST_INDEPENDENT) > 0.9


def test_a_drift_leaves_few_independent_samples():
    series = correlated(2, (1000, 50)) + np.linspace(0, 3, 1000)[:, None]
    assert mean_of(series).independent.max() < FEWEST_INDEPENDENT


def test_a_weak_drift_under_noise_is_told_from_none():
    noise, drift = correlated(1, (400, 2, 100)).T, np.linspace(0, 1.6, 400)
    assert np.mean([is_steady(each) for each in noise]) > 0.95
    assert np.mean([is_steady(each + drift) for each in noise]) < 0.1


def test_a_constant_has_no_error():
    value, error, independent = mean_of(np.full(100, 2.5))
    assert (value, error, independent) == (2.5, 0, 50)


@pytest.mark.parametrize("count", [1, 64, 65, 1000])
def test_blocks_keep_the_mean_in_bounded_memory(count):
    rows, blocks = np.random.default_rng(0).normal(size=(count, 3)), Blocks()
    for row in rows:
        blocks.add(row)
    assert_allclose(blocks.mean, rows.mean(axis=0))
    assert min(count, MOST_BLOCKS // 2) <= len(blocks.whole) <= MOST_BLOCKS
    length = 2 ** int(np.log2(count / len(blocks.whole)))
    assert_allclose(
        blocks.whole[-1], rows[(len(blocks.whole) - 1) * length :][:length].mean(axis=0)
    )


def test_reweighting_gives_a_stiffer_springs_mean_square():
    """A spring that is 4% stiffer has a mean square that is 4% smaller, and the same mean
    energy."""
    kelvin, stiffness = 500, 3.0
    x = correlated(2, 20_000) * (units.kB * kelvin / stiffness) ** 0.5
    energies = stiffness * x**2 / 2
    deviations = 0.04 * energies[:, None] + 1000  # A constant changes no weight.
    own = np.c_[0 * x, 0.04 * energies][:, None]
    found = averaged(np.c_[x**2, energies], deviations, own).estimate(kelvin, 1.0)
    assert_allclose(found.value, [np.mean(x**2), energies.mean()])
    assert_allclose(found.shifts[0] / found.value, [-0.04, 0], atol=0.003)
    assert abs(found.shifts[0, 1]) < 3 * found.noise[0, 1]


def estimate(value=1.0, sampling=0.0, shift=0.0, noise=0.0, usual=0.0):
    return Estimate(*map(np.array, (value, sampling, [shift], [noise], usual)))


def test_the_models_error_is_neither_a_members_luck_nor_its_noise():
    assert estimate(shift=0, usual=0.1).model > 0.07 * WIDENING
    assert estimate(shift=1, noise=1, usual=0.1).model == pytest.approx(0.1 * WIDENING, rel=0.02)
    assert estimate(shift=10, noise=1, usual=0.1).model > 6 * WIDENING


def test_an_error_that_all_temperatures_share_leaves_the_slope():
    points = [estimate(3 + 2 * x, 0.1, shift=5) for x in (1, 2, 3)]
    found = slope_of(points, np.array([1.0, 2, 3]), np.ones(3))
    assert_allclose([found.value, found.sampling, found.model], [2, 0.1 / 2**0.5, 0], atol=1e-12)


@pytest.mark.parametrize("walkers", [1, 30])
def test_a_random_walk_in_a_cage_gives_its_rate_and_scatter(walkers):
    def slope(seed):
        steps, rattles = np.random.default_rng(seed).normal(size=(2, 2, 600, walkers, 3))
        return slope_at(0.5 * steps.cumsum(axis=1) + rattles, 8)

    values, errors = np.array([slope(seed)[3:] for seed in range(80)]).T
    assert values.mean() == pytest.approx(0.75, abs=3 * values.std() / 80**0.5)
    assert rms(errors) == pytest.approx(values.std(), rel=0.3)


def test_twice_the_longest_lag_fits():
    assert (lags_within(16), lags_within(15.9), lags_within(1)) == ([1, 2, 4, 8], [1, 2, 4], [])
