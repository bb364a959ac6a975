"""Sets the scales of σ and of novelty from spectra that a fit did not see."""

from dataclasses import replace

import numpy as np

from uqpot.errors import InputError, warn
from uqpot.files import PathLike
from uqpot.spectra.data.samples import FEWEST_SAMPLES, Labelled
from uqpot.spectra.evaluation import Errors, was_trained_on
from uqpot.spectra.model import Data, SpectralModel, as_model
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.prediction import check_instrument
from uqpot.spectra.transfer import corrected
from uqpot.uq.calibration import coverage_scale

HELD_OUT, CROSS_VALIDATION = "held-out samples", "cross-validation"  # what training calibrates on


def calibrate(
    model: SpectralModel | PathLike,
    data: Data,
    *,
    group: str | None = None,
    resample: bool = False,
    correct: bool = False,
) -> SpectralModel:
    """The model with its σ rescaled on spectra that it was not trained on. Nothing else changes.

    With ``correct``, the predictions are corrected too, for the instrument that took ``data``.
    Ten or so samples are enough.
    """
    loaded = as_model(model)
    parameters = _with_trained_figures(loaded.parameters)
    labelled = _unseen(parameters, loaded._labelled(data, group, resample))
    if correct:
        source = "transfer samples, each left out in turn"
        return SpectralModel(_recorded(*corrected(parameters, labelled), source))
    errors = Errors.of(parameters, labelled)
    check_instrument(parameters, errors.found)
    return SpectralModel(calibrated(parameters, errors, "calibration spectra"))


def _with_trained_figures(parameters: Parameters) -> Parameters:
    """Keeps what a later correction starts from, before a calibration replaces it."""
    record = parameters.record
    if record["calibration"]["source"] not in (HELD_OUT, CROSS_VALIDATION):
        return parameters
    figures = {
        "scales": dict(zip(parameters.targets, parameters.scales.tolist(), strict=True)),
        "rmse": {name: own.get("rmse") for name, own in record["validation"]["targets"].items()},
        "novelty": record["validation"]["novelty"]["median"],
    }
    return replace(parameters, record=record | {"as_trained": figures})


def _unseen(parameters: Parameters, data: Labelled) -> Labelled:
    """Without the training spectra, and the other shots of their samples."""
    seen = np.isin(data.samples, data.samples[was_trained_on(parameters, data)])
    if seen.all():
        raise InputError(
            "The model was trained on these samples, so their errors would make σ too small. "
            "Calibrate on others."
        )
    if seen.any():
        warn(f"Left out {seen.sum()} spectra, of samples that the model was trained on.")
    return data[~seen]


def calibrated(parameters: Parameters, errors: Errors, source: str) -> Parameters:
    """``errors`` come from these parameters, or from fits like them. Each sample counts once."""
    factors = np.ones(len(parameters.targets))
    for k, name in enumerate(parameters.targets):
        rows = errors.known(k)
        samples = errors.samples[rows]
        if (count := len(np.unique(samples))) < 2 * FEWEST_SAMPLES:
            effect = "is poorly known" if count else "stays as it was"
            warn(f"{count} samples calibrate {name}, so the scale of its σ {effect}.")
        if count:
            scores = np.abs(errors.errors(rows, k)) / errors.found.sigma[rows, k].clip(1e-300)
            factors[k] = coverage_scale(scores, samples, clusters_alike=True)
    if not np.isfinite(factors).all():
        raise InputError("Training failed: its predictions are not finite. Lower learning_rate.")
    found = replace(
        errors.found, sigma=errors.found.sigma * factors, epistemic=errors.found.epistemic * factors
    )
    scaled = replace(parameters, scales=parameters.scales * factors)
    return _recorded(scaled, replace(errors, found=found), source)


def _recorded(parameters: Parameters, errors: Errors, source: str) -> Parameters:
    targets = parameters.targets
    calibration: dict[str, object] = {
        "source": source,
        "scales": dict(zip(targets, parameters.scales.tolist(), strict=True)),
    }
    if parameters.corrections:
        calibration["corrected"] = [targets[k] for k in sorted(parameters.corrections)]
    figures = {"validation": errors.summary(targets), "calibration": calibration}
    return replace(parameters, record=parameters.record | figures)


def with_unit_novelty(parameters: Parameters, errors: Errors) -> tuple[Parameters, Errors]:
    """A spectrum lies nearer to components that it helped to find, so unseen ones set the 1."""
    usual = max(float(np.quantile(errors.found.novelty, 0.99)), 1.0)
    novelty = replace(parameters.novelty, metric=parameters.novelty.metric / usual)
    found = replace(errors.found, novelty=errors.found.novelty / usual)
    return replace(parameters, novelty=novelty), replace(errors, found=found)
