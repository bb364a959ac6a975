"""Sets the scales of σ and of novelty from spectra that a fit did not see."""

import warnings
from dataclasses import replace

import numpy as np

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.spectra.data.samples import FEWEST_SAMPLES
from uqpot.spectra.evaluation import Errors, errors_on
from uqpot.spectra.model import Data, SpectralModel, as_model
from uqpot.spectra.parameters import Parameters
from uqpot.uq.calibration import coverage_scale


def calibrate(
    model: SpectralModel | PathLike, data: Data, *, group: str | None = None, resample: bool = False
) -> SpectralModel:
    """The model with its σ rescaled on spectra that it was not trained on. Nothing else changes."""
    loaded = as_model(model)
    errors = errors_on(loaded, data, group, resample)
    return SpectralModel(calibrated(loaded._parameters, errors, "calibration spectra"))


def calibrated(parameters: Parameters, errors: Errors, source: str) -> Parameters:
    """``errors`` come from these parameters, or from fits like them. Each sample counts once."""
    factors = np.ones(len(parameters.targets))
    for k, name in enumerate(parameters.targets):
        rows = errors.known(k)
        samples = errors.samples[rows]
        if (count := len(np.unique(samples))) < 2 * FEWEST_SAMPLES:
            effect = "is poorly known" if count else "stays as it was"
            message = f"{count} samples calibrate {name}, so the scale of its σ {effect}."
            warnings.warn(message, UqpotWarning, stacklevel=3)
        if count:
            scores = np.abs(errors.errors(rows, k)) / errors.found.sigma[rows, k].clip(1e-300)
            factors[k] = coverage_scale(scores, samples, clusters_alike=True)
    if not np.isfinite(factors).all():
        raise InputError("Training failed: its predictions are not finite. Lower learning_rate.")
    found = replace(
        errors.found, sigma=errors.found.sigma * factors, epistemic=errors.found.epistemic * factors
    )
    scales = parameters.scales * factors
    record = parameters.record | {
        "validation": replace(errors, found=found).summary(parameters.targets),
        "calibration": {
            "source": source,
            "scales": dict(zip(parameters.targets, scales.tolist(), strict=True)),
        },
    }
    return replace(parameters, scales=scales, record=record)


def with_unit_novelty(parameters: Parameters, errors: Errors) -> tuple[Parameters, Errors]:
    """A spectrum lies nearer to components that it helped to find, so unseen ones set the 1."""
    usual = max(float(np.quantile(errors.found.novelty, 0.99)), 1.0)
    novelty = replace(parameters.novelty, metric=parameters.novelty.metric / usual)
    found = replace(errors.found, novelty=errors.found.novelty / usual)
    return replace(parameters, novelty=novelty), replace(errors, found=found)
