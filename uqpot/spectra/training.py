"""``uqpot.spectra.train``: fit, and calibrate on samples that the fit did not see."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike, fingerprint
from uqpot.optimisers.course import Course, run_course
from uqpot.spectra import pds
from uqpot.spectra.evaluation import Errors, calibrated
from uqpot.spectra.fitting import Fitter, weighted
from uqpot.spectra.grids import Spectra, used_wavelengths
from uqpot.spectra.model import Data, SpectralModel, as_table
from uqpot.spectra.parameters import Parameters
from uqpot.spectra.preparation import Prepared
from uqpot.spectra.samples import FEWEST_SAMPLES, Labelled, spread_rows
from uqpot.spectra.settings import SpectralSettings
from uqpot.spectra.table import Table

_COMPARED_ROWS = 1000
_FOLDS = 5
_MOST_TO_CROSS_VALIDATE = 2e7  # values in the spectra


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
    settings = SpectralSettings.resolve(config, options)
    trainer = Trainer.of(as_table(data), targets, group, valid, settings)
    return run_course(trainer, settings, checkpoint, resume, progress)


class Trainer:
    """Splits and prepares the data once. Without ``held_out`` spectra it cross-validates."""

    def __init__(
        self,
        train: Labelled,
        held_out: Labelled | None,
        wavelengths: np.ndarray,
        targets: tuple[str, ...],
        group: str | None,
        settings: SpectralSettings,
    ) -> None:
        self.train, self.held_out, self.targets, self._group = train, held_out, targets, group
        self._common = wavelengths, targets, settings
        parts = [train] if held_out is None else [train, held_out]
        self.fingerprint = fingerprint(
            *(fingerprint(chunk) for part in parts for chunk in part.chunks()),
            *(array for part in parts for array in (part.labels, part.samples)),
            wavelengths,
            targets,
        )
        self.summary = (
            f"{', '.join(targets)}: {len(train)} training spectra of {train.n_samples} samples, "
            f"{len(held_out or ())} held out. {len(wavelengths)} channels."
        )
        self._prepared = Prepared(train, held_out, *self._common)
        self._fitters: list[Fitter] = []

    @classmethod
    def of(
        cls,
        table: Table,
        targets: Sequence[str] | str | None,
        group: str | None,
        valid: Data | None,
        settings: SpectralSettings,
        hold_out: bool = False,
    ) -> "Trainer":
        data, wavelengths, names, group = labelled(table, targets, group, settings)
        held_out, kind = None, settings.network_kind
        large = len(data) * len(wavelengths) > _MOST_TO_CROSS_VALIDATE and data.n_samples >= 100
        if valid is not None:
            other = as_table(valid)
            spectra = Spectra(other, wavelengths, settings.preprocessing == "chemcam")
            held_out = Labelled.of(other, spectra, names, group if other.has(group or "") else None)
            _warn_of_shared(table, other, group)
        elif hold_out or large or kind != "random-features":
            data, held_out = next(data.splits(10 if data.n_samples >= 400 else 5, settings.seed))
        for name, known in zip(names, held_out.known.T if held_out else (), strict=False):
            if not known.any():
                raise InputError(f"No held-out spectrum has {name}, so its σ cannot be calibrated.")
        return cls(data, held_out, wavelengths, names, group, settings)

    def model(self, settings: SpectralSettings, course: Course) -> SpectralModel:
        """Methods trained in turn on one ``course`` share their mean fits."""
        if not self._fitters or self._fitters[0].course is not course:
            self._fitters = [Fitter(self._prepared, settings, course)]
        parameters, parts = self._fitters[0].fit(settings), []
        splits = () if self.held_out else self.train.splits(_FOLDS, settings.seed)
        for number, (kept, left_out) in enumerate(splits, 1):
            course.say(f"Cross-validating: fold {number} of {_FOLDS}")
            if len(self._fitters) == number:
                self._fitters.append(Fitter(Prepared(kept, None, *self._common), settings, course))
            with course.quietly():
                fitted = self._fitters[number].fit(settings)
            if not settings.combination.has("aleatoric"):
                # Members' spread differs by chance between fits, and no noise anchors it.
                ratios = _usual_sigma(parameters, kept) / _usual_sigma(fitted, kept)
                fitted = replace(fitted, scales=fitted.scales * ratios)
            parts.append(Errors.of(fitted, left_out))
        return self._calibrated(parameters, settings, parts)

    def ensemble(self, models: Sequence[Parameters], settings: SpectralSettings) -> SpectralModel:
        """Of models that this trainer made, the best first."""
        fits = [fit for model in models for fit in model.fits]
        return self._calibrated(self._prepared.parameters(weighted(fits, settings)), settings)

    def _calibrated(
        self, parameters: Parameters, settings: SpectralSettings, folds: Sequence[Errors] = ()
    ) -> SpectralModel:
        errors = Errors.of(parameters, self.held_out) if self.held_out else Errors.join(folds)
        # A spectrum lies nearer to components that it helped to find, so unseen ones set the 1.
        usual = max(float(np.quantile(errors.found.novelty, 0.99)), 1.0)
        errors = replace(errors, found=replace(errors.found, novelty=errors.found.novelty / usual))
        record = parameters.record | {
            "method": settings.method_name,
            "settings": settings.identity,
            "group": self._group,
            "uqpot_version": metadata.version("uqpot"),
        }
        novelty = replace(parameters.novelty, metric=parameters.novelty.metric / usual)
        source = "held-out samples" if self.held_out else "cross-validation"
        parameters = replace(parameters, novelty=novelty, record=record)
        return SpectralModel(calibrated(parameters, errors, source))


def labelled(
    table: Table, targets: Sequence[str] | str | None, group: str | None, settings: SpectralSettings
) -> tuple[Labelled, np.ndarray, tuple[str, ...], str | None]:
    """The checked data, with its wavelengths, targets and group. ChemCam's need not be named."""
    is_chemcam = all(map(table.has, (pds.SAMPLE, *pds.OXIDES)))
    group = group or (pds.SAMPLE if is_chemcam else None)
    given = [targets] if isinstance(targets, str) else targets or (pds.OXIDES * is_chemcam)
    names = tuple(dict.fromkeys(str(table.column(name).name) for name in given))
    if not names:
        raise InputError(f"Name the --targets, from: {', '.join(table.columns)}.")
    if "novelty" in names:
        raise InputError("A target cannot be named novelty, which is a result. Rename its column.")
    chemcam = settings.preprocessing == "chemcam"
    wavelengths = used_wavelengths(table.wavelengths, chemcam)
    data = Labelled.of(table, Spectra(table, wavelengths, chemcam), names, group)
    for name, labels, known in zip(names, data.labels.T, data.known.T, strict=True):
        if (count := data[known].n_samples) < FEWEST_SAMPLES:
            raise InputError(
                f"{name} is known for {count} sample(s), and training needs {FEWEST_SAMPLES}."
            )
        if np.ptp(labels[known]) == 0:
            raise InputError(f"{name} is {labels[known][0]:g} for every spectrum.")
    first = data.spectra[data.rows[:1]]
    if not any((chunk != first).any() for chunk in data.chunks()):
        raise InputError(f"Every spectrum of {table.origin} is the same.")
    return data, wavelengths, names, group


def _usual_sigma(parameters: Parameters, data: Labelled) -> np.ndarray:
    """Each target's median σ."""
    sigmas = Errors.of(parameters, data[spread_rows(data.samples, _COMPARED_ROWS)]).found.sigma
    return np.median(sigmas, axis=0).clip(1e-300)


def _warn_of_shared(table: Table, valid: Table, group: str | None) -> None:
    both = group and valid.has(group)
    if group and both and (shared := set(table.column(group)) & set(valid.column(group))):
        message = (
            f"{len(shared)} samples are in both the training and the validation spectra, so σ "
            f"will be too small: {', '.join(sorted(shared)[:10])}."
        )
        warnings.warn(message, UqpotWarning, stacklevel=4)
