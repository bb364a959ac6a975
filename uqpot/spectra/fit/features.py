"""The default network: a wide layer of random cosines on principal components, read by ridge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from uqpot.optimisers.gauss_newton import normal_equations
from uqpot.spectra.data.grids import in_chunks
from uqpot.spectra.fit.linear import LinearFit
from uqpot.spectra.parameters import Expansion, affine
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq.metrics import rms

_LENGTH_SCALES = (0.7, 1.4, 2.8, 5.6)  # in units of the RMS distance from the mean
_RIDGES = np.logspace(-5, 2, 22)
_SKIP = 0.3  # the size of the linear term beside the cosines
_SHARE_PRIOR = 0.5, 0.25  # mean and standard deviation


@dataclass(frozen=True)
class Design:
    length_scale: float
    ridge: float
    held_out: np.ndarray  # predictions for the linear fit's design rows


@dataclass(frozen=True)
class RidgeFit:
    expansion: Expansion
    readout: np.ndarray
    precision: np.ndarray  # of each weight's prior, times the noise variance


def half_whitening(scores: np.ndarray, count: int) -> np.ndarray:
    """The map to the leading scores over the roots of their spreads, at a mean length of 1.

    Small components carry much of a spectrum's chemistry, but the smallest are noise.
    """
    std = scores.std(axis=0)[:count].clip(1e-12)
    return np.eye(len(std), scores.shape[1] + 1) / np.sqrt(std * std.sum())[:, None]


def choose(
    inputs: np.ndarray, labels: np.ndarray, linear: LinearFit, settings: SpectralSettings
) -> Design:
    """By cross-validation on the folds that chose PLS, so that the two can be compared."""
    scales = [settings.length_scale] if settings.length_scale else _LENGTH_SCALES
    return _best(inputs[linear.design], labels[linear.design], linear.fold, scales, settings)


def judge(
    scores: np.ndarray, labels: np.ndarray, fold: np.ndarray, settings: SpectralSettings
) -> float:
    """The cross-validated RMSE of a middling design, by which preprocessings are compared."""
    inputs = affine(half_whitening(scores, settings.scores), scores)
    return rms(_best(inputs, labels, fold, _LENGTH_SCALES[2:3], settings).held_out - labels)


def _best(
    inputs: np.ndarray,
    labels: np.ndarray,
    fold: np.ndarray,
    length_scales: Sequence[float],
    settings: SpectralSettings,
) -> Design:
    ridges = _RIDGES if settings.l2 is None else np.array([max(settings.l2, 1e-9)])
    found = []
    for scale in length_scales:
        waves = _waves(inputs.shape[1], settings.features, scale, settings.seed)
        features, held_out = _features(waves, inputs), np.empty((len(labels), len(ridges)))
        for left_out in (fold == k for k in np.unique(fold)):
            centred, level = features - features[~left_out].mean(0), labels[~left_out].mean()
            kept = centred[~left_out]
            dual = len(kept) < kept.shape[1]
            sizes, axes = np.linalg.eigh(kept @ kept.T if dual else kept.T @ kept)
            reading = centred[left_out] @ (kept.T @ axes if dual else axes)
            pull = (labels[~left_out] - level) @ (axes if dual else kept @ axes)
            held_out[left_out] = level + reading @ (pull[:, None] / (sizes[:, None] + ridges))
        found += [Design(scale, *pair) for pair in zip(ridges, held_out.T, strict=True)]
    return min(found, key=lambda design: rms(design.held_out - labels))


def fit_ridge(
    inputs: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    design: Design,
    count: int,
    seed: int,
) -> RidgeFit:
    """The features are then whitened under the posterior, where Adam, dropout and a mean-field
    approximation are all well conditioned."""
    waves = _waves(inputs.shape[1], count, design.length_scale, seed)
    parts, total = in_chunks(np.arange(len(labels))), weights.sum()
    mean = sum(weights[part] @ _features(waves, inputs[part]) for part in parts) / total
    level = weights @ labels / total

    def rows() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for part in parts:
            roots = np.sqrt(weights[part])
            centred = (_features(waves, inputs[part]) - mean) * roots[:, None]
            yield torch.tensor((labels[part] - level) * roots), torch.tensor(centred)

    equations = normal_equations(rows())
    sizes, axes = np.linalg.eigh(equations.gram.numpy(force=True))
    sizes = sizes.clip(0) + design.ridge
    axes *= np.sign(np.cos(np.arange(len(axes))) @ axes)  # eigh's signs vary between machines.
    whitening = axes.T * np.sqrt(total / sizes)[:, None]
    readout = np.append(whitening @ equations.gradient.numpy(force=True) / total, level)
    matrix = np.column_stack([whitening * _amplitudes(waves), -whitening @ mean])
    return RidgeFit(Expansion(waves, matrix), readout, np.append(design.ridge * total / sizes, 0))


def linear_share(
    network: np.ndarray, pls: np.ndarray, labels: np.ndarray, samples: np.ndarray
) -> float:
    """The weight of PLS that held-out predictions favour, nearer a half as they say less."""
    gap, miss = pls - network, labels - network
    size = max(gap @ gap, 1e-300)
    best = gap @ miss / size
    variance = np.sum(np.bincount(samples, gap * (miss - best * gap) / size) ** 2)
    mean, std = _SHARE_PRIOR
    return float(np.clip((best * std**2 + mean * variance) / (std**2 + variance), 0, 1))


def _waves(width: int, count: int, length_scale: float, seed: int) -> np.ndarray:
    """Their cosines approximate a Gaussian kernel (Rahimi and Recht 2007)."""
    rng = np.random.default_rng(seed)
    frequencies = rng.normal(size=(count, width)) / length_scale
    return np.column_stack([frequencies, rng.uniform(0, 2 * np.pi, count)])


def _amplitudes(waves: np.ndarray) -> np.ndarray:
    return np.repeat([np.sqrt(2 / len(waves)), _SKIP], [len(waves), waves.shape[1] - 1])


def _features(waves: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(affine(waves, inputs)), inputs]) * _amplitudes(waves)
