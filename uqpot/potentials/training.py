"""``uqpot.train``: split the frames, fit, and calibrate on frames that the fit did not see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials import preparation, repulsion
from uqpot.potentials.calibration import calibrated, with_tails
from uqpot.potentials.evaluation import NO_GROUP, Errors, collect_errors, join_errors
from uqpot.potentials.fitting import Fitter
from uqpot.potentials.model import Model, as_model
from uqpot.potentials.model_file import Parameters
from uqpot.potentials.settings import Settings
from uqpot.potentials.training_set import TrainingSet
from uqpot.structures.labels import Frame
from uqpot.structures.readers import Data, blaming, read_frames
from uqpot.structures.splits import folds
from uqpot.training.placement import placed_on
from uqpot.training.progress import Progress

_FEWEST_TO_HOLD_OUT = 100  # frames; a tenth of fewer is too few to calibrate on
_CROSS_FOLDS = 4


def train(
    data: Data,
    *,
    valid: Data | None = None,
    start: Model | PathLike | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train a potential with calibrated uncertainty on paths or ``ase.Atoms``.

    ``valid`` frames calibrate σ. Without them a tenth of the frames is held out or, with under
    100 frames, σ is cross-validated and the model is fitted to all. ``options`` such as
    ``method``, ``cutoff`` and ``seed`` are listed in docs/training.md; ``config`` is a YAML file
    of them. Training goes on from the descriptor and weights of the model ``start``, if given.
    The same data, seed and thread count give the same model.
    """
    settings = Settings.resolve(config, options)
    return Trainer(
        data, valid, settings, Progress(progress), None if start is None else as_model(start)
    ).model(settings)


class Trainer:
    """Splits and prepares the data once. Methods trained by one trainer share their mean fits."""

    def __init__(
        self,
        data: Data | list[Frame],
        valid: Data | None,
        settings: Settings,
        progress: Progress,
        start: Model | None = None,
    ) -> None:
        placed_on(settings.device)  # A missing GPU is named before the files are read.
        frames = read_frames(data, settings.label_keys, settings.units)
        held_out = [] if valid is None else read_frames(valid, settings.label_keys, settings.units)
        preparation.check_labels(frames, settings)
        self._start = start._parameters if start else None
        self._acsf = start.descriptor if start else preparation.choose_descriptor(frames, settings)
        if set(self._acsf.elements) != set(preparation.elements_of(frames)):
            raise InputError(
                f"The frames must hold the starting model's elements and no others: "
                f"{', '.join(self._acsf.elements)}."
            )
        with_core = settings.zbl or (self._start is not None and self._start.core is not None)
        self._core = (
            repulsion.closest_distances(self._acsf, [*frames, *held_out]) if with_core else None
        )
        self.check_usable(held_out)
        if not held_out and len(frames) >= _FEWEST_TO_HOLD_OUT:
            frames, held_out = next(splits(self._acsf, frames, 10, settings.seed), (frames, []))
        self._frames, self._held_out, self._progress = frames, held_out, progress
        progress.say(
            f"{', '.join(self._acsf.elements)}: {len(frames)} training frames "
            f"({sum(len(frame.atoms) for frame in frames)} atoms), {len(held_out)} held out. "
            f"Cutoff {self._acsf.cutoff:g} Å, {self._acsf.width} functions per atom."
        )
        self._fitter = self._fitter_of(frames, held_out, settings, progress)

    def _fitter_of(
        self,
        frames: Sequence[Frame],
        watched: Sequence[Frame],
        settings: Settings,
        progress: Progress,
    ) -> Fitter:
        frames, watched = (
            repulsion.without_core(self._acsf, self._core, each) for each in (frames, watched)
        )
        return Fitter(TrainingSet(self._acsf, frames, watched, settings), progress, self._start)

    def _fit(self, fitter: Fitter, settings: Settings) -> Parameters:
        return replace(fitter.fit(settings), core=self._core)

    def check_usable(self, frames: Sequence[Frame]) -> None:
        """A fault in frames that are needed later should not wait until the fit is done."""
        for frame in frames:
            with blaming(frame.origin):
                self._acsf.values(frame.atoms)

    def model(self, settings: Settings) -> Model:
        if self._held_out:
            parameters = self._fit(self._fitter, settings)
            raw = Model._of(parameters)
            errors = collect_errors(raw, self._held_out)
            healthy = join_errors([errors, collect_errors(raw, self._frames)])
        else:
            errors = healthy = self._cross_validate(settings)
            parameters = self._fit(self._fitter, settings)
        record = {
            "method": settings.method_name,
            "settings": settings.model_dump(mode="json"),
            "uqpot_version": metadata.version("uqpot"),
            "training_frames": group_counts(self._frames),
        }
        source = "held-out frames" if self._held_out else "cross-validation"
        parameters = calibrated(replace(parameters, record=record), errors, source)
        model = Model._of(with_tails(parameters, healthy["forces"]))
        repulsion.check_dimers(model)
        return model

    def _cross_validate(self, settings: Settings) -> Errors:
        chosen = list(splits(self._acsf, self._frames, _CROSS_FOLDS, settings.seed, required=True))
        parts = []
        for number, (kept, left_out) in enumerate(chosen, 1):
            self._progress.say(f"Cross-validating σ: fold {number} of {len(chosen)}")
            fitter = self._fitter_of(kept, [], settings, Progress(False))
            parts.append(collect_errors(Model._of(self._fit(fitter, settings)), left_out))
        return join_errors(parts)


def splits(
    acsf: ACSF, frames: Sequence[Frame], n_folds: int, seed: int, required: bool = False
) -> Iterator[tuple[list[Frame], list[Frame]]]:
    """Each fold that can be left out without losing an element or a kind of label."""
    assigned = folds(frames, n_folds, seed)
    for fold in np.unique(assigned):
        kept = [frame for frame, own in zip(frames, assigned, strict=True) if own != fold]
        with_forces = [frame for frame in kept if frame.forces is not None]
        complete = with_forces and preparation.elements_of(with_forces) == acsf.elements
        if complete and any(frame.energy is not None for frame in kept):
            required = False
            yield kept, [frame for frame, own in zip(frames, assigned, strict=True) if own == fold]
    if required:
        raise InputError(
            "No frame can be held out to calibrate σ while the rest keep every element, energies "
            "and forces. Add frames, or give some with --valid."
        )


def group_counts(frames: Sequence[Frame]) -> dict[str, int]:
    return dict(Counter(frame.group() or NO_GROUP for frame in frames))
