"""A result with its two errors, and the sampling error of a correlated series."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from uqpot.properties.propagation.propagate import WIDENING

MOST_BLOCKS = 64  # Longer blocks average out a barostat's ringing, and fewer give a noisier error.
FEWEST_INDEPENDENT = 8  # samples. A steady drift gives about three.
_SIGNIFICANT = 4  # errors, which are themselves rough
UNSETTLED = "the run drifts, or is too short for its slowest changes"


class Estimate(NamedTuple):
    """Arrays of one shape. ``shifts`` and ``noise`` have a first axis more, for the members."""

    value: np.ndarray
    sampling: np.ndarray
    shifts: np.ndarray  # by which each member changes the value, at the size of the model's error
    noise: np.ndarray  # the sampling error of those
    usual: np.ndarray  # the size that such a shift usually has, given the error of the forces

    @property
    def model(self) -> np.ndarray:
        """One member can agree by luck, so the usual size counts as one more. A shift that is lost
        in its noise is taken to have that size too."""
        prior = self.usual**2 + np.maximum(self.shifts**2 - 9 * self.noise**2, 0)
        known = prior / np.maximum(prior + self.noise**2, np.finfo(float).tiny)
        squares = (known * self.shifts) ** 2 + known * self.noise**2
        return WIDENING * np.sqrt((squares.sum(axis=0) + self.usual**2) / (len(squares) + 1))

    @property
    def sigma(self) -> np.ndarray:
        return np.hypot(self.sampling, self.model)

    def part(self, index: int | slice) -> "Estimate":
        return Estimate(*(each[..., index] for each in self))

    def mapped(self, value: float | np.ndarray, slope: float | np.ndarray) -> "Estimate":
        """Of a function of the result, which has this ``value`` and ``slope`` there."""
        size = np.abs(slope)
        errors = size * self.sampling, slope * self.shifts, size * self.noise, size * self.usual
        return Estimate(np.asarray(value), *errors)


def slope_of(points: Sequence[Estimate], x: np.ndarray, weights: np.ndarray) -> Estimate:
    """Of the line through results of separate runs. A model's error changes smoothly with the
    temperature: by about its own size, as ``x`` does."""
    value, sampling, shifts, noise, usual = map(np.array, zip(*points, strict=True))
    offsets = x - np.average(x, weights=weights)
    factors = weights * offsets / (weights @ offsets**2)
    return Estimate(
        factors @ value,
        np.sqrt(factors**2 @ sampling**2),
        factors @ shifts,
        np.sqrt(factors**2 @ noise**2),
        np.mean(usual / abs(x)),
    )


class Mean(NamedTuple):
    value: np.ndarray
    error: np.ndarray
    independent: np.ndarray  # how many of the blocks are


def mean_of(series: np.ndarray) -> Mean:
    """Along the first axis. The autocorrelation is summed while its neighbouring pairs add up to
    more than zero (Geyer, Statistical Science 7, 473)."""
    length = -(-len(series) // MOST_BLOCKS)
    count = len(series) // length
    blocks = series[len(series) - count * length :].reshape(count, length, *series.shape[1:])
    offsets = blocks.mean(axis=1) - blocks.mean(axis=(0, 1))
    products = fftconvolve(offsets, offsets[::-1], axes=0)[count - 1 :] / count
    pairs = products[: count // 2 * 2].reshape(-1, 2, *products.shape[1:]).sum(axis=1)
    variance = products[0].clip(0)
    summed = 2 * np.minimum.accumulate(pairs).clip(0).sum(axis=0) - variance
    independent = count * np.divide(variance, summed, np.ones_like(summed), where=summed > variance)
    error = np.sqrt(variance / np.maximum(independent - 1, 0.5))
    return Mean(series.mean(axis=0), error, independent)


def trend(runs: Sequence[np.ndarray]) -> tuple[float, float]:
    """From the first half of each run to its second, on average, and the error of that."""
    halves = [np.array_split(each, 2) for each in runs]
    centred = np.concatenate([half - half.mean() for pair in halves for half in pair])
    change = np.mean([late.mean() - early.mean() for early, late in halves])
    return float(change), 2 * mean_of(centred).error.item()


def is_steady(runs: Sequence[np.ndarray]) -> bool:
    """Of one number's series in some runs. A strong drift leaves few independent samples, and a
    weak one under much noise still has a trend."""
    change, error = trend(runs)
    independent = mean_of(np.concatenate(runs)).independent.item()
    return independent >= FEWEST_INDEPENDENT and abs(change) <= _SIGNIFICANT * error
