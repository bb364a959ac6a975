"""What a search needs to know of the kind of model that it tunes."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import Trainer, audited, freeze
from uqpot.potentials.train.validation import measure
from uqpot.potentials.trust.calibration import calibrate_measured
from uqpot.potentials.trust.evaluation import collect_errors
from uqpot.potentials.trust.members import ensemble_of
from uqpot.spectra import model_file, trainer
from uqpot.spectra.data.dataset import screen, split
from uqpot.spectra.data.table import Table
from uqpot.spectra.fit import preparation
from uqpot.spectra.settings import SpectralSettings
from uqpot.structures.labels import Frame
from uqpot.structures.readers import Data

CALIBRATION_SCORES = ("crps", "nll", "rmsce")
SCORES = ("loss", *CALIBRATION_SCORES)


class Problem(Protocol):
    """Prepared once, and sent whole to every trial."""

    settings: Any
    fingerprint: str
    summary: str

    def attempt(self, settings: Any, run: TrainingRun) -> tuple[bytes, dict[str, float]]:
        """A model's file, and each of its ``SCORES`` on the validation data."""

    def ensemble(self, models: Sequence[bytes]) -> bytes: ...


class PotentialProblem:
    def __init__(
        self,
        data: Data | list[Frame],
        valid: Data | list[Frame] | None,
        settings: Settings,
        audit: bool = True,
    ) -> None:
        """One fit checks the labels for all the trials, which must be judged on the same ones."""
        plan = prepare(data, valid, settings, validation="hold out")
        if audit:
            single = settings.changed(head="noise", posterior="laplace")
            plan = audited(plan, single, TrainingRun()).plan
        self.settings, self._plan = settings, plan
        self.fingerprint, self.summary = plan.request.fingerprint, plan.summary
        if settings.device == "cpu":
            plan.batched.batches.fill()
            plan.batched.watched.fill()

    def attempt(self, settings: Settings, run: TrainingRun) -> tuple[bytes, dict[str, float]]:
        model = Trainer(self._plan, run).model(settings)
        forces = model.info["validation"]["all"]["forces"]
        scores = {name: forces[name] for name in CALIBRATION_SCORES}
        return model.content, {"loss": self._loss(model), **scores}

    def ensemble(self, models: Sequence[bytes]) -> bytes:
        members = [Model(content) for content in models]
        parameters = ensemble_of(members, self.settings.prediction == "best")
        measured = measure(self._plan.dataset, parameters)
        calibrated = calibrate_measured(measured)
        return freeze(calibrated, measured.frames, self._plan, self.settings).content

    def _loss(self, model: Model) -> float:
        """In eV/Å, with the search's own energy weight, whatever a trial was trained with."""
        frames, weights = self._plan.dataset.held_out, Weights.given(self.settings)
        errors = collect_errors(model, frames)
        sizes = np.array([len(frames[index].atoms) for index in errors["energy"].frame])
        energy = (
            errors["energy"].error[:, 0] * weights.energy * sizes ** (1 - weights.size_exponent)
        )
        forces = errors["forces"].error
        return float(np.sqrt((energy @ energy + np.sum(forces**2)) / forces.size))


class SpectraProblem:
    def __init__(
        self,
        table: Table,
        targets: Sequence[str] | None,
        group: str | None,
        valid: Table | None,
        settings: SpectralSettings,
    ) -> None:
        self.settings = settings
        data = split(
            screen(table, targets, group, settings.chemcam), valid, settings.seed, hold_out=True
        )
        self._trainer = trainer.Trainer(preparation.prepare(data, settings))
        self.fingerprint, self.summary = data.fingerprint, data.summary

    def attempt(
        self, settings: SpectralSettings, run: TrainingRun
    ) -> tuple[bytes, dict[str, float]]:
        """Each score is the mean over the targets, in units of their standard deviations."""
        parameters = self._trainer.model(settings, run).parameters
        figures, units = parameters.record["validation"]["targets"].values(), parameters.units
        own = {name: np.array([f[name] for f in figures]) for name in ("rmse", *CALIBRATION_SCORES)}
        scaled = {name: values / units for name, values in own.items()}
        scaled |= {"loss": scaled["rmse"], "nll": own["nll"] - np.log(units)}
        return model_file.to_bytes(parameters), {k: float(scaled[k].mean()) for k in SCORES}

    def ensemble(self, models: Sequence[bytes]) -> bytes:
        members = [model_file.from_bytes(content) for content in models]
        return model_file.to_bytes(self._trainer.ensemble(members, self.settings).parameters)
