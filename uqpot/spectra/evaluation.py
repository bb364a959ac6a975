"""A model's errors on labelled spectra, and their metrics beside PLS's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from uqpot.errors import warn
from uqpot.files import PathLike
from uqpot.spectra.data.samples import Labelled
from uqpot.spectra.model import Data, SpectralModel, as_model
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.prediction import Prediction, check_instrument, predict
from uqpot.uq import metrics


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


def was_trained_on(parameters: Parameters, data: Labelled) -> np.ndarray:
    """For each spectrum. A file that has no record of its training spectra knows none."""
    if parameters.trained_on is None:
        return np.zeros(len(data), dtype=bool)
    return np.isin(data.checksums(), parameters.trained_on)


def errors_on(model: SpectralModel, data: Data, group: str | None, resample: bool) -> Errors:
    labelled = model._labelled(data, group, resample)
    if count := was_trained_on(model.parameters, labelled).sum():
        warn(
            f"The model was trained on {count} of these {len(labelled)} spectra, so its errors "
            "on new ones will be larger."
        )
    errors = Errors.of(model.parameters, labelled)
    check_instrument(model.parameters, errors.found)
    return errors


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
