"""A model's errors on labelled spectra, their metrics beside PLS's, and calibration from them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.spectra.model import Data, SpectralModel, as_model
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.prediction import Prediction, predict
from uqpot.spectra.samples import FEWEST_SAMPLES, Labelled
from uqpot.uq import metrics
from uqpot.uq.calibration import coverage_scale


@dataclass(frozen=True)
class Errors:
    """Predictions beside labels, which are NaN where missing."""

    found: Prediction
    labels: np.ndarray
    samples: np.ndarray

    @classmethod
    def of(cls, parameters: Parameters, data: Labelled) -> Self:
        return cls(predict(parameters, data.chunks()), data.labels, data.samples)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Prediction.join(part.found for part in parts),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.samples for part in parts]),
        )

    def known(self, target: int) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.labels[:, target]))

    def errors(self, rows: np.ndarray, target: int) -> np.ndarray:
        return self.found.mean[rows, target] - self.labels[rows, target]

    def measure(self, rows: np.ndarray, target: int) -> dict[str, float]:
        errors, sigmas = self.errors(rows, target), self.found.sigma[rows, target]
        sizes = np.abs(errors)
        return {
            **metrics.accuracy(errors),
            "pls_rmse": metrics.rms(self.found.pls[rows, target] - self.labels[rows, target]),
            **metrics.calibration(errors, sigmas, self.found.epistemic[rows, target]),
            "spearman": metrics.spearman(sigmas, sizes),
            "auroc": metrics.auroc(sigmas, sizes > np.quantile(sizes, 0.9)),
        }

    def summary(self, targets: Sequence[str], draws: int = 0) -> dict[str, Any]:
        found = {
            name: self._figures(k, draws) for k, name in enumerate(targets) if len(self.known(k))
        }
        novelty = self.found.novelty
        return {
            "targets": found,
            "novelty": {
                "median": float(np.median(novelty)),
                "above_1": float(np.mean(novelty > 1)),
            },
        }

    def _figures(self, target: int, draws: int) -> dict[str, Any]:
        rows = self.known(target)
        figures = metrics.defined(self.measure(rows, target))
        figures |= {"spectra": len(rows), "samples": len(np.unique(self.samples[rows]))}
        if draws:
            figures["intervals"] = metrics.bootstrap(
                lambda chosen: self.measure(rows[chosen], target), self.samples[rows], draws
            )
        return figures


def errors_on(model: SpectralModel, data: Data, group: str | None, resample: bool) -> Errors:
    return Errors.of(model._parameters, model._labelled(data, group, resample))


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


def evaluate(
    model: SpectralModel | PathLike,
    data: Data,
    *,
    group: str | None = None,
    bootstrap: int = 0,
    resample: bool = False,
) -> dict[str, Any]:
    """Error and calibration metrics for each of the "targets", with PLS's RMSE beside them.

    ``bootstrap`` resamples of the samples add 95% "intervals".
    """
    loaded = as_model(model)
    errors = errors_on(loaded, data, group, resample)
    return errors.summary(loaded.targets, bootstrap)


def calibrate(
    model: SpectralModel | PathLike, data: Data, *, group: str | None = None, resample: bool = False
) -> SpectralModel:
    """The model with its σ rescaled on spectra that it was not trained on. Nothing else changes."""
    loaded = as_model(model)
    errors = errors_on(loaded, data, group, resample)
    return SpectralModel(calibrated(loaded._parameters, errors, "calibration spectra"))
