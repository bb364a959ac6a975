"""Corrects a model's predictions from a few labelled spectra of another instrument.

The error is taken as a sum of terms with normal weights: the model's own epistemic deviations, an
offset and a slope. The transfer samples give those weights by Bayesian linear regression.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqpot.errors import InputError, warn
from uqpot.spectra.data.samples import FEWEST_SAMPLES, Labelled, spread_rows
from uqpot.spectra.evaluation import Errors
from uqpot.spectra.parameters import Correction, Parameters, error_terms
from uqpot.spectra.prediction import Raw, predict, raw_outputs
from uqpot.uq.calibration import coverage_scale, variance_scale
from uqpot.uq.metrics import rms

_FEWEST, _MOST_ROWS = 3, 2000
_SLOPE = 0.1  # its prior standard deviation
_FREEDOM, _ROUNDS = 4, 5  # of Student's t, and of reweighting


def corrected(parameters: Parameters, data: Labelled) -> tuple[Parameters, Errors]:
    """With the errors of each sample when it was left out. A target's new correction takes the
    place of an earlier one, and of any rescaling of σ since training."""
    if (trained := parameters.record.get("as_trained")) is None:
        raise InputError(
            "This model was calibrated again after training, and its file does not hold the "
            "earlier scale of σ, which a correction starts from. Correct the original model."
        )
    scales = [
        trained["scales"].get(name, scale) if known.any() else scale
        for name, scale, known in zip(
            parameters.targets, parameters.scales, data.known.T, strict=True
        )
    ]
    parameters = replace(parameters, scales=np.array(scales))
    data = data[spread_rows(data.samples, _MOST_ROWS)]
    raw = Raw.join([*raw_outputs(parameters, data.chunks(), with_deviations=True)])
    found, corrections = predict(parameters, data.chunks()), dict(parameters.corrections)
    for k, name in enumerate(parameters.targets):
        rows = np.flatnonzero(data.known[:, k])
        if _can_correct(name, data[rows].n_samples):
            corrections[k], left_out = _of_target(parameters, k, raw, data, rows)
            found.mean[rows, k], found.sigma[rows, k], found.epistemic[rows, k] = left_out
    record = parameters.record | {"least_transfer_novelty": float(raw.novelty.min())}
    errors = Errors(found, data.labels, data.samples)
    return replace(parameters, corrections=corrections, record=record), errors


def _can_correct(name: str, count: int) -> bool:
    if 0 < count < _FEWEST:
        raise InputError(
            f"{name} is known for {count} transfer sample(s). A correction needs {_FEWEST}, and "
            f"{FEWEST_SAMPLES} are advised."
        )
    if count < FEWEST_SAMPLES:
        effect = "its correction is poorly known" if count else "it stays as it was"
        warn(f"{name} is known for {count} transfer samples, so {effect}.")
    return count > 0


def _of_target(
    parameters: Parameters, k: int, raw: Raw, data: Labelled, rows: np.ndarray
) -> tuple[Correction, np.ndarray]:
    """With the mean, σ and epistemic σ of each row, when its sample was left out."""
    unit, size = parameters.units[k], parameters.units[k] * parameters.scales[k]
    mean, labels, aleatoric = raw.mean[rows, k], data.labels[rows, k], raw.aleatoric[rows, k]
    sample = np.unique(data.samples[rows], return_inverse=True)[1]
    usual = parameters.record["as_trained"]["rmse"].get(parameters.targets[k])
    usual = usual or rms(labels - mean - np.mean(labels - mean))
    # Where the members' spread stands for the whole error, the samples would explain it all away.
    noise = 0.0 if aleatoric.any() else max(usual / size, 1e-6) ** 2
    prior = np.array([max(unit, rms(labels - mean)), _SLOPE * unit]) / size
    terms = error_terms(raw.deviations[k][rows], (mean - parameters.centres[k]) / unit, prior)

    # Shots of one sample share their error, so each sample enters once, as its mean.
    columns = np.column_stack([labels - mean, aleatoric + noise, terms])
    by_sample = pd.DataFrame(columns).groupby(sample).mean().to_numpy()
    residuals, variances, design = by_sample[:, 0], by_sample[:, 1], by_sample[:, 2:]
    kernel = design @ design.T
    variances = _with_outliers_widened(kernel, variances, residuals, usual)
    whitening = np.linalg.inv(np.linalg.cholesky(kernel + np.diag(variances)))
    precision = whitening.T @ whitening
    pulls, explained = precision @ residuals, np.asarray(np.linalg.qr(whitening @ design, "r"))
    correction = Correction(prior, pulls @ design, explained, noise, 1.0)

    # Leaving a sample out is an update of rank one (Rasmussen and Williams 2006, section 5.4.2).
    shift, epistemic = correction(terms)
    leverage, own = np.sum(terms * (precision @ design)[sample], axis=1), precision.diagonal()
    mean = mean + shift - leverage * (pulls / own)[sample]
    epistemic = epistemic + leverage**2 / own[sample]
    sigmas = size * np.sqrt([epistemic + aleatoric + noise, epistemic])
    # A few members' spread is no guide to what is left, so their noise is never scaled down.
    least = 1.0 if noise else usual / rms(sigmas[0])
    scale = _scale(mean - labels, sigmas[0], sample, least)
    return replace(correction, scale=scale), np.vstack([mean, scale * sigmas])


def _with_outliers_widened(
    kernel: np.ndarray, variances: np.ndarray, residuals: np.ndarray, usual: float
) -> np.ndarray:
    """Noise as under Student's t, so that one wrong label among ten does not set the correction."""
    widened = variances
    for _ in range(_ROUNDS):
        precision = np.linalg.inv(kernel + np.diag(widened))
        misses = precision @ residuals / precision.diagonal()  # of each sample, when left out
        scores = misses / max(usual, 1.48 * np.median(np.abs(misses)))
        widened = variances * np.maximum((_FREEDOM + scores**2) / (_FREEDOM + 1), 1)
    return widened


def _scale(errors: np.ndarray, sigmas: np.ndarray, sample: np.ndarray, least: float) -> float:
    """A few samples can be lucky, so ``least`` keeps σ up to the model's usual error."""
    scores, counts = np.abs(errors) / sigmas, np.bincount(sample)
    if len(counts) >= 2 * FEWEST_SAMPLES:
        return coverage_scale(scores, sample, clusters_alike=True)
    by_sample = np.sqrt(np.bincount(sample, scores**2) / counts)
    return max(variance_scale(by_sample), least)
