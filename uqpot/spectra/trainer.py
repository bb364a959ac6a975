"""``uqpot.spectra.train``: read, screen, split, fit, calibrate and freeze."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.errors import TrainingInterrupted
from uqpot.files import PathLike
from uqpot.optimisers.checkpoints import Checkpoint, begun_with
from uqpot.optimisers.run import TrainingRun
from uqpot.spectra.calibration import CROSS_VALIDATION, HELD_OUT, calibrated, with_unit_novelty
from uqpot.spectra.data.dataset import Dataset, screen, split
from uqpot.spectra.data.samples import Labelled, spread_rows
from uqpot.spectra.evaluation import Errors
from uqpot.spectra.fit.inputs import network_inputs
from uqpot.spectra.fit.preparation import Prepared, prepare
from uqpot.spectra.fit.regression import Fitter, weighted
from uqpot.spectra.model import Data, SpectralModel, as_table
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.settings import SpectralSettings

_COMPARED_ROWS = 1000
_FOLDS = 5


def train(
    data: Data,
    targets: Sequence[str] | str | None = None,
    *,
    group: str | None = None,
    valid: Data | None = None,
    config: PathLike | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    progress: bool = True,
    **options: Any,
) -> SpectralModel:
    """Train a model of the columns ``targets``, with calibrated uncertainty.

    ``group`` names the column that tells which spectra are shots of one sample. ``options`` such
    as ``method``, ``preset`` and ``seed`` are listed in docs/spectra.md. The other arguments are
    those of ``uqpot.train``.
    """
    settings = SpectralSettings.resolve(config, options, begun_with(checkpoint if resume else None))
    table, held_out = as_table(data), None if valid is None else as_table(valid)
    screened = screen(table, targets, group, settings.chemcam)
    dataset = split(screened, held_out, settings.seed, settings.trains_hidden_layers)
    trainer = Trainer(prepare(dataset, settings))
    identity = {"data": dataset.fingerprint, **settings.identity}
    run = TrainingRun(progress, Checkpoint.open(checkpoint, identity, resume))
    run.say(dataset.summary)
    with run.catching_interrupt():
        model = trainer.model(settings, run)
    if run.interrupted:
        raise TrainingInterrupted(model.marked_unfinished())
    return model


@dataclass
class Trainer:
    """Makes models of one dataset. Methods trained in turn in one run share their mean fits."""

    prepared: Prepared
    _fitters: dict[int, Fitter] = field(default_factory=dict)  # by fold; 0 has all the data

    @property
    def data(self) -> Dataset:
        return self.prepared.data

    def model(self, settings: SpectralSettings, run: TrainingRun) -> SpectralModel:
        parameters = self._fitter(0, self.data, settings, run).fit(settings)
        if self.data.held_out:
            errors = Errors.of(parameters, self.data.held_out)
        else:
            errors = Errors.join([*self._cross_validate(parameters, settings, run)])
        return _finished(parameters, errors, self.data, settings)

    def ensemble(self, models: Sequence[Parameters], settings: SpectralSettings) -> SpectralModel:
        """Of models that this trainer made with held-out spectra, the best first."""
        assert self.data.held_out
        fits = weighted([model.fits for model in models], settings.prediction == "best")
        parameters = self.prepared.parameters(fits)
        errors = Errors.of(parameters, self.data.held_out)
        return _finished(parameters, errors, self.data, settings)

    def _cross_validate(
        self, final: Parameters, settings: SpectralSettings, run: TrainingRun
    ) -> Iterator[Errors]:
        for number, (kept, left_out) in enumerate(self.data.folds(_FOLDS, settings.seed), 1):
            run.say(f"Cross-validating: fold {number} of {_FOLDS}")
            with run.quietly():
                fitted = self._fitter(number, kept, settings, run).fit(settings)
            if not settings.combination.has("aleatoric"):
                # Members' spread differs by chance between fits, and no noise anchors it.
                ratios = _usual_sigma(final, kept.train) / _usual_sigma(fitted, kept.train)
                fitted = replace(fitted, scales=fitted.scales * ratios)
            yield Errors.of(fitted, left_out)

    def _fitter(
        self, fold: int, data: Dataset, settings: SpectralSettings, run: TrainingRun
    ) -> Fitter:
        if fold not in self._fitters or self._fitters[fold].run is not run:
            prepared = prepare(data, settings) if fold else self.prepared
            inputs = network_inputs(prepared, settings)
            self._fitters[fold] = Fitter(prepared, inputs, settings, run)
        return self._fitters[fold]


def _finished(
    raw: Parameters, errors: Errors, data: Dataset, settings: SpectralSettings
) -> SpectralModel:
    """Calibrated on ``errors``, and with a record of how it was made."""
    source = HELD_OUT if data.held_out else CROSS_VALIDATION
    parameters = calibrated(*with_unit_novelty(raw, errors), source)
    record = parameters.record | {
        "method": settings.method_name,
        "settings": settings.identity,
        "group": data.group,
        "uqpot_version": metadata.version("uqpot"),
    }
    return SpectralModel(replace(parameters, record=record, trained_on=data.train.checksums()))


def _usual_sigma(parameters: Parameters, data: Labelled) -> np.ndarray:
    """Each target's median σ."""
    sigmas = Errors.of(parameters, data[spread_rows(data.samples, _COMPARED_ROWS)]).found.sigma
    return np.median(sigmas, axis=0).clip(1e-300)
